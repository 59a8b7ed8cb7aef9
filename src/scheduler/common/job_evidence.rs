//! What is stored about a job before it is ended: its record, its processes and its output.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::{
    cluster::{Args, Block, Context, Job, JobFilter, JobState, Need, Outcome, Probe, Problem, in_parallel, words},
    node::{files, processes},
};

/// Beyond this many jobs, a reading shows the table alone. The raw records hold the rest.
const MAX_DETAILED: usize = 20;

/// A job without processes has nothing on a node to lose, so its record is enough.
pub fn needs(job: &Job) -> Vec<Need> {
    let all: [(&dyn Probe, &str); 3] = [(&Record, "Record"), (&Processes, "Process tree"), (&Output, "Output")];
    let need = |(probe, label): &(&dyn Probe, &str)| Need {
        probe: probe.name().into(),
        item: job.id.to_string(),
        subject: job.identity(),
        label: (*label).into(),
    };
    // One that runs on no known node, as in the local universe, has evidence that cannot be had.
    let runs = job.is_on_a_node() || matches!(job.state, JobState::Running | JobState::Suspended);
    all.iter().take(if runs { 3 } else { 1 }).map(need).collect()
}

async fn named_jobs(cx: Context<'_>, args: &Args) -> Result<Vec<Job>, Problem> {
    cx.scheduler.jobs(cx, JobFilter::Ids(&args.jobs()?)).await
}

pub async fn running_jobs(cx: Context<'_>, args: &Args) -> Result<Vec<Job>, Problem> {
    Ok(named_jobs(cx, args).await?.into_iter().filter(Job::is_on_a_node).collect())
}

pub struct Record;

#[async_trait]
impl Probe for Record {
    fn name(&self) -> &'static str {
        "job.record"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let jobs = named_jobs(cx, args).await?;
        if jobs.is_empty() {
            return Ok(Outcome::none("No such job is in the queue.").with("running", false).with("queued", false));
        }
        let records = cx.scheduler.job_records(cx, &jobs).await?;
        let mut outcome = Outcome::found(format!("Stored the record of {}.", words::count(records.len(), "job")))
            .with("queued", true)
            .with(
                "ending",
                jobs.iter().filter(|job| job.state == JobState::Ending).map(|job| &job.id).collect::<Vec<_>>(),
            )
            .with("running", jobs.iter().any(Job::is_on_a_node))
            .show(super::jobs::table(cx.view(), &jobs))
            .saw(&jobs);
        let stored: std::collections::HashSet<_> = records.iter().map(|record| &record.id).collect();
        outcome.covers = jobs.iter().filter(|job| stored.contains(&job.id)).map(Job::identity).collect();
        for record in records.into_iter().take(MAX_DETAILED) {
            outcome.blocks.push(Block::Facts { title: format!("Job {}", record.id), facts: record.facts });
        }
        Ok(outcome)
    }
}

pub struct Processes;

#[async_trait]
impl Probe for Processes {
    fn name(&self) -> &'static str {
        "job.processes"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let jobs = running_jobs(cx, args).await?;
        let mut by_node = BTreeMap::<&str, Vec<Job>>::new();
        for job in &jobs {
            job.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(job.clone()));
        }
        let reads = by_node.iter().map(|(node, jobs)| async move {
            let snapshot = processes::snapshot(cx, node).await?;
            let pids = cx.scheduler.job_pids(cx, &snapshot, jobs).await?;
            Ok::<_, Problem>((snapshot, pids))
        });
        let (mut outcome, mut total) = (Outcome::found(""), 0);
        for ((node, jobs), read) in by_node.iter().zip(in_parallel(reads).await) {
            for job in jobs {
                match &read {
                    Ok((snapshot, pids)) => {
                        let tree = snapshot.trees(pids.iter().filter(|(id, _)| *id == job.id).map(|(_, pid)| *pid));
                        total += tree.len();
                        outcome.covers.push(job.identity());
                        outcome.blocks.push(match tree.is_empty() {
                            true => Block::Warning(format!("Job {} has no process on {node}.", job.id)),
                            false => Block::Table(processes::tree_table(format!("Job {} on {node}", job.id), &tree)),
                        });
                    }
                    Err(problem) => outcome.miss(job.identity(), problem.clone()),
                }
            }
        }
        outcome.summary =
            format!("Stored {} of {}.", words::count(total, "process"), words::count(jobs.len(), "running job"));
        Ok(outcome)
    }
}

pub struct Output;

#[async_trait]
impl Probe for Output {
    fn name(&self) -> &'static str {
        "job.output"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let jobs = running_jobs(cx, args).await?;
        if jobs.is_empty() {
            return Ok(Outcome::none("No such job is running."));
        }
        let (mut outcome, mut outputs) = (Outcome::found(""), Vec::new());
        for (job, files) in jobs.iter().zip(cx.scheduler.job_files(cx, &jobs).await) {
            match files {
                Ok(files) => {
                    if files.outputs.is_empty() {
                        outcome.blocks.push(Block::Warning(format!(
                            "Job {} writes to no file that the scheduler knows.",
                            job.id
                        )));
                    }
                    outcome.covers.push(job.identity());
                    outputs.extend(files.outputs.into_iter().map(|(label, place, path)| (job, place, label, path)));
                }
                Err(problem) => outcome.miss(job.identity(), problem),
            }
        }
        let tails =
            in_parallel(outputs.iter().map(|(job, place, _, path)| files::tail(cx, place, &job.owner, path))).await;
        let stored = tails.iter().filter(|tail| matches!(tail, Ok(files::Tail::Read { .. }))).count();
        for ((job, _, label, path), tail) in outputs.into_iter().zip(tails) {
            match tail {
                Ok(tail) => outcome.blocks.push(tail.block(&format!("Job {} {label}", job.id), &path)),
                Err(problem) => outcome.miss(job.identity(), problem),
            }
        }
        outcome.summary = format!("Stored the end of {}.", words::count(stored, "output file"));
        Ok(outcome)
    }
}
