//! Which job a process on a node is part of, by its cgroup and by slurmstepd's title.

use std::collections::{HashMap, HashSet};

use crate::cluster::{Claim, Job, JobId, Process, Snapshot};

/// A job's cgroup: `/system.slice/[NODE_]slurmstepd.scope/NAME` in version 2, `/slurm[_NODE]/uid_N/NAME` in version 1.
#[derive(Clone, Copy)]
struct Cgroup<'a> {
    /// Only in builds that can run several slurmds on a host, as Debian's can.
    node: Option<&'a str>,
    /// `job_N`, or from Slurm 26.05 the job's SLUID.
    name: &'a str,
}

impl<'a> Cgroup<'a> {
    fn of(process: &'a Process) -> Option<Self> {
        process.cgroups.iter().find_map(|path| Self::parse(path))
    }

    fn parse(path: &'a str) -> Option<Self> {
        // Below their own systemd, users name cgroups as they like.
        let parts: Vec<_> = path.split('/').take_while(|part| !part.starts_with("user@")).collect();
        (0..parts.len()).find_map(|at| {
            let (node, name) = match parts[at..] {
                [scope, name, ..] if scope.ends_with("slurmstepd.scope") => {
                    (scope.strip_suffix("_slurmstepd.scope"), name)
                }
                [top, user, name, ..] if top.starts_with("slurm") && user.starts_with("uid_") => {
                    (top.strip_prefix("slurm_"), name)
                }
                _ => return None,
            };
            let is_sluid = name.len() == 14 && name.starts_with('s') && name.bytes().all(|b| b.is_ascii_alphanumeric());
            Some(Self { node, name }).filter(|cgroup| is_sluid || cgroup.number().is_some())
        })
    }

    fn number(self) -> Option<&'a str> {
        self.name.strip_prefix("job_").filter(|number| number.parse::<u32>().is_ok())
    }
}

/// The number of the job whose slurmstepd this is.
pub fn step_of(process: &Process) -> Option<&str> {
    Some(process.command.strip_prefix("slurmstepd: [").filter(|_| process.uid == 0)?.split_once('.')?.0)
}

pub fn number_of(job: &Job) -> &str {
    job.local_id.as_deref().unwrap_or(job.id.as_str())
}

pub struct Steps<'a> {
    node: &'a Snapshot,
    /// Job numbers by the name of the cgroup. Only the slurmstepd in it tells the number of a SLUID.
    numbers: HashMap<&'a str, &'a str>,
    /// The service's own logins, which pam_slurm_adopt puts into any job that their account has here.
    ours: HashSet<u32>,
}

impl<'a> Steps<'a> {
    pub fn on(node: &'a Snapshot) -> Self {
        let numbers = node.processes.iter().filter_map(|process| Some((Cgroup::of(process)?.name, step_of(process)?)));
        let logins = node.own_login().into_iter().map(|(pid, _)| pid).chain(node.reader);
        // The part of sshd that stays root is adopted too.
        let adopted = |pid| node.get(pid).filter(|process| Cgroup::of(process).is_some() && step_of(process).is_none());
        let upwards = |pid| std::iter::successors(adopted(pid), |below| adopted(below.parent)).take(20);
        let ours = node.trees(logins.flat_map(upwards).map(|process| process.pid));
        Self { node, numbers: numbers.collect(), ours: ours.into_iter().map(|(_, process)| process.pid).collect() }
    }

