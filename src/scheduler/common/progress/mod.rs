//! Whether a job is getting anywhere: two samples of its processes and files, and a verdict.

mod samples;

use async_trait::async_trait;
use chrono::TimeDelta;
use samples::{Changed, Grounds, Sampled};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job_evidence::running_jobs;
use crate::cluster::{
    Block, Context, Diagnosis, Job, JobId, JobVerdict as Verdict, Notes, Problem, ProcessKey, Row, Shown, Table,
    TypedProbe, View, arguments::OnJobs, words,
};

/// The longest-running come first.
const MAX_JOBS: usize = 40;

pub struct Progress;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The worst come first.
    sampled: Vec<Sampled>,
    gap_seconds: u32,
    unsampled: Vec<Job>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// Those that were sampled, the worst first.
    jobs: Vec<Listed>,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    id: JobId,
    owner: String,
    /// The subject of its owner's grid certificate or token.
    identity: Option<String>,
    node: String,
    cores: u32,
    running_for: String,
    verdict: Verdict,
    /// It is stalled or blocked.
    suspect: bool,
    grounds: String,
    processes: Vec<ProcessKey>,
}

#[async_trait]
impl TypedProbe for Progress {
    type Input = OnJobs;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "job.progress"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, notes: &mut Notes) -> Result<Facts, Problem> {
        let mut jobs = running_jobs(cx, &input.jobs).await?;
        if jobs.is_empty() {
            return Ok(Facts::default());
        }
        jobs.sort_by_key(|job| job.started);
        let unsampled = jobs.split_off(jobs.len().min(MAX_JOBS));
        let (mut sampled, gap) = samples::twice(cx, &jobs).await;
        sampled.sort_by_key(|one| one.verdict);
        sampled.iter().for_each(|one| notes.judged(&one.job, one.verdict));
        Ok(Facts { sampled, gap_seconds: gap.as_secs().try_into().unwrap_or(u32::MAX), unsampled })
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.sampled.is_empty()
    }

    fn results(&self, facts: &Facts, view: View<'_>) -> Results {
        let listed = |one: &Sampled| Listed {
            id: one.job.id.clone(),
            owner: one.job.owner.clone(),
            identity: one.job.grid_identity.clone(),
            node: one.job.nodes[0].clone(),
            cores: one.job.cores,
            running_for: view.since(one.job.started),
            verdict: one.verdict,
            suspect: one.is_suspect(),
            grounds: facts.grounds(one),
            processes: one.processes.clone(),
        };
        Results { jobs: facts.sampled.iter().map(listed).collect() }
    }

    fn render(&self, facts: &Facts, view: View<'_>) -> Shown {
        let Some(worst @ Sampled { job, verdict, .. }) = facts.sampled.first() else {
            return Shown::new("No such job is running.");
        };
        let diagnosis = worst.is_suspect().then(|| {
            format!(
                "Job {} of {} on {} is {verdict}. {}",
                job.id,
                job.owner,
                words::shorten(&crate::cluster::hostlist::fold(&job.nodes), 80),
                facts.grounds(worst)
            )
        });
        let row = |job: &Job, verdict: Verdict, grounds| {
            Row::new([job.id.to_string(), job.owner.clone(), view.since(job.started), verdict.to_string(), grounds])
                .keyed(&job.id)
        };
        let left_out = format!("Only the {MAX_JOBS} longest-running jobs were sampled.");
        let rows =
            facts.sampled.iter().map(|one| row(&one.job, one.verdict, facts.grounds(one)).marked(one.is_suspect()));
        let rows = rows.chain(facts.unsampled.iter().map(|job| row(job, Verdict::CannotTell, left_out.clone())));
        let alike = facts.sampled.chunk_by(|a, b| a.verdict == b.verdict);
        let tally = alike.map(|same| format!("{}: {}", same[0].verdict, words::count(same.len(), "job")));
        Shown::new(format!("Verdicts: {}.", tally.collect::<Vec<_>>().join("; ")))
            .show(Block::Table(Table::new("", &["Job", "Owner", "Running for", "Verdict", "Grounds"], rows)))
            .show_all(facts.sampled.iter().map(details))
            .diagnose(diagnosis.map(Diagnosis::plain))
    }
}

impl Facts {
    fn grounds(&self, one: &Sampled) -> String {
        let span = |seconds: u32| words::span(TimeDelta::seconds(seconds.into()));
        let gap = span(self.gap_seconds);
        let grounds = match &one.grounds {
            Grounds::InStateD { node, pid, name, waits_in, hanging_mounts } => {
                let waits = if waits_in.is_empty() { String::new() } else { format!(", waiting in {waits_in}") };
                let on = if one.job.nodes.len() > 1 { format!(" on {node}") } else { String::new() };
                let mounts = hanging_mounts.iter().take(3).map(|mount| format!(" {mount} hangs on {node}."));
                format!("Process {pid} ({name}){on} stayed in state D for {gap}{waits}.{}", String::from_iter(mounts))
            }
            Grounds::CpuSeconds(cpu) => format!("It used {cpu:.1} s of CPU in {gap}."),
            Grounds::OutputGrows => "Its output is growing.".into(),
            Grounds::FilesChanged(count) => format!("{} in its scratch folder changed.", words::count(*count, "file")),
            Grounds::WroteLately => "It is idle now.".into(),
            Grounds::Unread(problem) => problem.what.clone(),
            Grounds::NoProcess => "None of its processes was found.".into(),
            Grounds::NoSignOfWork => format!("No CPU use and no change to its files in {gap}."),
        };
        grounds
            + &one.quiet_seconds.map(|quiet| format!(" Its output last grew {} ago.", span(quiet))).unwrap_or_default()
    }
}

fn details(one: &Sampled) -> Block {
    let list =
        |items: &[String], none: String| if items.is_empty() { none } else { words::shorten(&items.join(", "), 400) };
    let changed = |files: &Changed| list(&files.names, format!("none of {}", words::count(files.of, "file")));
    let connections = match &one.connections {
        Ok(peers) => list(&Vec::from_iter(peers.iter().map(|(peer, state)| format!("{peer} {state}"))), "none".into()),
        Err(problem) => problem.what.clone(),
    };
    let mut facts = vec![
        ("Changed in its scratch folder".into(), changed(&one.sandbox)),
        ("Changed in site scratch".into(), changed(&one.scratch)),
        ("TCP connections".into(), connections),
    ];
    facts.extend(one.unread.iter().map(|problem| ("Not read".into(), problem.what.clone())));
    Block::Facts { title: format!("Job {}", one.job.id), facts }
}
