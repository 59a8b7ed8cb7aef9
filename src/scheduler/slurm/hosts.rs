//! Hosts that run the slurmds of several nodes.

use std::collections::BTreeSet;

use super::{ask, nodes, queue, steps::step_of};
use crate::cluster::{Context, JobFilter, JobId, JobState, Problem, Process, Read, Snapshot, hostlist};

/// Each node that shares its host, with that host.
struct Shared(Vec<(String, String)>);

impl Shared {
    async fn read(cx: Context<'_>) -> Result<Self, Problem> {
        Ok(Self::parse(&ask(cx, Read::on_head("shared_hosts").large()).await?))
    }

    fn parse(text: &str) -> Self {
        let pairs = text.lines().filter_map(|line| line.split_once(' '));
        Self(pairs.map(|(node, host)| (node.into(), host.into())).collect())
    }

    /// The other nodes on the host of this one.
    fn beside(&self, node: &str) -> Vec<String> {
        let own = self.0.iter().find(|(name, _)| name == node).map(|(_, host)| host);
        let others = self.0.iter().filter(|(name, host)| Some(host) == own && name != node);
        others.map(|(name, _)| name.clone()).collect()
    }
}

/// Refuses if restarting these nodes' hosts would hit another node that has jobs, or could get one.
pub async fn spare_other_nodes(cx: Context<'_>, names: &[String]) -> Result<(), Problem> {
    let shared = Shared::read(cx).await?;
    let others = Vec::from_iter(BTreeSet::from_iter(names.iter().flat_map(|name| shared.beside(name))));
    if others.is_empty() {
        return Ok(());
    }
    let nodes = nodes::named(cx, &others).await?;
    let Some(other) = nodes.iter().find(|node| !cx.scheduler.stays_out(node) || node.cores_used > 0) else {
        return Ok(());
    };
    let (name, beside) = (&other.name, hostlist::fold(shared.beside(&other.name)));
    Err(Problem::new(
        format!("{name} is on the same host as {beside}, and is {}. A restart would end its jobs.", other.flags),
        format!("Drain {name} and wait for its jobs. Resume it once the reboot's test has passed."),
    ))
}

/// The processes of jobs that run on the host's other nodes. `own` are those of this node's jobs.
pub async fn pids_of_other_nodes(
    cx: Context<'_>,
    node: &Snapshot,
    own: &[(JobId, u32)],
) -> Result<Vec<(JobId, u32)>, Problem> {
    let is_foreign = |process: &Process| step_of(process).is_some() && own.iter().all(|(_, pid)| *pid != process.pid);
    if !node.processes.iter().any(is_foreign) {
        return Ok(Vec::new());
    }
    let others = Shared::read(cx).await?.beside(&node.node);
    if others.is_empty() {
        return Ok(Vec::new());
    }
    let mut jobs = queue::jobs(cx, Some(JobFilter::OnNodes(&others))).await?;
    jobs.retain(|job| job.state != JobState::Ending);
    cx.scheduler.job_pids(cx, node, &jobs).await
}
