//! Why jobs are held, idle or slow. One job of each owner is checked, and stands for that owner's others.

mod advice;
mod checks;
mod explanation;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use checks::{Files, Role, Sources};
use explanation::{Example, Explanation, Results, Returned};
use serde_json::json;

use super::{
    analysis::Analysis,
    queue::{self, Queued},
    sandbox, slots,
};
use crate::{
    cluster::{
        Context, Job, JobState, Notes, Problem, Read, Shown, TypedProbe, View, arguments::OnJobs, in_parallel, shell,
        words,
    },
    node::files,
};

const MAX_INPUTS: usize = 50;

pub struct Explain;

#[async_trait]
impl TypedProbe for Explain {
    type Input = OnJobs;
    type Output = Explanation;
    type Results = Results;

    fn name(&self) -> &'static str {
        "htcondor.explain"
    }

    async fn read(&self, cx: Context<'_>, input: OnJobs, notes: &mut Notes) -> Result<Explanation, Problem> {
        let queued = queue::by_ids(cx, &input.jobs, false).await?;
        let jobs: Vec<_> = queued.into_iter().map(|queued| queued.job).collect();
        notes.saw(&jobs);
        let silent = silent_workers(cx, &jobs).await;
        let rank = |job: &&Job| (job.state != JobState::Held, !job.nodes.iter().any(|node| silent.contains(node)));
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        jobs.iter().for_each(|job| by_owner.entry(&job.owner).or_default().push(job));
        let mut chosen: Vec<_> = by_owner.into_values().filter_map(|own| own.into_iter().min_by_key(rank)).collect();
        chosen.sort_by_key(rank);
        let examples = in_parallel(chosen.into_iter().map(|job| examine(cx, job, &silent))).await;
        Ok(Explanation { examples: examples.into_iter().collect::<Result<_, _>>()?, jobs })
    }

    fn found(&self, facts: &Explanation) -> bool {
        !facts.is_well()
    }

    fn results(&self, facts: &Explanation, view: View<'_>) -> Results {
        facts.results(view)
    }

    fn render(&self, facts: &Explanation, view: View<'_>) -> Shown {
        facts.render(view)
    }
}

async fn silent_workers(cx: Context<'_>, jobs: &[Job]) -> BTreeSet<String> {
    let workers = BTreeSet::from_iter(jobs.iter().filter(|job| job.is_on_a_node()).flat_map(|job| &job.nodes));
    if workers.is_empty() {
        return BTreeSet::new();
    }
    let logins = in_parallel(workers.iter().map(|worker| cx.read(Read::on_node(worker, "true"))));
    let (logins, slots) = tokio::join!(logins, slots::read(cx, None));
    let reporting = slots.map(|slots| {
        BTreeSet::from_iter(slots.iter().filter(|slot| !slot.is("Absent")).filter_map(|slot| slot.text("Machine")))
    });
    let is_dropped = |worker: &String| reporting.as_ref().is_ok_and(|reporting| !reporting.contains(worker));
    let silent = workers.into_iter().zip(logins).filter(|(worker, login)| login.ended().is_err() || is_dropped(worker));
    silent.map(|(worker, _)| worker.clone()).collect()
}

async fn examine(cx: Context<'_>, job: &Job, silent: &BTreeSet<String>) -> Result<Example, Problem> {
    let gone = Problem::new(format!("Job {} left the queue while it was being read.", job.id), "Try again.");
    let queued = queue::by_ids(cx, std::slice::from_ref(&job.id), true).await?.pop().ok_or(gone)?;
    let owned = format!("Owner == {}", json!(job.owner));
    let (owners_jobs, files, analysis, output) = tokio::join!(
        queue::all(cx, Some(&owned)),
        look_at_files(cx, &queued),
        analyse(cx, &queued),
        returned_output(cx, &queued)
    );
    let owners_jobs = owners_jobs
        .and_then(queue::Queues::whole)
        .map(|jobs| jobs.into_iter().map(|queued| queued.job.state).collect());
    let silent_workers = queued.job.nodes.iter().filter(|node| silent.contains(*node)).cloned().collect();
    let facts = Sources { queued: &queued, owners_jobs, files, analysis, silent_workers, site: &cx.settings.checks };
    Ok(Example {
        checks: checks::run(&facts),
        arguments: queued.ad.text("Arguments").or(queued.ad.text("Args")).map(|text| words::shorten(&text, 500)),
        output,
        job: queued.job,
    })
}

async fn look_at_files(cx: Context<'_>, Queued { job, ad, submit_host }: &Queued) -> Result<Files, Problem> {
    let inputs = ad.text("TransferInput").unwrap_or_default();
    let inputs = inputs.split(',').map(str::trim).filter(|path| !path.is_empty() && !path.contains("://"));
    let mut paths: Vec<(Role, String)> = inputs.take(MAX_INPUTS).map(|path| (Role::Input, path.into())).collect();
    paths.extend(ad.text("In").map(|path| (Role::Input, path)));
    paths.extend(ad.text("Cmd").filter(|_| !ad.is_not("TransferExecutable")).map(|path| (Role::Program, path)));
    for path in ["Out", "Err"].into_iter().filter_map(|attribute| ad.text(attribute)).filter(|path| path != "/dev/null")
    {
        paths.push((Role::Output, path.rsplit_once('/').map_or(".".into(), |(folder, _)| format!("{folder}/"))));
    }
    let folder = ad.text("Iwd").unwrap_or_default();
    let command =
        shell::line("check_files", [&job.owner, &folder].into_iter().chain(paths.iter().map(|(_, path)| path)));
    let text = cx
        .read(Read::at(submit_host.clone(), command).using(files::LIBRARY).using(include_str!("files.sh")))
        .await
        .text()?;
    let mut lines = text.lines();
    let file_system = Some(lines.next().unwrap_or_default()).filter(|kind| *kind != "missing").map(str::to_owned);
    let states: Result<Vec<_>, _> = lines.map(str::parse).collect();
    let states = states.map_err(|_| Problem::unreadable("check_files", "it names an unknown state"))?;
    let paths = paths.into_iter().zip(states).map(|((role, path), state)| (role, path, state)).collect();
    Ok(Files { folder, file_system, paths })
}

async fn analyse(cx: Context<'_>, queued: &Queued) -> Option<Result<Analysis, Problem>> {
    if queued.job.state == JobState::Waiting { Some(Analysis::of(cx, queued).await) } else { None }
}

/// A job that is held for a missing file has still sent back what it printed.
async fn returned_output(cx: Context<'_>, Queued { job, .. }: &Queued) -> Vec<Returned> {
    let mut returned = Vec::new();
    if job.state == JobState::Held {
        for (label, file) in
            sandbox::files(cx, std::slice::from_ref(job)).await.into_iter().flatten().flat_map(|files| files.outputs)
        {
            let tail = files::tail(cx, &file).await;
            returned.push(Returned { stream: label.into(), path: file.path, tail });
        }
    }
    returned
}
