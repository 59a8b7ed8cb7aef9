//! What is stored about a job before it is ended: its record, its processes and its output.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Block, Context, Job, JobFilter, JobId, JobRecord, JobState, Need, Notes, Problem, Shown, TypedProbe, View,
        arguments::OnJobs, in_parallel, words,
    },
    node::{
        files::{self, Tail},
        processes::{self, Tree},
    },
};

/// Beyond this many jobs, a reading shows the table alone. The raw records hold the rest.
const MAX_DETAILED: usize = 20;

/// A job without processes has nothing on a node to lose, so its record is enough.
pub fn needs(job: &Job) -> Vec<Need> {
    let all = [(Record.name(), "Record"), (Processes.name(), "Process tree"), (Output.name(), "Output")];
    let need = |(probe, label): &(&str, &str)| Need {
        probe: (*probe).into(),
        item: job.id.to_string(),
        subject: job.identity(),
        label: (*label).into(),
    };
    // One that runs on no known node, as in the local universe, has evidence that cannot be had.
    let runs = job.is_on_a_node() || matches!(job.state, JobState::Running | JobState::Suspended);
    all.iter().take(if runs { 3 } else { 1 }).map(need).collect()
}

pub async fn running_jobs(cx: Context<'_>, ids: &[JobId]) -> Result<Vec<Job>, Problem> {
    Ok(cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?.into_iter().filter(Job::is_on_a_node).collect())
}

pub struct Record;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Records {
    jobs: Vec<Job>,
    stored: usize,
    first: Vec<JobRecord>,
}

#[derive(Serialize, JsonSchema)]
pub struct InQueue {
    /// One of them is in the queue.
    queued: bool,
    /// One of them is on a node.
    running: bool,
    /// Those that were told to end, and have not.
    ending: Vec<JobId>,
    /// The nodes that they are on.
    nodes: Vec<String>,
    /// Some are waiting tasks of an array, which would start as its others end.
    waiting_tasks: bool,
    /// Those that only force takes out of the queue, because their node does not answer.
    stranded: Vec<JobId>,
}

#[async_trait]
impl TypedProbe for Record {
    type Input = OnJobs;
    type Output = Records;
    type Results = InQueue;

    fn name(&self) -> &'static str {
        "job.record"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, notes: &mut Notes) -> Result<Records, Problem> {
        let jobs = cx.scheduler.jobs(cx, JobFilter::Ids(&input.jobs)).await?;
        if jobs.is_empty() {
            return Ok(Records::default());
        }
        let records = cx.scheduler.job_records(cx, &jobs).await?;
        let stored: std::collections::HashSet<_> = records.iter().map(|record| &record.id).collect();
        jobs.iter().filter(|job| stored.contains(&job.id)).for_each(|job| notes.cover(job.identity()));
        notes.saw(&jobs);
        Ok(Records { jobs, stored: records.len(), first: records.into_iter().take(MAX_DETAILED).collect() })
    }

    fn found(&self, facts: &Records) -> bool {
        !facts.jobs.is_empty()
    }

    fn results(&self, Records { jobs, .. }: &Records, _: View<'_>) -> InQueue {
        InQueue {
            queued: !jobs.is_empty(),
            nodes: Vec::from_iter(std::collections::BTreeSet::from_iter(jobs.iter().flat_map(|job| job.nodes.clone()))),
            waiting_tasks: super::hold_tasks::are_needed(jobs),
            stranded: jobs.iter().filter(|job| job.is_stranded).map(|job| job.id.clone()).collect(),
            running: jobs.iter().any(Job::is_on_a_node),
            ending: jobs.iter().filter(|job| job.state == JobState::Ending).map(|job| job.id.clone()).collect(),
        }
    }

    fn render(&self, facts: &Records, view: View<'_>) -> Shown {
        if facts.jobs.is_empty() {
            return Shown::new("No such job is in the queue.");
        }
        let details =
            |record: &JobRecord| Block::Facts { title: format!("Job {}", record.id), facts: record.facts.clone() };
        Shown::new(format!("Stored the record of {}.", words::count(facts.stored, "job")))
            .show(super::jobs::table(view, &facts.jobs))
            .show_all(facts.first.iter().map(details))
    }
}

pub struct Processes;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Trees {
    running: usize,
    trees: Vec<OnNode>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct OnNode {
    job: JobId,
    node: String,
    tree: Tree,
}

#[async_trait]
impl TypedProbe for Processes {
    type Input = OnJobs;
    type Output = Trees;
    type Results = ();

