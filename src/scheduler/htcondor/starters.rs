//! A job's processes on its worker. The slot ties a job to its starter: `condor_who` confuses
//! jobs of two schedds, and the ads in a sandbox are in a folder that the job's owner controls.

use std::collections::HashMap;

use super::{LIBRARY, queue};
use crate::cluster::{Context, Job, JobId, Problem, Process, Read, Snapshot, shell};

pub struct Starters<'a> {
    node: &'a Snapshot,
    /// Each startd's name without its host, by pid. Empty unless there are several.
    startds: HashMap<u32, String>,
}

/// The real uid of a daemon is root's, so neither a renamed process nor a pilot's own daemon passes for one.
fn is_daemon(process: &Process, name: &str) -> bool {
    process.uid == 0 && process.name == name
}

/// The last, because an earlier option may hold a user's words.
fn option<'a>(process: &'a Process, name: &str) -> Option<&'a str> {
    let words = Vec::from_iter(process.command.split(' '));
    words.windows(2).rfind(|pair| pair[0] == name).map(|pair| pair[1])
}

impl<'a> Starters<'a> {
    pub async fn on(cx: Context<'_>, node: &'a Snapshot) -> Result<Self, Problem> {
        node.no_commands.clone().map_or(Ok(()), Err)?;
        // For a moment, a startd's child has the name of its parent.
        let is_startd = |process: &&Process| is_daemon(process, "condor_startd");
        let all =
            node.processes.iter().filter(is_startd).filter(|startd| !node.get(startd.parent).iter().any(is_startd));
        let all: Vec<_> = all.collect();
        if all.len() < 2 {
            return Ok(Self { node, startds: HashMap::new() });
        }
        let local_names = all.iter().map(|startd| option(startd, "-local-name").unwrap_or_default());
        let read = Read::on_node(&node.node, shell::line("startd_names", local_names)).using(LIBRARY);
        let configured = cx.read(read).await.text()?;
        let name = |(startd, configured): (&&Process, &str)| {
            let name = option(startd, "-name").unwrap_or(configured);
            (startd.pid, name.split('@').next().filter(|name| *name != node.node).unwrap_or_default().to_lowercase())
        };
        Ok(Self { node, startds: all.iter().zip(configured.lines()).map(name).collect() })
    }

