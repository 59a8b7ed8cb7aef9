//! Whether a job is getting anywhere: two samples of its processes and files, and a verdict.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use chrono::TimeDelta;
use serde_json::json;

use super::job_evidence::running_jobs;
use crate::{
    cluster::{
        Args, Block, Context, Diagnosis, Job, JobFiles, JobSeen, JobVerdict as Verdict, Outcome, Probe, Problem,
        Process, ProcessKey, Read, Row, Table, in_parallel, words,
    },
    node::{
        files::{self, Tail},
        processes,
    },
};

/// The longest-running come first.
const MAX_JOBS: usize = 40;
/// Less than this share of a core is only timers and polling.
const BUSY_SHARE: f64 = 0.05;

/// One job on its first node, at one moment.
#[derive(Default)]
struct Sample {
    processes: Vec<(ProcessKey, Process)>,
    output_bytes: u64,
    quiet_for: Option<TimeDelta>,
    sandbox: BTreeMap<String, String>,
    /// The owner's files in the site's scratch folders. Their other jobs write there too.
    scratch: BTreeMap<String, String>,
    scratch_problems: Vec<Problem>,
    problems: Vec<Problem>,
}

pub struct Progress;

#[async_trait]
impl Probe for Progress {
    fn name(&self) -> &'static str {
        "job.progress"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (mut jobs, checks) = (running_jobs(cx, args).await?, &cx.settings.checks);
        let mut outcome = Outcome::found("");
        jobs.sort_by_key(|job| job.started);
        let unsampled = jobs.split_off(jobs.len().min(MAX_JOBS));
        if jobs.is_empty() {
            return Ok(Outcome::none("No such job is running.").with("jobs", [(); 0]));
        }
        let files = cx.scheduler.job_files(cx, &jobs).await;
        let first = samples(cx, &jobs, &files).await;
        let sampled = std::time::Instant::now();
        tokio::time::sleep(checks.sample_gap).await;
        let (second, sockets) = tokio::join!(samples(cx, &jobs, &files), sockets(cx, &jobs));
        // In a storm, the second sample may have waited minutes for its turn.
        let gap = sampled.elapsed();

        let (mut judged, mut details) = (Vec::new(), Vec::new());
        for ((job, first), second) in jobs.iter().zip(&first).zip(&second) {
            let (verdict, grounds) = judge(first, second, gap, checks.settle_for);
            details.push(Block::Facts {
                title: format!("Job {}", job.id),
                facts: facts(first, second, &sockets[job.nodes[0].as_str()]),
            });
            judged.push((verdict, grounds, job, second));
        }
        judged.sort_by_key(|(verdict, ..)| *verdict);
        let rows = judged.iter().map(|(verdict, grounds, job, _)| {
            let cells = [
                job.id.to_string(),
                job.owner.clone(),
                words::since(job.started),
                verdict.to_string(),
                grounds.clone(),
            ];
            Row::new(cells).keyed(&job.id).marked(*verdict < Verdict::CannotTell)
        });
        let rows = rows.chain(unsampled.iter().map(|job| {
            let grounds = format!("Only the {MAX_JOBS} longest-running jobs were sampled.");
            Row::new([
                job.id.to_string(),
                job.owner.clone(),
                words::since(job.started),
                Verdict::CannotTell.to_string(),
                grounds,
            ])
            .keyed(&job.id)
        }));
        outcome.blocks.push(Block::Table(Table::new("", &["Job", "Owner", "Running for", "Verdict", "Grounds"], rows)));
        outcome.blocks.extend(details);
        let seen =
            |(verdict, _, job, _): &(Verdict, _, &Job, _)| JobSeen { job: (*job).clone(), verdict: Some(*verdict) };
        outcome.jobs = judged.iter().map(seen).collect();
        let tally = judged
            .chunk_by(|a, b| a.0 == b.0)
            .map(|same| format!("{}: {}", same[0].0, words::count(same.len(), "job")));
        outcome.summary = format!("Verdicts: {}.", tally.collect::<Vec<_>>().join("; "));
        if let Some((verdict, grounds, job, _)) = judged.first().filter(|(verdict, ..)| *verdict < Verdict::CannotTell)
        {
            let sentence = format!("Job {} of {} on {} is {verdict}. {grounds}", job.id, job.owner, job.nodes[0]);
            outcome.diagnosis = Some(Diagnosis::plain(sentence));
        }
        let listed = judged.iter().map(|(verdict, grounds, job, sample)| {
            json!({
                "id": job.id,
                "owner": job.owner,
                "identity": job.grid_identity,
                "node": job.nodes[0],
                "cores": job.cores,
                "running_for": words::since(job.started),
                "verdict": verdict.to_string(),
                "suspect": *verdict < Verdict::CannotTell,
                "grounds": grounds,
                "processes": sample.processes.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>(),
            })
        });
        Ok(outcome.with("jobs", listed.collect::<Vec<_>>()))
    }
}