    fn name(&self) -> &'static str {
        "job.processes"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, notes: &mut Notes) -> Result<Trees, Problem> {
        let jobs = running_jobs(cx, &input.jobs).await?;
        let mut by_node = BTreeMap::<&str, Vec<Job>>::new();
        for job in &jobs {
            job.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(job.clone()));
        }
        let reads = by_node.iter().map(|(node, jobs)| async move {
            let snapshot = processes::snapshot(cx, node).await?;
            let pids = cx.scheduler.job_pids(cx, &snapshot, jobs).await?;
            Ok::<_, Problem>((snapshot, pids))
        });
        let mut trees = Vec::new();
        for ((node, jobs), read) in by_node.iter().zip(in_parallel(reads).await) {
            for job in jobs {
                match &read {
                    Ok((snapshot, pids)) => {
                        let tree = snapshot.trees(pids.iter().filter(|(id, _)| *id == job.id).map(|(_, pid)| *pid));
                        notes.cover(job.identity());
                        trees.push(OnNode { job: job.id.clone(), node: (*node).into(), tree: Tree::of(&tree) });
                    }
                    Err(problem) => notes.miss(job.identity(), problem.clone()),
                }
            }
        }
        Ok(Trees { running: jobs.len(), trees })
    }

    fn results(&self, _: &Trees, _: View<'_>) {}

    fn render(&self, Trees { running, trees }: &Trees, _: View<'_>) -> Shown {
        let block = |OnNode { job, node, tree }: &OnNode| match tree.total {
            0 => Block::Warning(format!("Job {job} has no process on {node}.")),
            _ => tree.block(format!("Job {job} on {node}")),
        };
        let total = words::count(trees.iter().map(|one| one.tree.total).sum(), "process");
        Shown::new(format!("Stored {total} of {}.", words::count(*running, "running job")))
            .show_all(trees.iter().map(block))
    }
}

pub struct Output;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Files {
    running: usize,
    without_file: Vec<JobId>,
    files: Vec<File>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct File {
    job: JobId,
    stream: String,
    path: String,
    tail: Tail,
}

#[async_trait]
impl TypedProbe for Output {
    type Input = OnJobs;
    type Output = Files;
    type Results = ();

    fn name(&self) -> &'static str {
        "job.output"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, notes: &mut Notes) -> Result<Files, Problem> {
        let jobs = running_jobs(cx, &input.jobs).await?;
        let (mut facts, mut outputs) = (Files { running: jobs.len(), ..Files::default() }, Vec::new());
        if jobs.is_empty() {
            return Ok(facts);
        }
        for (job, files) in jobs.iter().zip(cx.scheduler.job_files(cx, &jobs).await) {
            match files {
                Ok(files) => {
                    facts.without_file.extend(files.outputs.is_empty().then(|| job.id.clone()));
                    notes.cover(job.identity());
                    outputs.extend(files.outputs.into_iter().map(|(stream, file)| (job, stream, file)));
                }
                Err(problem) => notes.miss(job.identity(), problem),
            }
        }
        let tails = in_parallel(outputs.iter().map(|(_, _, file)| files::tail(cx, file))).await;
        for ((job, stream, file), tail) in outputs.into_iter().zip(tails) {
            match tail {
                Ok(Tail::Absent) => {}
                Ok(tail) => {
                    facts.files.push(File { job: job.id.clone(), stream: stream.into(), path: file.path, tail })
                }
                Err(problem) => notes.miss(job.identity(), problem),
            }
        }
        Ok(facts)
    }

    fn found(&self, facts: &Files) -> bool {
        facts.running > 0
    }

    fn results(&self, _: &Files, _: View<'_>) {}

    fn render(&self, facts: &Files, _: View<'_>) -> Shown {
        if facts.running == 0 {
            return Shown::new("No such job is running.");
        }
        let stored = facts.files.iter().filter(|file| matches!(file.tail, Tail::Read { .. })).count();
        let warning = |job| Block::Warning(format!("Job {job} writes to no file that the scheduler knows."));
        let end = |file: &File| file.tail.block(&format!("Job {} {}", file.job, file.stream), &file.path);
        Shown::new(format!("Stored the end of {}.", words::count(stored, "output file")))
            .show_all(facts.without_file.iter().map(warning))
            .show_all(facts.files.iter().map(end))
    }
}
