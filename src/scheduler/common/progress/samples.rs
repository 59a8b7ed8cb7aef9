//! Samples of a job's processes and files, and the verdict that two of them support.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Context, Job, JobFiles, JobVerdict as Verdict, Problem, Process, ProcessKey, Read, UserPath, in_parallel,
    },
    node::{
        files::{self, Tail},
        processes,
    },
};

/// Of the changed files and of the connections.
const MAX_NAMED: usize = 100;
/// Less than this share of a core is only timers and polling.
const BUSY_SHARE: f64 = 0.05;

/// Of one job. Its files and connections are read on the first alone.
const MAX_NODES: usize = 64;

/// One job at one moment.
#[derive(Default)]
pub struct Sample {
    processes: Vec<(ProcessKey, Process)>,
    output_bytes: u64,
    quiet_seconds: Option<u32>,
    sandbox: BTreeMap<String, String>,
    /// The owner's files in the site's scratch folders. Their other jobs write there too.
    scratch: BTreeMap<String, String>,
    scratch_problems: Vec<Problem>,
    problems: Vec<Problem>,
    /// A rank there may hang while the others spin.
    unread_node: Option<Problem>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sampled {
    pub job: Job,
    pub verdict: Verdict,
    pub grounds: Grounds,
    /// Since its output last grew.
    pub quiet_seconds: Option<u32>,
    pub processes: Vec<ProcessKey>,
    pub sandbox: Changed,
    pub scratch: Changed,
    /// Each peer, and the state of the connection.
    pub connections: Result<Vec<(String, String)>, Problem>,
    pub unread: Vec<Problem>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grounds {
    InStateD { node: String, pid: u32, name: String, waits_in: String, hanging_mounts: Vec<String> },
    CpuSeconds(f64),
    OutputGrows,
    FilesChanged(usize),
    WroteLately,
    Unread(Problem),
    NoProcess,
    NoSignOfWork,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub names: Vec<String>,
    pub of: usize,
}

impl Sampled {
    pub fn is_suspect(&self) -> bool {
        self.verdict < Verdict::CannotTell
    }
}

/// Returns the time between the samples too. Each job must be on a node.
pub async fn twice(cx: Context<'_>, jobs: &[Job]) -> (Vec<Sampled>, Duration) {
    let (files, checks) = (cx.scheduler.job_files(cx, jobs).await, &cx.settings.checks);
    let first = samples(cx, jobs, &files).await;
    let sampled = std::time::Instant::now();
    tokio::time::sleep(checks.sample_gap).await;
    let (second, sockets) = tokio::join!(samples(cx, jobs, &files), sockets(cx, jobs));
    // In a storm, the second sample may have waited minutes for its turn.
    let gap = sampled.elapsed();
    let compare = |((job, first), second): ((&Job, Sample), Sample)| {
        let (verdict, grounds) = judge(&first, &second, gap, checks.settle_for);
        Sampled {
            job: job.clone(),
            verdict,
            grounds,
            quiet_seconds: second.quiet_seconds,
            sandbox: changed(&first.sandbox, &second.sandbox),
            scratch: changed(&first.scratch, &second.scratch),
            connections: sockets[job.nodes[0].as_str()]
                .as_ref()
                .map(|text| peers(&second, &job.nodes[0], text))
                .map_err(Clone::clone),
            unread: [second.problems, second.scratch_problems].concat(),
            processes: second.processes.into_iter().map(|(key, _)| key).collect(),
        }
    };
    let mut sampled = Vec::from_iter(jobs.iter().zip(first).zip(second).map(compare));
    name_mounts(cx, &mut sampled).await;
    (sampled, gap)
}

async fn name_mounts(cx: Context<'_>, sampled: &mut [Sampled]) {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for one in sampled {
        if let Grounds::InStateD { node, hanging_mounts, .. } = &mut one.grounds {
            by_node.entry(node.clone()).or_default().push(hanging_mounts);
        }
    }
    let hanging = in_parallel(by_node.keys().map(|node| crate::node::file_systems::hanging(cx, node))).await;
    for (lists, mounts) in by_node.into_values().zip(hanging) {
        lists.into_iter().for_each(|list| list.clone_from(&mounts));
    }
}

fn by_node(jobs: &[Job]) -> BTreeMap<&str, Vec<Job>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        job.nodes.iter().take(MAX_NODES).for_each(|node| by_node.entry(node.as_str()).or_default().push(job.clone()));
    }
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
        for node in job.nodes.iter().take(MAX_NODES) {
            match &nodes[node.as_str()] {
                Ok((pids, snapshot)) => {
                    let tree = snapshot.trees(pids.iter().filter(|(id, _)| *id == job.id).map(|(_, pid)| *pid));
                    // Without the scheduler's own supervisor, whose work is not the job's.
                    let own = tree.into_iter().filter(|(depth, process)| *depth > 0 || process.uid != 0);
                    sample.processes.extend(own.map(|(_, process)| (snapshot.key(process), process.clone())));
                }
                Err(problem) => {
                    sample.problems.push(problem.clone());
                    sample.unread_node = Some(problem.clone()).filter(|_| job.nodes.len() > 1);
                }
            }
        }
        if job.nodes.len() > MAX_NODES {
            let what = format!("Only {MAX_NODES} of its {} nodes were sampled.", job.nodes.len());
            sample.unread_node = Some(Problem::new(what, "Ask the others for their processes in state D."));
        }
    }
    samples
}