fn by_node(jobs: &[Job]) -> BTreeMap<&str, Vec<Job>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    jobs.iter().for_each(|job| by_node.entry(job.nodes[0].as_str()).or_default().push(job.clone()));
    by_node
}

async fn samples(cx: Context<'_>, jobs: &[Job], files: &[Result<JobFiles, Problem>]) -> Vec<Sample> {
    let reads = by_node(jobs).into_iter().map(|(node, jobs)| async move {
        let read = async {
            let snapshot = processes::snapshot(cx, node).await?;
            Ok::<_, Problem>((cx.scheduler.job_pids(cx, &snapshot, &jobs).await?, snapshot))
        };
        (node, read.await)
    });
    let (nodes, mut samples) = tokio::join!(
        in_parallel(reads),
        in_parallel(jobs.iter().zip(files).map(|(job, files)| sample_files(cx, job, files)))
    );
    let nodes = BTreeMap::from_iter(nodes);
    for (job, sample) in jobs.iter().zip(&mut samples) {
        match &nodes[job.nodes[0].as_str()] {
            Ok((pids, snapshot)) => {
                let tree = snapshot.trees(pids.iter().filter(|(id, _)| *id == job.id).map(|(_, pid)| *pid));
                // Without the scheduler's own supervisor, whose work is not the job's.
                let own = tree.into_iter().filter(|(depth, process)| *depth > 0 || process.uid != 0);
                sample.processes = own.map(|(_, process)| (snapshot.key(process), process.clone())).collect();
            }
            Err(problem) => sample.problems.push(problem.clone()),
        }
    }
    samples
}

async fn sample_files(cx: Context<'_>, job: &Job, files: &Result<JobFiles, Problem>) -> Sample {
    let mut sample = Sample::default();
    let files = files.clone().map_err(|problem| sample.problems.push(problem)).unwrap_or_default();
    let folders: Vec<_> = files.sandbox.iter().chain(&cx.settings.checks.scratch_folders).collect();
    let (tails, listings) = tokio::join!(
        in_parallel(files.outputs.iter().map(|(_, place, path)| files::tail(cx, place, &job.owner, path))),
        in_parallel(folders.iter().map(|folder| files::listing(cx, &job.nodes[0], &job.owner, folder))),
    );
    for tail in tails {
        match tail {
            Ok(Tail::Read { size, quiet_for, .. }) => {
                sample.output_bytes = sample.output_bytes.saturating_add(size);
                sample.quiet_for = Some(sample.quiet_for.map_or(quiet_for, |other| other.min(quiet_for)));
            }
            Ok(Tail::NotAFile(_)) => {}
            Err(problem) => sample.problems.push(problem),
        }
    }
    for (folder, listing) in folders.into_iter().zip(listings) {
        match listing {
            Ok(listing) if Some(folder) == files.sandbox.as_ref() => sample.sandbox = listing,
            Ok(listing) => {
                sample.scratch.extend(listing.into_iter().map(|(name, facts)| (format!("{folder}/{name}"), facts)))
            }
            Err(problem) if Some(folder) == files.sandbox.as_ref() => sample.problems.push(problem),
            Err(problem) => sample.scratch_problems.push(problem),
        }
    }
    sample
}

async fn sockets<'a>(cx: Context<'_>, jobs: &'a [Job]) -> BTreeMap<&'a str, Result<String, Problem>> {
    let reads = by_node(jobs)
        .into_keys()
        .map(|node| async move { (node, cx.read(Read::on_node(node, "ss -tanp")).await.text()) });
    in_parallel(reads).await.into_iter().collect()
}

fn moved<'a>(before: &BTreeMap<String, String>, after: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    after.iter().filter(|(name, facts)| before.get(*name) != Some(facts)).map(|(name, _)| name.as_str()).collect()
}

