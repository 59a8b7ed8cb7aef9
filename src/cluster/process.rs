use std::collections::{BTreeSet, HashMap};

use super::Problem;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub uid: u32,
    /// The uid's digits, if the node has no name for it.
    pub user: String,
    pub groups: Vec<u32>,
    pub state: char,
    /// In clock ticks since boot. With the boot id and the pid, it names one process for ever.
    pub start_ticks: u64,
    pub age_seconds: u64,
    pub cpu_seconds: f64,
    pub memory_mb: u64,
    /// The kernel function in which it sleeps.
    pub waits_in: String,
    pub cgroups: Vec<String>,
    /// The kernel's short name for it.
    pub name: String,
    /// Empty if the command lines could not be read.
    pub command: String,
}

/// All processes of one node at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub node: String,
    pub boot_id: String,
    pub processes: Vec<Process>,
    /// Why the command lines are missing, if they are.
    pub no_commands: Option<Problem>,
}

impl Snapshot {
    /// The given processes and their descendants in tree order, each with its depth.
    pub fn trees(&self, pids: impl IntoIterator<Item = u32>) -> Vec<(usize, &Process)> {
        let mut children: HashMap<u32, Vec<&Process>> = HashMap::new();
        for process in &self.processes {
            children.entry(process.parent).or_default().push(process);
        }
        let below = |pid: u32| children.get(&pid).into_iter().flatten().copied();
        let mut members = BTreeSet::new();
        let mut pending = Vec::from_iter(pids);
        while let Some(pid) = pending.pop() {
            if members.insert(pid) {
                pending.extend(below(pid).map(|child| child.pid));
            }
        }
        let tops = self.processes.iter().filter(|p| members.contains(&p.pid) && !members.contains(&p.parent));
        let mut stack: Vec<_> = tops.rev().map(|top| (0, top)).collect();
        let mut ordered = Vec::new();
        while let Some((depth, process)) = stack.pop() {
            ordered.push((depth, process));
            stack.extend(below(process.pid).rev().map(|child| (depth + 1, child)));
        }
        ordered
    }
}
