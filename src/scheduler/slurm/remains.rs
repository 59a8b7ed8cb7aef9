//! What is left on a node of jobs that Slurm no longer counts as running.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::queue;
use crate::{
    cluster::{
        Args, Block, Context, JobFilter, JobState, Node, Outcome, Place, Probe, Problem, Process, Read, Snapshot,
        in_parallel, kind, words,
    },
    node::{files, processes},
};

pub struct Left {
    pub snapshot: Snapshot,
    /// The slurmstepd pids of each such job, by its number.
    pub jobs: BTreeMap<String, Vec<u32>>,
    /// Outside any running job: users' processes that are stuck or stopped, and all in a job's cgroup.
    pub stuck: Vec<u32>,
}

impl Left {
    pub async fn on(cx: Context<'_>, node: &str) -> Result<Self, Problem> {
        // The processes first, so that a job that has just started is in the queue.
        let snapshot = processes::snapshot(cx, node).await?;
        let mut running = queue::jobs(cx, Some(JobFilter::OnNodes(&[node.into()]))).await?;
        running.retain(|job| job.state != JobState::Ending);
        let theirs = cx.scheduler.job_pids(cx, &snapshot, &running).await?;
        let theirs = snapshot.trees(theirs.into_iter().map(|(_, pid)| pid));
        let (mut jobs, mut stuck) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for process in snapshot.processes.iter().filter(|process| !theirs.iter().any(|(_, own)| own.pid == process.pid))
        {
            let step = process.command.strip_prefix("slurmstepd: [").filter(|_| process.uid == 0);
            match step.and_then(|step| step.split_once('.')) {
                Some((job, _)) => jobs.entry(job.to_owned()).or_default().push(process.pid),
                None if process.uid >= cx.settings.checks.first_user_uid && "DtT".contains(process.state) => {
                    stuck.push(process.pid)
                }
                None if process.state != 'Z'
                    && process.cgroups.iter().any(|path| path.contains("slurm") && path.contains("/job_")) =>
                {
                    stuck.push(process.pid)
                }
                None => {}
            }
        }
        Ok(Self { jobs, stuck, snapshot })
    }

    /// The job's first process that is its owner's.
    pub fn leader(&self, job: &str) -> Option<&Process> {
        self.snapshot
            .trees(self.jobs[job].clone())
            .into_iter()
            .map(|(_, process)| process)
            .find(|process| process.uid != 0)
    }

    pub fn subject(&self) -> String {
        format!("{} boot {} jobs {:?}", self.snapshot.node, self.snapshot.boot_id, self.jobs.keys())
    }
}

/// Slurm resumes a node after `Kill task failed` whether or not the processes are gone.
pub async fn still_there(cx: Context<'_>, node: &Node) -> Option<String> {
    let name = &node.name;
    cx.scheduler.finding(node, &cx.settings.checks).filter(|finding| finding.kind == kind::KILL_TASK_FAILED)?;
    match Left::on(cx, name).await {
        Ok(left) if left.jobs.is_empty() && left.stuck.is_empty() => None,
        Ok(_) => Some(format!("Processes that Slurm could not kill are still on {name}.")),
        Err(_) => Some(format!("{name} could not be read, so processes that Slurm could not kill may still be there.")),
    }
}

pub struct Remains;

#[async_trait]
impl Probe for Remains {
    fn name(&self) -> &'static str {
        "slurm.remains"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, mut outcome, mut count) = (args.nodes()?, Outcome::none(""), 0);
        for left in in_parallel(nodes.iter().map(|node| Left::on(cx, node))).await {
            let Ok(left) = left.map_err(|problem| outcome.doubt(problem)) else { continue };
            let (node, tree) =
                (&left.snapshot.node, left.snapshot.trees(left.jobs.values().flatten().chain(&left.stuck).copied()));
            count += tree.len();
            outcome.blocks.push(Block::Table(processes::tree_table(format!("Left on {node}"), &tree)));
            outcome.covers.push(left.subject());
            for (job, leader) in left.jobs.keys().filter_map(|job| Some((job, left.leader(job)?))) {
                match outputs(cx, node, job, leader).await {
                    Ok(blocks) => outcome.blocks.extend(blocks),
                    Err(problem) => outcome.miss(left.subject(), problem),
                }
            }
        }
        let found = (count > 0).then(|| format!("{} left of jobs that have ended.", words::count(count, "process")));
        outcome.summarise(found, "Nothing is left of jobs that have ended.", "Not every node could be read.");
        Ok(outcome.with("clean", count == 0))
    }
}

/// Slurm may have forgotten the job, so its files are found through its process.
async fn outputs(cx: Context<'_>, node: &str, job: &str, leader: &Process) -> Result<Vec<Block>, Problem> {
    let paths =
        cx.read(Read::on_node(node, format!("readlink /proc/{0}/fd/1 /proc/{0}/fd/2", leader.pid))).await.text()?;
    let mut blocks = Vec::new();
    for path in std::collections::BTreeSet::from_iter(paths.lines().filter(|path| path.starts_with('/'))) {
        blocks.push(
            files::tail(cx, &Place::Node(node.into()), &leader.user, path)
                .await?
                .block(&format!("Output of job {job}"), path),
        );
    }
    Ok(blocks)
}