/// `patience` is how long a job may be silent and still count as working.
fn judge(first: &Sample, second: &Sample, gap: Duration, patience: Duration) -> (Verdict, String) {
    let pairs = second
        .processes
        .iter()
        .map(|(key, now)| (first.processes.iter().find(|(old, _)| old == key).map(|(_, old)| old), now));
    let gap_text = words::span(TimeDelta::from_std(gap).unwrap_or_default());
    let silence =
        second.quiet_for.map(|quiet| format!(" Its output last grew {} ago.", words::span(quiet))).unwrap_or_default();
    let is_stuck = |(old, now): &(Option<&Process>, &Process)| {
        old.is_some_and(|old| old.state == 'D' && now.state == 'D' && old.cpu_seconds == now.cpu_seconds)
    };
    if let Some((_, process)) = pairs.clone().find(is_stuck) {
        let waits =
            if process.waits_in.is_empty() { String::new() } else { format!(", waiting in {}", process.waits_in) };
        return (
            Verdict::Blocked,
            format!("Process {} ({}) stayed in state D for {gap_text}{waits}.{silence}", process.pid, process.name),
        );
    }
    let cpu: f64 = pairs.filter_map(|(old, now)| Some(now.cpu_seconds - old?.cpu_seconds)).sum();
    let moved = moved(&first.sandbox, &second.sandbox).len();
    // With a failed read, a difference between the samples proves nothing.
    let problem = second.problems.first().or(first.problems.first());
    let (verdict, grounds) = match problem {
        _ if cpu >= gap.as_secs_f64() * BUSY_SHARE => {
            (Verdict::Working, format!("It used {cpu:.1} s of CPU in {gap_text}."))
        }
        None if second.output_bytes != first.output_bytes => (Verdict::Working, "Its output is growing.".into()),
        None if moved > 0 => (Verdict::Working, format!("{} in its sandbox changed.", words::count(moved, "file"))),
        _ if second.quiet_for.is_some_and(|quiet| quiet.to_std().unwrap_or_default() < patience) => {
            (Verdict::Working, "It is idle now.".into())
        }
        Some(problem) => (Verdict::CannotTell, problem.what.clone()),
        None if second.processes.is_empty() => (Verdict::CannotTell, "None of its processes was found.".into()),
        None => (Verdict::Stalled, format!("No CPU use and no change to its files in {gap_text}.")),
    };
    (verdict, grounds + &silence)
}

fn facts(first: &Sample, second: &Sample, sockets: &Result<String, Problem>) -> Vec<(String, String)> {
    let list = |items: Vec<&str>, none: &str| {
        if items.is_empty() { none.into() } else { words::shorten(&items.join(", "), 400) }
    };
    let is_its = |line: &&str| second.processes.iter().any(|(key, _)| line.contains(&format!("pid={},", key.pid)));
    let connections = sockets.as_ref().map_or_else(
        |problem| problem.what.clone(),
        |text| {
            let rows = text.lines().filter(is_its).map(|line| line.split_whitespace().collect::<Vec<_>>());
            let peers: Vec<_> = rows.filter_map(|row| Some(format!("{} {}", row.get(4)?, row[0]))).collect();
            list(peers.iter().map(String::as_str).collect(), "none")
        },
    );
    let moved = |before, after: &BTreeMap<_, _>| {
        list(moved(before, after), &format!("none of {}", words::count(after.len(), "file")))
    };
    let mut facts = vec![
        ("Changed in its sandbox".into(), moved(&first.sandbox, &second.sandbox)),
        ("Changed in site scratch".into(), moved(&first.scratch, &second.scratch)),
        ("TCP connections".into(), connections),
    ];
    facts.extend(
        second.problems.iter().chain(&second.scratch_problems).map(|problem| ("Not read".into(), problem.what.clone())),
    );
    facts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(state: char, cpu_seconds: f64, output_bytes: u64) -> Sample {
        let process = Process { state, cpu_seconds, ..Process::default() };
        let processes = vec![(crate::cluster::Snapshot::default().key(&process), process)];
        Sample { processes, output_bytes, quiet_for: Some(TimeDelta::hours(30)), ..Sample::default() }
    }

    #[test]
    fn each_verdict_needs_its_grounds() {
        let unread = || Sample { problems: vec![Problem::new("hung", "")], ..sample('S', 1.0, 0) };
        for (first, second, verdict) in [
            (sample('D', 1.0, 9), sample('D', 1.0, 9), Verdict::Blocked),
            (sample('D', 1.0, 9), sample('D', 5.0, 9), Verdict::Working),
            (sample('S', 1.0, 9), sample('D', 1.0, 9), Verdict::Stalled),
            (sample('S', 1.0, 9), sample('S', 1.0, 10), Verdict::Working),
            (
                sample('S', 1.0, 9),
                Sample { quiet_for: Some(TimeDelta::minutes(1)), ..sample('S', 1.0, 9) },
                Verdict::Working,
            ),
            (sample('S', 1.0, 9), unread(), Verdict::CannotTell),
            (Sample::default(), Sample::default(), Verdict::CannotTell),
        ] {
            assert_eq!(judge(&first, &second, Duration::from_secs(10), Duration::from_mins(5)).0, verdict);
        }
    }
}
