//! What is left on a node of jobs that Slurm no longer counts as running.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{queue, steps::Steps};
use crate::{
    cluster::{
        Context, JobFilter, JobState, Node, Notes, Problem, Process, Reach, Read, Shown, Snapshot, TypedProbe,
        UserPath, View, arguments::OnNodes, in_parallel, kind, words,
    },
    node::{
        files::{self, Tail},
        processes::{self, Tree},
    },
};

pub struct Left {
    pub snapshot: Snapshot,
    /// The slurmstepds of each such job and what is in its cgroup, by its number.
    pub jobs: BTreeMap<String, Vec<u32>>,
    /// Outside any running job: users' processes that are stuck or stopped, and all in the cgroup of a job whose number
    /// is not known.
    pub stuck: Vec<u32>,
}

impl Left {
    pub async fn on(cx: Context<'_>, node: &str) -> Result<Self, Problem> {
        // The processes first, so that a job that has just started is in the queue.
        let snapshot = processes::snapshot(cx, node).await?;
        let mut running = queue::jobs(cx, Some(JobFilter::OnNodes(&[node.into()]))).await?;
        running.retain(|job| job.state != JobState::Ending);
        let mut theirs = cx.scheduler.job_pids(cx, &snapshot, &running).await?;
        theirs.extend(super::hosts::pids_of_other_nodes(cx, &snapshot, &theirs).await?);
        let theirs = snapshot.trees(theirs.into_iter().map(|(_, pid)| pid));
        let (mut jobs, mut stuck) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let steps = Steps::on(&snapshot);
        for process in &snapshot.processes {
            if process.state == 'Z'
                || steps.is_another_nodes(process)
                || theirs.iter().any(|(_, own)| own.pid == process.pid)
            {
                continue;
            }
            let is_stuck = process.uid >= cx.settings.checks.first_user_uid && "DtT".contains(process.state);
            match steps.job_of(process) {
                Some(job) => jobs.entry(job.to_owned()).or_default().push(process.pid),
                None if is_stuck || steps.is_in_a_job(process) => stuck.push(process.pid),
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
    cx.scheduler.findings(node, &cx.settings.checks).iter().find(|finding| finding.kind == kind::KILL_TASK_FAILED)?;
    match Left::on(cx, name).await {
        Ok(left) if left.jobs.is_empty() && left.stuck.is_empty() => None,
        Ok(_) => Some(format!("Processes that Slurm could not kill are still on {name}.")),
        Err(_) => Some(format!("{name} could not be read, so processes that Slurm could not kill may still be there.")),
    }
}

pub struct Remains;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OnNode {
    node: String,
    processes: Tree,
    outputs: Vec<Output>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Output {
    job: String,
    path: String,
    tail: Tail,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// Nothing is left of jobs that have ended.
    clean: bool,
    /// The nodes on which something is left.
    left_on: Vec<String>,
}

#[async_trait]
impl TypedProbe for Remains {
    type Input = OnNodes;
    type Output = Vec<OnNode>;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.remains"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<OnNode>, Problem> {
        let mut all = Vec::new();
        for left in in_parallel(input.nodes.iter().map(|node| Left::on(cx, node))).await {
            let Ok(left) = left.map_err(|problem| notes.doubt(problem)) else { continue };
            let processes = Tree::of(&left.snapshot.trees(left.jobs.values().flatten().chain(&left.stuck).copied()));
            let mut own = OnNode { node: left.snapshot.node.clone(), processes, outputs: Vec::new() };
            notes.cover(left.subject());
            for (job, leader) in left.jobs.keys().filter_map(|job| Some((job, left.leader(job)?))) {
                match outputs(cx, &own.node, job, leader).await {
                    Ok(outputs) => own.outputs.extend(outputs),
                    Err(problem) => notes.miss(left.subject(), problem),
                }
            }
            all.push(own);
        }
        Ok(all)
    }

    fn found(&self, all: &Vec<OnNode>) -> bool {
        count(all) > 0
    }

    fn results(&self, all: &Vec<OnNode>, view: View<'_>) -> Results {
        let left_on = all.iter().filter(|own| own.processes.total > 0).map(|own| own.node.clone()).collect();
        Results { clean: view.whole && count(all) == 0, left_on }
    }

    fn render(&self, all: &Vec<OnNode>, view: View<'_>) -> Shown {
        let found = (count(all) > 0).then(|| words::count(count(all), "process") + " left of jobs that have ended.");
        let blocks = all.iter().flat_map(|own| {
            let outputs =
                own.outputs.iter().map(|out| out.tail.block(&format!("Output of job {}", out.job), &out.path));
            [own.processes.block(format!("Left on {}", own.node))].into_iter().chain(outputs)
        });
        view.summarise(found, "Nothing is left of jobs that have ended.", "Not every node could be read.")
            .show_all(blocks)
    }
}

fn count(all: &[OnNode]) -> usize {
    all.iter().map(|own| own.processes.total).sum()
}

/// Slurm may have forgotten the job, so its files are found through its process.
async fn outputs(cx: Context<'_>, node: &str, job: &str, leader: &Process) -> Result<Vec<Output>, Problem> {
    let pid = leader.pid;
    let links =
        format!("for fd in 1 2; do readlink -vn /proc/{pid}/fd/$fd | tr '\\n' '?'; echo; done; test -d /proc/{pid}");
    let paths = cx.read(Read::on_node(node, links)).await.text()?;
    let mut outputs = Vec::new();
    for (path, descriptor) in BTreeMap::from_iter(paths.lines().zip(1..=2).filter(|(path, _)| path.starts_with('/'))) {
        let file = UserPath { reach: Reach::OpenIn { pid, descriptor }, ..UserPath::on_node(node, &leader.user, path) };
        outputs.push(Output { job: job.into(), path: path.into(), tail: files::tail(cx, &file).await? });
    }
    Ok(outputs)
}
