use std::collections::{BTreeSet, HashMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobId, Problem};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub session: u32,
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
    /// In order of pid.
    pub processes: Vec<Process>,
    /// The pid of the shell that read them.
    pub reader: Option<u32>,
    /// Why the command lines are missing, if they are.
    pub no_commands: Option<Problem>,
}

/// What a scheduler can tell about a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Claim {
    /// Each has its grounds.
    Live(JobId, String),
    Leftover(String),
    Unknown(String),
    System(String),
}

/// Names one process for ever, even after its pid is used again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct ProcessKey {
    pub node: String,
    pub boot_id: String,
    pub pid: u32,
    pub start_ticks: u64,
    pub uid: u32,
}

impl std::fmt::Display for ProcessKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}/{}/{}", self.node, self.pid, self.start_ticks, self.uid, self.boot_id)
    }
}

impl From<ProcessKey> for String {
    fn from(key: ProcessKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for ProcessKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("{text:?} names no process"))
    }
}

impl ProcessKey {
    pub fn parse(text: &str) -> Option<Self> {
        let [node, pid, start, uid, boot_id] = text.split('/').collect::<Vec<_>>()[..] else { return None };
        let node = node.parse::<super::Host>().ok()?.to_string();
        Some(Self {
            node,
            boot_id: boot_id.into(),
            pid: pid.parse().ok()?,
            start_ticks: start.parse().ok()?,
            uid: uid.parse().ok()?,
        })
    }
}

impl Snapshot {
    /// Without the command lines, finding no process of a job proves nothing.
    pub fn unless_blind(&self, pids: Vec<(JobId, u32)>) -> Result<Vec<(JobId, u32)>, Problem> {
        self.no_commands.clone().filter(|_| pids.is_empty()).map_or(Ok(pids), Err)
    }

    pub fn key(&self, process: &Process) -> ProcessKey {
        let Process { pid, start_ticks, uid, .. } = *process;
        ProcessKey { node: self.node.clone(), boot_id: self.boot_id.clone(), pid, start_ticks, uid }
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.binary_search_by_key(&pid, |process| process.pid).ok().map(|at| &self.processes[at])
    }

    /// Claims these processes and their descendants for their jobs.
    pub fn live(&self, pids: Vec<(JobId, u32)>) -> Vec<(u32, Claim)> {
        let mut by_job = std::collections::BTreeMap::<_, Vec<_>>::new();
        pids.into_iter().for_each(|(job, pid)| by_job.entry(job).or_default().push(pid));
        let claim = |(job, pids): (JobId, Vec<u32>)| {
            let claim = Claim::Live(job, "Runs under the job's supervisor, or in its cgroup".into());
            self.trees(pids).into_iter().map(move |(_, process)| (process.pid, claim.clone()))
        };
        by_job.into_iter().flat_map(claim).collect()
    }

    /// What the service's own SSH connection runs. With sudo, some of that is not root's.
    pub fn own_login(&self) -> Vec<(u32, Claim)> {
        let upwards = std::iter::successors(self.reader.and_then(|pid| self.get(pid)), |below| self.get(below.parent));
        // Not root's sshd, which may be the one that listens, and has everybody's logins below it.
        let session = upwards.take(20).find(|process| process.name.starts_with("sshd")).filter(|sshd| sshd.uid != 0);
        let Some(session) = session else { return Vec::new() };
        // Another instance keeps such a connection, and so, for a while, does one that crashed.
        let is_idle_twin = |other: &&Process| {
            (other.uid, &other.name) == (session.uid, &session.name)
                && self.processes.iter().all(|child| child.parent != other.pid)
        };
        let logins = self.processes.iter().filter(is_idle_twin).chain([session]).map(|sshd| sshd.pid);
        let claim = Claim::System("Part of an SSH login of this service's account".into());
        self.trees(logins).into_iter().map(|(_, process)| (process.pid, claim.clone())).collect()
    }

    /// A zombie has ended, and only waits for its parent.
    pub fn living(&self, key: &ProcessKey) -> Option<&Process> {
        self.get(key.pid).filter(|process| process.state != 'Z' && self.key(process) == *key)
    }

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

impl Claim {
    pub fn live_pids(claims: Vec<(u32, Self)>) -> Vec<(JobId, u32)> {
        let live = |(pid, claim)| if let Self::Live(job, _) = claim { Some((job, pid)) } else { None };
        claims.into_iter().filter_map(live).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_services_login_and_idle_ones_of_its_account_are_its_own() {
        let processes = [
            (10, 1, 3001, "sshd"),
            (11, 10, 0, "sh"),
            (20, 1, 3001, "sshd"),
            (30, 1, 3001, "sshd"),
            (31, 30, 3001, "miner"),
            (40, 1, 2003, "sshd"),
        ];
        let process = |(pid, parent, uid, name): (_, _, _, &str)| Process {
            pid,
            parent,
            uid,
            name: name.into(),
            ..Process::default()
        };
        let snapshot = Snapshot { processes: processes.map(process).into(), reader: Some(11), ..Snapshot::default() };
        assert_eq!(Vec::from_iter(snapshot.own_login().into_iter().map(|(pid, _)| pid)), [10, 11, 20]);
    }
}
