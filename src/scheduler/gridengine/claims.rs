//! Tells a leftover from a live job's process.
//!
//! Each job's processes carry a group id of their own, which users cannot drop. But the ids are
//! reused, and users control their environment, so no single sign is enough.

use std::collections::HashMap;

use super::spool::{self, Active, Configuration};
use crate::{
    cluster::{Claim, Context, Job, JobId, Problem, Process, Snapshot},
    node::processes::job_variables,
};

struct Signs<'a> {
    node: &'a Snapshot,
    jobs: &'a [Job],
    configuration: Configuration,
    active: Vec<Active>,
    /// `JOB_ID` from each process's environment, if those could be read.
    numbers: Option<HashMap<u32, String>>,
    first_user_uid: u32,
}

/// The snapshot is older than the spool, so a job that has just started is in the spool.
pub async fn claims(cx: Context<'_>, node: &Snapshot, jobs: &[Job]) -> Result<Vec<(u32, Claim)>, Problem> {
    let configuration = Configuration::of(cx, &node.node).await?;
    let (active, numbers) =
        tokio::join!(spool::active_jobs(cx, &node.node, &configuration), job_variables(cx, &node.node, "JOB_ID"));
    let signs = Signs {
        node,
        jobs,
        configuration,
        active: active?,
        numbers,
        first_user_uid: cx.settings.checks.first_user_uid,
    };
    Ok(signs.claims())
}