async fn sample_files(cx: Context<'_>, job: &Job, files: &Result<JobFiles, Problem>) -> Sample {
    let mut sample = Sample::default();
    let files = files.clone().map_err(|problem| sample.problems.push(problem)).unwrap_or_default();
    // A job need not run as its owner.
    let account = files.sandbox.as_ref().map_or(&job.owner, |sandbox| &sandbox.account);
    let scratch = cx.settings.checks.scratch_folders.iter().map(|path| UserPath::on_node(&job.nodes[0], account, path));
    let folders: Vec<_> = files.sandbox.iter().cloned().chain(scratch).collect();
    let (tails, listings) = tokio::join!(
        in_parallel(files.outputs.iter().map(|(_, file)| files::tail(cx, file))),
        in_parallel(folders.iter().map(|folder| files::listing(cx, folder))),
    );
    for tail in tails {
        match tail {
            Ok(Tail::Read { size, quiet_seconds, .. }) => {
                sample.output_bytes = sample.output_bytes.saturating_add(size);
                sample.quiet_seconds = sample.quiet_seconds.into_iter().chain(quiet_seconds).min();
            }
            Ok(Tail::NotAFile(_) | Tail::Absent) => {}
            Err(problem) => sample.problems.push(problem),
        }
    }
    for (folder, listing) in folders.iter().zip(listings) {
        match listing {
            Ok(listing) if Some(folder) == files.sandbox.as_ref() => sample.sandbox = listing,
            Ok(listing) => sample
                .scratch
                .extend(listing.into_iter().map(|(name, facts)| (format!("{}/{name}", folder.path), facts))),
            Err(problem) if Some(folder) == files.sandbox.as_ref() => sample.problems.push(problem),
            Err(problem) => sample.scratch_problems.push(problem),
        }
    }
    sample
}

async fn sockets<'a>(cx: Context<'_>, jobs: &'a [Job]) -> BTreeMap<&'a str, Result<String, Problem>> {
    let reads = std::collections::BTreeSet::from_iter(jobs.iter().map(|job| job.nodes[0].as_str()))
        .into_iter()
        .map(|node| async move { (node, cx.read(Read::on_node(node, "ss -tanp")).await.text()) });
    in_parallel(reads).await.into_iter().collect()
}

fn moved<'a>(before: &BTreeMap<String, String>, after: &'a BTreeMap<String, String>) -> Vec<&'a str> {
    after.iter().filter(|(name, facts)| before.get(*name) != Some(facts)).map(|(name, _)| name.as_str()).collect()
}

