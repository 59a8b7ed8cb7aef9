//! A job's sandbox and output files.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    LIBRARY,
    queue::{self, Queued},
    starters::Starters,
};
use crate::{
    cluster::{Context, Job, JobFiles, Problem, Reach, Read, UserPath, in_parallel, shell},
    node::processes,
};

struct Sandbox {
    starter: u32,
    /// With the account that the job runs as, which may be `nobody` or a slot's.
    folder: UserPath,
    /// Holds "out" and "err" for the streams that are collected in it.
    collects: String,
}

impl Sandbox {
    fn file(&self, name: &str) -> UserPath {
        let reach = Reach::FromFolderOf { pid: self.starter, name: name.into() };
        UserPath { path: format!("{}/{name}", self.folder.path), reach, ..self.folder.clone() }
    }
}

pub async fn files(cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.clone()).collect();
    let nodes = BTreeSet::from_iter(jobs.iter().filter_map(|job| job.nodes.first()));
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
        Ok(files_of(queued, Some(sandbox)))
    };
    jobs.iter().map(files).collect()
}

async fn sandboxes(cx: Context<'_>, node: &str, jobs: &[Job]) -> Result<BTreeMap<String, Sandbox>, Problem> {
    let snapshot = processes::snapshot(cx, node).await?;
    let starters = Starters::on(cx, &snapshot).await?;
    let jobs: BTreeMap<_, _> = jobs.iter().filter_map(|job| Some((starters.of(job).first()?.pid, job))).collect();
    let command = shell::line("sandboxes", jobs.keys().map(u32::to_string));
    let text = cx.read(Read::on_node(node, command).using(LIBRARY)).await.text()?;
    let sandbox = |line: &str| {
        let [pid, collects, owner, path] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else { return None };
        let (&starter, job) = jobs.get_key_value(&pid.parse().ok()?)?;
        // By name where possible, because that brings the owner's other groups.
        let runs_as_owner = snapshot
            .processes
            .iter()
            .any(|process| process.user == job.owner && owner.split(':').next() == Some(&process.uid.to_string()));
        let account = if runs_as_owner || (owner.is_empty() && !job.foreign) { &job.owner } else { owner };
        let reach = Reach::FromFolderOf { pid: starter, name: ".".into() };
        let folder = UserPath { reach, ..UserPath::on_node(node, account, path) };
        Some((job.id.to_string(), Sandbox { starter, folder, collects: collects.into() }))
    };
    Ok(text.lines().filter_map(sandbox).collect())
}

/// With file transfer, the file that the ad names does not exist until the job ends.
fn files_of(Queued { job, ad, submit_host }: &Queued, sandbox: Option<&Sandbox>) -> JobFiles {
    let mut files = JobFiles { sandbox: sandbox.map(|sandbox| sandbox.folder.clone()), ..JobFiles::default() };
    for (label, attribute, streamed, mark) in
        [("stdout", "Out", "StreamOut", "out"), ("stderr", "Err", "StreamErr", "err")]
    {
        let named = ad.text(attribute).filter(|path| path != "/dev/null").map(|named| match named.starts_with('/') {
            true => named,
            false => format!("{}/{named}", ad.text("Iwd").unwrap_or_default()),
        });
        let file = match (sandbox, named) {
            (Some(sandbox), _) if sandbox.collects.contains(mark) => sandbox.file(&format!("_condor_{label}")),
            (_, None) => continue,
            // One file for both streams is collected once.
            _ if label == "stderr" && ad.text("Err") == ad.text("Out") => continue,
            (Some(sandbox), Some(path)) if !ad.is(streamed) => {
                UserPath { path, reach: Reach::ByName, ..sandbox.folder.clone() }
            }
            (_, Some(path)) => UserPath::new(submit_host.clone(), &job.owner, path),
        };
        files.outputs.push((label, file));
    }
    files
}