    /// A slot is `slot1@machine`, or `slot1@name@machine` if its startd has a name.
    fn in_slot(&self, slot: &str) -> Option<&'a Process> {
        let (id, startd) = match Vec::from_iter(slot.split('@'))[..] {
            [id, startd, _] => (id, startd),
            [id, _] => (id, ""),
            _ => ("slot1", ""),
        };
        let serves = |starter: &&Process| {
            // With STARTER_LOG_NAME_APPEND, -a may be anything.
            let own = option(starter, "-slot-name").or(option(starter, "-a")).unwrap_or("slot1");
            own == id && self.startds.get(&starter.parent).is_none_or(|name| name.eq_ignore_ascii_case(startd))
        };
        self.node.processes.iter().filter(|process| is_daemon(process, "condor_starter")).find(serves)
    }

    /// One for each slot that the job has on this node.
    pub fn of(&self, job: &Job) -> Vec<&'a Process> {
        let here = queue::slots_of(job).filter(|slot| queue::machine(slot) == self.node.node);
        here.filter_map(|slot| self.in_slot(slot)).collect()
    }

    pub async fn pids(&self, cx: Context<'_>, jobs: &[Job]) -> Result<Vec<(JobId, u32)>, Problem> {
        let (mut pids, mut containers) = (Vec::new(), Vec::new());
        for (job, starter) in jobs.iter().flat_map(|job| self.of(job).into_iter().map(move |starter| (job, starter))) {
            let payload = self.node.processes.iter().find(|child| child.parent == starter.pid && !is_htcondors(child));
            let own = payload.into_iter().flat_map(|payload| self.in_cgroup_of(payload, starter));
            pids.extend(own.chain([starter.pid]).map(|pid| (job.id.clone(), pid)));
            containers.extend(self.container_of(starter).map(|name| (job, starter, name)));
        }
        if containers.is_empty() {
            return Ok(pids);
        }
        let command = shell::line("container_pids", containers.iter().map(|(.., name)| name));
        let firsts = cx.read(Read::on_node(&self.node.node, command).using(LIBRARY)).await.text().unwrap_or_default();
        let firsts = Vec::from_iter(firsts.lines().map(|pid| self.node.get(pid.parse().ok()?)));
        for (at, (job, starter, _)) in containers.iter().enumerate() {
            let Some(Some(first)) = firsts.get(at).filter(|_| firsts.len() == containers.len()) else {
                let what = format!("Job {} runs in Docker, which did not name its container's process.", job.id);
                return Err(Problem::new(what, format!("Run `docker ps` on {}, then try again.", self.node.node)));
            };
            pids.extend(self.in_cgroup_of(first, starter).chain([first.pid]).map(|pid| (job.id.clone(), pid)));
        }
        Ok(pids)
    }

    /// Where jobs have cgroups, this finds the processes that have detached.
    fn in_cgroup_of(&self, payload: &'a Process, starter: &'a Process) -> impl Iterator<Item = u32> + 'a {
        let is_beside = move |other: &&Process| (&other.cgroups, other.uid) == (&payload.cgroups, payload.uid);
        let has_own = payload.cgroups != starter.cgroups && payload.uid != 0;
        self.node.processes.iter().filter(is_beside).filter(move |_| has_own).map(|process| process.pid)
    }

    /// Docker's daemon starts the payload. The starter has only a client, which names the container.
    fn container_of(&self, starter: &Process) -> Option<&'a str> {
        let end = format!("_PID{}", starter.pid);
        let clients = self.node.processes.iter().filter(|child| child.parent == starter.pid && is_htcondors(child));
        clients
            .flat_map(|client| client.command.split(' '))
            .find(|word| word.starts_with("HTCJob") && word.ends_with(&end))
    }
}

fn is_htcondors(process: &Process) -> bool {
    process.uid == 0 || process.user == "condor"
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a pid, its parent, its uid and its command.
    fn node(processes: &[(u32, u32, u32, &str)]) -> Snapshot {
        let process = |&(pid, parent, uid, command): &(_, _, _, &str)| {
            let name = command.split(' ').next().unwrap().into();
            Process { pid, parent, uid, name, command: command.into(), ..Process::default() }
        };
        Snapshot { node: "n".into(), processes: processes.iter().map(process).collect(), ..Snapshot::default() }
    }

    #[test]
    fn a_users_words_in_a_starters_options_do_not_name_its_slot() {
        let node = node(&[
            (10, 1, 0, "condor_starter -f -a2 -a slot1_2 -a slot1_1 head"),
            (11, 1, 2001, "condor_starter -f -a slot1_2 head"),
            (12, 1, 0, "condor_starter -f -a 7.0 -slot-name slot1_2 head"),
        ]);
        let starters = Starters { node: &node, startds: HashMap::new() };
        let pid = |slot| starters.in_slot(slot).map(|starter| starter.pid);
        assert_eq!(["slot1_1@n", "slot1_2@n", "slot1_3@n"].map(pid), [Some(10), Some(12), None]);
    }

    #[test]
    fn only_the_starters_own_client_names_a_container() {
        let node = node(&[
            (10, 1, 0, "condor_starter"),
            (11, 10, 0, "/usr/bin/docker start -a HTCJob7_0_slot1_1_PID10"),
            (20, 1, 0, "condor_starter"),
            (21, 20, 2001, "/usr/bin/docker start -a HTCJob8_0_slot1_2_PID20"),
        ]);
        let starters = Starters { node: &node, startds: HashMap::new() };
        let container = |pid| starters.container_of(node.get(pid).unwrap());
        assert_eq!([10, 20].map(container), [Some("HTCJob7_0_slot1_1_PID10"), None]);
    }
}
