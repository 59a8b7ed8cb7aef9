//! Where a job lives on its worker. The slot ties a job to its starter: `condor_who` confuses
//! jobs of two schedds, and the ads in a sandbox are in a folder that the job's owner controls.

use std::collections::BTreeMap;

use super::{
    LIBRARY,
    queue::{self, Queued},
};
use crate::{
    cluster::{Context, Job, JobFiles, Place, Problem, Process, Read, Snapshot, in_parallel, shell},
    node::processes,
};

/// A starter's real uid is root's, so neither a renamed process nor a pilot's own starter passes for one.
fn starter_of<'a>(node: &'a Snapshot, slot: &str) -> Option<&'a Process> {
    let slot = slot.split_once('@').map_or("slot1", |(slot, _)| slot);
    let serves = |process: &&Process| {
        let named = process.command.split(' ').skip_while(|word| *word != "-a").nth(1);
        process.uid == 0 && process.name == "condor_starter" && named.unwrap_or("slot1") == slot
    };
    node.processes.iter().filter(|_| node.no_commands.is_none()).find(serves)
}

/// One for each slot that the job has on this node.
fn starters<'a>(node: &'a Snapshot, job: &'a Job) -> impl Iterator<Item = &'a Process> {
    queue::slots_of(job).filter(|slot| queue::machine(slot) == node.node).filter_map(|slot| starter_of(node, slot))
}

pub fn pids(node: &Snapshot, job: &Job) -> Vec<u32> {
    starters(node, job).flat_map(|starter| with_detached(node, starter)).collect()
}

/// The starter, and where jobs have cgroups, the processes that have detached from it.
fn with_detached(node: &Snapshot, starter: &Process) -> Vec<u32> {
    let own = node
        .processes
        .iter()
        .find(|child| child.parent == starter.pid && child.uid != 0 && child.cgroups != starter.cgroups);
    let detached = node
        .processes
        .iter()
        .filter(|process| own.is_some_and(|own| (&own.cgroups, own.uid) == (&process.cgroups, process.uid)));
    detached.chain([starter]).map(|process| process.pid).collect()
}

struct Sandbox {
    folder: String,
    /// Holds "out" and "err" for the streams that are collected in it.
    collects: String,
}

pub async fn files(cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
    let nodes = std::collections::BTreeSet::from_iter(jobs.iter().flat_map(|job| &job.nodes));
    let reads = nodes.into_iter().map(|node| async move { (node, sandboxes(cx, node, jobs).await) });
    let (queued, sandboxes) = tokio::join!(queue::by_ids(cx, &ids, true), in_parallel(reads));
    let sandboxes = BTreeMap::from_iter(sandboxes);
    let files = |job: &Job| {
        let gone = || {
            Problem::new(
                format!("Job {} has no starter on its worker.", job.id),
                "It may be starting or ending. Check again.",
            )
        };
        let queued =
            queued.as_ref().map_err(Clone::clone)?.iter().find(|queued| queued.job.id == job.id).ok_or_else(gone)?;
        let Some(node) = job.nodes.first() else { return Ok(files_of(queued, None)) };
        let sandbox = sandboxes[node].as_ref().map_err(Clone::clone)?.get(job.id.as_str()).ok_or_else(gone)?;
        Ok(files_of(queued, Some((node, sandbox))))
    };
    jobs.iter().map(files).collect()
}

async fn sandboxes(cx: Context<'_>, node: &String, jobs: &[Job]) -> Result<BTreeMap<String, Sandbox>, Problem> {
    let snapshot = processes::snapshot(cx, node).await?;
    let here = jobs.iter().filter(|job| job.nodes.contains(node));
    let starters: BTreeMap<_, _> =
        here.filter_map(|job| Some((starters(&snapshot, job).next()?.pid.to_string(), job))).collect();
    let text = cx.read(Read::on_node(node, shell::line("sandboxes", starters.keys())).using(LIBRARY)).await.text()?;
    let sandbox = |line: &str| {
        let [pid, collects, folder] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return None };
        Some((starters.get(pid)?.id.to_string(), Sandbox { folder: folder.into(), collects: collects.into() }))
    };
    Ok(text.lines().filter_map(sandbox).collect())
}

/// With file transfer, the file that the ad names does not exist until the job ends.
fn files_of(Queued { job, ad }: &Queued, running: Option<(&String, &Sandbox)>) -> JobFiles {
    let mut files = JobFiles { sandbox: running.map(|(_, sandbox)| sandbox.folder.clone()), ..JobFiles::default() };
    for (label, attribute, streamed, mark) in
        [("stdout", "Out", "StreamOut", "out"), ("stderr", "Err", "StreamErr", "err")]
    {
        let Some(named) = ad.text(attribute).filter(|path| path != "/dev/null") else { continue };
        let path =
            if named.starts_with('/') { named } else { format!("{}/{named}", ad.text("Iwd").unwrap_or_default()) };
        let (place, path) = match running {
            Some((node, sandbox)) if sandbox.collects.contains(mark) => {
                (Place::Node(node.clone()), format!("{}/_condor_{label}", sandbox.folder))
            }
            Some((node, _)) if !ad.is(streamed) => (Place::Node(node.clone()), path),
            _ => (submit_host(job), path),
        };
        // One file for both streams is collected once.
        if label == "stdout" || ad.text("Err") != ad.text("Out") {
            files.outputs.push((label, place, path));
        }
    }
    files
}

/// Another schedd's host is contacted only if it is the head, or a node of the pool.
pub fn submit_host(job: &Job) -> Place {
    queue::split(&job.id)
        .1
        .and_then(|schedd| schedd.rsplit('@').next())
        .map_or(Place::Head, |host| Place::Node(host.into()))
}