impl Signs<'_> {
    fn claims(&self) -> Vec<(u32, Claim)> {
        let mut claims: HashMap<_, _> =
            self.node.processes.iter().filter_map(|process| Some((process.pid, self.by_group(process)?))).collect();
        for active in &self.active {
            let tree = self.node.trees(self.shepherd(active).map(|shepherd| shepherd.pid));
            claims.extend(
                tree.iter().filter_map(|(_, process)| {
                    Some((process.pid, self.live(active, "Runs under the job's shepherd")?))
                }),
            );
        }
        claims.into_iter().collect()
    }

    fn shepherd(&self, active: &Active) -> Option<&Process> {
        self.node
            .get(active.shepherd)
            .filter(|process| process.name == "sge_shepherd" && process.uid < self.first_user_uid)
    }

    fn live(&self, active: &Active, grounds: &str) -> Option<Claim> {
        let id: JobId = self
            .jobs
            .iter()
            .find(|job| active.is_for(job))
            .map_or(active.job.parse().ok(), |job| Some(job.id.clone()))?;
        Some(Claim::Live(id, grounds.into()))
    }

    /// A group that equals the uid is the account's own, as systemd's dynamic users have.
    fn by_group(&self, process: &Process) -> Option<Claim> {
        let gid = *process.groups.iter().find(|gid| self.configuration.is_job_gid(**gid) && **gid != process.uid)?;
        // Anything but a number is the job's own use of the name.
        let number = self.numbers.as_ref().and_then(|numbers| numbers.get(&process.pid));
        let number = number.map(String::as_str).filter(|id| id.parse::<u64>().is_ok());
        let is_number_of = |id: &str| id.split('.').next() == number;
        let named = number.map(|number| format!("; its environment names job {number}")).unwrap_or_default();
        let unknown = |grounds: &str| Some(Claim::Unknown(format!("{grounds}{named}")));
        let holder = self.active.iter().find(|active| active.get("add_grp_id") == gid.to_string());
        let grounds = match holder.map(|holder| (holder, self.shepherd(holder))) {
            Some((_, None)) => return unknown("Its group is that of a job whose shepherd was not found"),
            Some((holder, Some(shepherd))) if process.start_ticks < shepherd.start_ticks => {
                format!("It is older than job {}, which has reused its group {gid}", holder.job)
            }
            Some((holder, _))
                if holder.get("job_owner") == process.user && (number.is_none() || is_number_of(&holder.job)) =>
            {
                return self.live(holder, "Detached, but its group, owner and start fit the job");
            }
            Some(_) => return unknown("It has a live job's group, but not its owner or number"),
            None if self.active.iter().any(|active| active.get("add_grp_id").is_empty()) => {
                return unknown("execd's note of a live job could not be read");
            }
            None if self
                .jobs
                .iter()
                .any(|job| job.owner == process.user && !self.active.iter().any(|active| active.is_for(job))) =>
            {
                return unknown("execd has no note of a job that should run here, and this may be its process");
            }
            None if self.jobs.iter().any(|job| {
                job.owner == process.user
                    && job.id.as_str().split('.').next() == number
                    && !job.id.as_str().contains('.')
            }) =>
            {
                return unknown("No live job has its group, but that job is alive");
            }
            None if self.numbers.is_none() && self.jobs.iter().any(|job| job.owner == process.user) => {
                return unknown("Its owner has a job here, and its environment could not be read");
            }
            None => format!("It has the job group {gid}, which no live job holds"),
        };
        // A daemon that an admin restarted from inside a job would look the same.
        if process.uid < self.first_user_uid && process.user != process.uid.to_string() {
            return unknown("A system account with a job's group");
        }
        Some(Claim::Leftover(grounds + &named))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows are `pid|ppid|uid|state|start|groups|JOB_ID|…`. They omit shepherds, which are added here.
    fn classes(table: &str, spool: &str, shepherds: &[(&str, u32, u64)]) -> String {
        let (mut processes, mut numbers) = (Vec::new(), HashMap::new());
        for row in table.lines().skip(1).map(|line| line.split('|').collect::<Vec<_>>()) {
            let number = |at: usize| row[at].parse::<u32>().unwrap();
            let user = ["rick", "morty", "summer"].get(number(2).wrapping_sub(2001) as usize).unwrap_or(&row[2]);
            let groups = row[5].split_whitespace().map(|gid| gid.parse().unwrap()).collect();
            processes.push(Process {
                pid: number(0),
                parent: number(1),
                uid: number(2),
                user: (*user).into(),
                groups,
                start_ticks: number(4).into(),
                ..Process::default()
            });
            numbers.extend((!row[6].is_empty()).then(|| (number(0), row[6].to_owned())));
        }
        let mut spool = spool.replace("addgrpid:", "config:add_grp_id=");
        for &(job, pid, start_ticks) in shepherds {
            processes.push(Process { pid, name: "sge_shepherd".into(), start_ticks, ..Process::default() });
            spool += &format!("\n{job}/pid:{pid}");
        }
        processes.sort_by_key(|process| process.pid);
        let node = Snapshot { processes, ..Snapshot::default() };
        let configuration = Configuration::parse("gid_range   65400-65500");
        let claims = Signs {
            node: &node,
            jobs: &[],
            configuration,
            active: spool::parse(&spool),
            numbers: Some(numbers),
            first_user_uid: 1000,
        }
        .claims();
        let class = |pid: u32| match claims.iter().find(|(own, _)| *own == pid) {
            Some((_, Claim::Live(job, _))) => job.to_string(),
            Some((_, Claim::Leftover(_))) => "leftover".into(),
            _ => "unknown".into(),
        };
        [388, 438, 488, 539, 540, 642, 644].map(class).join(" ")
    }

    #[test]
    fn an_environment_that_could_not_be_read_proves_no_leftover() {
        let status =
            super::super::Status::parse(&crate::cluster::damage::fixture("gridengine/load-alarm.xml")).unwrap();
        let jobs = &status.jobs()[..1];
        let process =
            Process { pid: 9, uid: 2001, user: jobs[0].owner.clone(), groups: vec![65400], ..Process::default() };
        let is_leftover = |numbers| {
            let signs = Signs {
                node: &Snapshot::default(),
                jobs,
                configuration: Configuration::parse("gid_range 65400-65500"),
                active: spool::parse("6.1/config:add_grp_id=65401"),
                numbers,
                first_user_uid: 1000,
            };
            matches!(signs.by_group(&process), Some(Claim::Leftover(_)))
        };
        assert_eq!([Some(HashMap::new()), None].map(is_leftover), [true, false]);
    }

    #[test]
    fn the_recorded_nodes_are_classed_rightly_also_after_a_group_is_reused() {
        let table = include_str!("../../../tests/fixtures/gridengine/reused-gid-processes.txt");
        let spool = include_str!("../../../tests/fixtures/gridengine/reused-gid-spool.txt");
        let shepherds = [("6.1", 490, 10600), ("10.1", 877, 16500), ("10.2", 878, 16500), ("10.3", 879, 16500)];
        assert_eq!(classes(table, spool, &shepherds), "leftover leftover leftover 6.1 6.1 unknown unknown");
        let renamed = table.replace("|6|", "|run-7|");
        assert_ne!(renamed, table);
        assert_eq!(classes(&renamed, spool, &shepherds), classes(table, spool, &shepherds));
        let unreadable = spool.replace("6.1/addgrpid:65405", "");
        assert_eq!(classes(table, &unreadable, &shepherds), "leftover unknown unknown unknown 6.1 unknown unknown");
        assert_eq!(classes(table, spool, &[]), "unknown leftover leftover unknown unknown unknown unknown");
    }
}