    fn cgroup(&self, process: &'a Process) -> Option<Cgroup<'a>> {
        Cgroup::of(process).filter(|_| !self.ours.contains(&process.pid))
    }

    /// The number of the job that has this process as its slurmstepd, or in its cgroup.
    pub fn job_of(&self, process: &'a Process) -> Option<&'a str> {
        step_of(process).or_else(|| {
            let cgroup = self.cgroup(process)?;
            self.numbers.get(cgroup.name).copied().or(cgroup.number())
        })
    }

    pub fn is_in_a_job(&self, process: &'a Process) -> bool {
        self.cgroup(process).is_some()
    }

    /// Whether another slurmd of the same host has started it.
    pub fn is_another_nodes(&self, process: &'a Process) -> bool {
        self.cgroup(process).and_then(|cgroup| cgroup.node).is_some_and(|node| node != self.node.node)
    }

    pub fn pids(&self, jobs: &[Job]) -> Vec<(JobId, u32)> {
        let ids: HashMap<_, _> = jobs.iter().map(|job| (number_of(job), &job.id)).collect();
        let own = |process: &'a Process| Some(((*ids.get(self.job_of(process)?)?).clone(), process.pid));
        self.node.processes.iter().filter_map(own).collect()
    }

    /// Claims what is in the cgroup of a job that is not among `jobs`, which are all that the node has.
    pub fn leftovers(&self, jobs: &[Job]) -> Vec<(u32, Claim)> {
        let claim = |process: &'a Process| {
            let name = self.cgroup(process)?.name;
            let claim = match self.job_of(process) {
                Some(number) if jobs.iter().any(|job| number_of(job) == number) => return None,
                _ if self.is_another_nodes(process) => Claim::Unknown("In a job of another node on this host".into()),
                Some(number) => Claim::Leftover(format!("In the cgroup of job {number}, which no longer runs here")),
                None if jobs.is_empty() => Claim::Leftover(format!("In the job cgroup {name}, and no job runs here")),
                None => Claim::Unknown(format!("In the job cgroup {name}, whose slurmstepd was not found")),
            };
            Some((process.pid, claim))
        };
        self.node.processes.iter().filter_map(claim).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::queue::tests::the_job, *};

    const SCOPE: &str = "/system.slice/slurmstepd.scope";

    /// Each is a pid, its parent, its uid, its command and its cgroup.
    fn node(processes: &[(u32, u32, u32, &str, &str)]) -> Snapshot {
        let process = |&(pid, parent, uid, command, cgroup): &(_, _, _, &str, &str)| Process {
            pid,
            parent,
            uid,
            name: command.into(),
            command: command.into(),
            cgroups: vec![cgroup.replace('~', SCOPE)],
            ..Process::default()
        };
        Snapshot { node: "vm01".into(), processes: processes.iter().map(process).collect(), ..Snapshot::default() }
    }

    fn jobs(ids: &[&str]) -> Vec<Job> {
        ids.iter().map(|id| Job { id: id.parse().unwrap(), local_id: None, ..the_job() }).collect()
    }

    fn pids(node: &Snapshot, id: &str) -> Vec<u32> {
        let tops = Steps::on(node).pids(&jobs(&[id])).into_iter().map(|(_, pid)| pid);
        node.trees(tops).into_iter().map(|(_, process)| process.pid).collect()
    }

    fn proven(node: &Snapshot, live: &[&str]) -> Vec<u32> {
        let claims = Steps::on(node).leftovers(&jobs(live)).into_iter();
        claims.filter(|(_, claim)| matches!(claim, Claim::Leftover(_))).map(|(pid, _)| pid).collect()
    }

    #[test]
    fn every_layout_of_a_jobs_cgroup_is_known() {
        for (path, wanted) in [
            ("/system.slice/slurmstepd.scope/job_1/step_batch/user/task_0", Some((None, "job_1"))),
            ("/system.slice/vm01_slurmstepd.scope/job_1/step_extern/slurm", Some((Some("vm01"), "job_1"))),
            ("/hpc.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", Some((None, "sEKNKTV3WPV500"))),
            ("/slurm/uid_2001/job_12/step_0", Some((None, "job_12"))),
            ("/slurm_gpu_1/uid_2001/job_12", Some((Some("gpu_1"), "job_12"))),
            ("/system.slice/job_1_slurmstepd.scope/system", None),
            ("/system.slice/slurmd.service", None),
            ("/user.slice/user-2001.slice/user@2001.service/app.slice/slurmstepd.scope/job_1", None),
        ] {
            assert_eq!(Cgroup::parse(path).map(|cgroup| (cgroup.node, cgroup.name)), wanted, "{path}");
        }
    }

    #[test]
    fn a_sluid_is_the_job_of_the_slurmstepd_in_it() {
        let node = node(&[
            (10, 1, 0, "slurmstepd: [7.batch]", "~/sEKNKTV3WPV500/step_batch/slurm"),
            (11, 1, 2001, "detached", "~/sEKNKTV3WPV500/step_batch/user/task_0"),
            (20, 1, 2002, "slurmstepd: [7.batch]", "~/sEKNKTV3WPV600/step_batch/user/task_0"),
        ]);
        assert_eq!(pids(&node, "7"), [10, 11]);
        assert!(proven(&node, &["7"]).is_empty());
        assert_eq!(proven(&node, &["8"]), [10, 11]);
        assert_eq!(proven(&node, &[]), [10, 11, 20]);
    }

    #[test]
    fn a_job_of_another_slurmd_on_the_host_is_no_leftover() {
        let node = node(&[
            (10, 1, 2001, "solver", "/system.slice/vm01_slurmstepd.scope/job_1/step_batch/user/task_0"),
            (20, 1, 2001, "solver", "/system.slice/vm02_slurmstepd.scope/job_2/step_batch/user/task_0"),
        ]);
        assert_eq!(proven(&node, &[]), [10]);
        assert!(proven(&node, &["1"]).is_empty());
    }

    #[test]
    fn our_adopted_login_is_neither_the_jobs_nor_left_over() {
        let adopted = "~/job_1/step_extern/user/task_special";
        let mut node = node(&[
            (5, 1, 0, "sshd", "/system.slice/ssh.service"),
            (10, 1, 0, "slurmstepd: [1.extern]", "~/job_1/step_extern/slurm"),
            (20, 5, 0, "sshd-session", adopted),
            (21, 20, 3001, "sshd-session", adopted),
            (22, 21, 0, "sh", adopted),
            (23, 21, 0, "ps", adopted),
            (30, 5, 0, "sshd-session", adopted),
            (31, 30, 3001, "sshd-session", adopted),
            (32, 31, 3001, "a person's shell", adopted),
        ]);
        node.reader = Some(22);
        assert_eq!(pids(&node, "1"), [10, 30, 31, 32]);
        assert_eq!(proven(&node, &[]), [10, 30, 31, 32]);
    }
}