/// `patience` is how long a job may be silent and still count as working.
fn judge(first: &Sample, second: &Sample, gap: Duration, patience: Duration) -> (Verdict, Grounds) {
    let before = std::collections::HashMap::<_, _>::from_iter(first.processes.iter().map(|(key, old)| (key, old)));
    let pairs = second.processes.iter().filter_map(|(key, now)| Some((key, *before.get(key)?, now)));
    let is_stuck = |(_, old, now): &(_, &Process, &Process)| {
        old.state == 'D' && now.state == 'D' && old.cpu_seconds == now.cpu_seconds
    };
    if let Some((key, _, process)) = pairs.clone().find(is_stuck) {
        let (Process { pid, name, waits_in, .. }, node) = (process.clone(), key.node.clone());
        return (Verdict::Blocked, Grounds::InStateD { node, pid, name, waits_in, hanging_mounts: Vec::new() });
    }
    if let Some(problem) = second.unread_node.as_ref().or(first.unread_node.as_ref()) {
        return (Verdict::CannotTell, Grounds::Unread(problem.clone()));
    }
    let cpu: f64 = pairs.map(|(_, old, now)| now.cpu_seconds - old.cpu_seconds).sum();
    let moved = moved(&first.sandbox, &second.sandbox).len();
    // With a failed read, a difference between the samples proves nothing.
    let problem = second.problems.first().or(first.problems.first());
    match problem {
        _ if cpu >= gap.as_secs_f64() * BUSY_SHARE => (Verdict::Working, Grounds::CpuSeconds(cpu)),
        None if second.output_bytes != first.output_bytes => (Verdict::Working, Grounds::OutputGrows),
        None if moved > 0 => (Verdict::Working, Grounds::FilesChanged(moved)),
        _ if second.quiet_seconds.is_some_and(|quiet| Duration::from_secs(quiet.into()) < patience) => {
            (Verdict::Working, Grounds::WroteLately)
        }
        Some(problem) => (Verdict::CannotTell, Grounds::Unread(problem.clone())),
        None if second.processes.is_empty() => (Verdict::CannotTell, Grounds::NoProcess),
        None => (Verdict::Stalled, Grounds::NoSignOfWork),
    }
}

fn changed(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Changed {
    Changed { names: moved(before, after).into_iter().take(MAX_NAMED).map(Into::into).collect(), of: after.len() }
}

fn peers(sample: &Sample, node: &str, sockets: &str) -> Vec<(String, String)> {
    let is_its = |line: &&str| {
        sample.processes.iter().any(|(key, _)| key.node == node && line.contains(&format!("pid={},", key.pid)))
    };
    let rows = sockets.lines().filter(is_its).map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.filter_map(|row| Some(((*row.get(4)?).into(), row[0].into()))).take(MAX_NAMED).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(state: char, cpu_seconds: f64, output_bytes: u64) -> Sample {
        let process = Process { state, cpu_seconds, ..Process::default() };
        let processes = vec![(crate::cluster::Snapshot::default().key(&process), process)];
        Sample { processes, output_bytes, quiet_seconds: Some(30 * 3600), ..Sample::default() }
    }

    #[test]
    fn each_verdict_needs_its_grounds() {
        let unread = || Sample { problems: vec![Problem::new("hung", "")], ..sample('S', 1.0, 0) };
        for (first, second, verdict) in [
            (sample('D', 1.0, 9), sample('D', 1.0, 9), Verdict::Blocked),
            (sample('D', 1.0, 9), sample('D', 5.0, 9), Verdict::Working),
            (sample('S', 1.0, 9), sample('D', 1.0, 9), Verdict::Stalled),
            (sample('S', 1.0, 9), sample('S', 1.0, 10), Verdict::Working),
            (sample('S', 1.0, 9), Sample { quiet_seconds: Some(60), ..sample('S', 1.0, 9) }, Verdict::Working),
            (sample('S', 1.0, 9), unread(), Verdict::CannotTell),
            (Sample::default(), Sample::default(), Verdict::CannotTell),
        ] {
            assert_eq!(judge(&first, &second, Duration::from_secs(10), Duration::from_mins(5)).0, verdict);
        }
    }
}
