//! Refuses a form that names what the cluster does not have, before anything is opened. It only reads, stores nothing
//! and grants nothing: the gate plans afresh. So whenever it cannot tell, the form goes through.

use std::{collections::HashSet, time::Duration};

use serde_json::json;

use super::Service;
use crate::{
    cluster::{Args, Change, Context, IncidentId, JobFilter, JobId, Problem, words},
    engine::{TypedParams, incidents::Opening, read_params},
    error::{Error, Result},
    evidence::Recorder,
    fleet::Cluster,
    incident::Incident,
    inventory::LastSweep,
    runbook::{self, Action, OnFail, ParamKind, Runbook, expression},
};

/// For a turn among the look-ups and all reads together. Someone is waiting, perhaps to drain a node.
fn patience(cluster: &Cluster) -> Duration {
    (cluster.settings.read_timeout / 3).clamp(Duration::from_secs(10), Duration::from_secs(30))
}

enum Check {
    /// The change needs them in the queue.
    Queued(Vec<JobId>),
    /// They may have left it. With what to do if the scheduler has forgotten them.
    Known(Vec<JobId>, &'static str),
    Plans(&'static dyn Change, Args),
}

impl Service {
    /// A scheduler soon forgets a job, so `jobs_have_left` is taken at its word.
    pub async fn check_opening(&self, typed: &Opening, jobs_have_left: bool) -> Result<()> {
        let (cluster, jobs) = (self.fleet.get(&typed.cluster)?, ids(runbook::job_ids(&typed.jobs)?));
        let next = "Check the id. If it is right, tick “The jobs have left the queue”.";
        let checks = (!jobs.is_empty() && !jobs_have_left).then_some(Check::Known(jobs, next));
        self.check(cluster, None, Vec::from_iter(checks)).await
    }

    pub async fn check_task(&self, cluster: &str, runbook: &str, typed: &TypedParams) -> Result<()> {
        self.check_start(self.fleet.get(cluster)?, None, runbook, typed).await
    }

    pub async fn check_run(&self, incident: IncidentId, runbook: &str, typed: &TypedParams) -> Result<()> {
        let incident = Incident::get(&mut *self.db().await?, incident).await?;
        self.check_start(self.fleet.get(&incident.cluster)?, Some(&incident), runbook, typed).await
    }

    async fn check_start(
        &self,
        cluster: &Cluster,
        within: Option<&Incident>,
        id: &str,
        typed: &TypedParams,
    ) -> Result<()> {
        let book = self.catalogue.book(cluster.scheduler.name(), id)?;
        let runbook = book.runbook();
        let mut all = within.map(|incident| incident.default_params(runbook)).unwrap_or_default();
        all.extend(typed.clone());
        let params = read_params(&mut *self.db().await?, cluster, runbook, &all).await?;
        // The incident's own jobs were not typed, and some may have ended since.
        let mut jobs = runbook.values(&params, [ParamKind::Job, ParamKind::Jobs]);
        jobs.retain(|job| within.is_none_or(|incident| !incident.jobs.contains(job)));
        let change = first_change(cluster, runbook, &params);
        let mut checks = Vec::new();
        match &change {
            _ if jobs.is_empty() => {}
            Some((_, args)) if args.list("jobs").is_ok_and(|taken| jobs.iter().all(|job| taken.contains(job))) => {
                checks.push(Check::Queued(ids(jobs)));
            }
            // A site's script may know of jobs that the scheduler has forgotten.
            _ if runbook.steps.iter().any(|step| step.script.is_some()) => {}
            _ => checks.push(Check::Known(ids(jobs), "Check the id. If it is right, open an incident about the job.")),
        }
        checks.extend(change.map(|(change, args)| Check::Plans(change, args)));
        self.check(cluster, within, checks).await
    }

    async fn check(&self, cluster: &Cluster, within: Option<&Incident>, checks: Vec<Check>) -> Result<()> {
        if checks.is_empty() || LastSweep::of(&mut *self.db().await?, &cluster.name).await?.problem.is_some() {
            return Ok(());
        }
        let asking = async {
            let _turn = cluster.look_ups.acquire().await;
            for check in &checks {
                let recorder = Recorder::new(&self.pool, cluster, within.map(|incident| incident.id));
                let found = check.refusal(recorder.context()).await;
                // An earlier command may have failed as expected, as when a name must be free.
                let reads = recorder.finish()?;
                let answered = reads.iter().all(|read| read.trouble.is_none())
                    && reads.last().is_none_or(|read| read.exit_status == Some(0));
                match found {
                    Ok(None) => {}
                    Err(problem) if problem.unread || !answered => break,
                    Ok(Some(problem)) | Err(problem) => return Err(Error::invalid(problem.to_string())),
                }
            }
            Ok(())
        };
        tokio::time::timeout(patience(cluster), asking).await.unwrap_or(Ok(()))
    }
}

impl Check {
    /// `Err` may be a refusal as well as a failure to read.
    async fn refusal(&self, cx: Context<'_>) -> std::result::Result<Option<Problem>, Problem> {
        let (jobs, more, next) = match self {
            Self::Queued(jobs) => (not_queued(cx, jobs).await?, "", "Check the id. It may have ended."),
            Self::Known(jobs, next) => {
                (not_ended(cx, not_queued(cx, jobs).await?).await?, ", and no record of its end was found", *next)
            }
            Self::Plans(change, args) => {
                let plan = change.plan(cx, args).await?;
                return plan
                    .refusal
                    .filter(|_| plan.targets.is_empty() && plan.already_out.is_empty())
                    .map_or(Ok(None), Err);
            }
        };
        let names = words::shorten(&Vec::from_iter(jobs.iter().map(JobId::as_str)).join(" or "), 200);
        let what = format!("{}'s queue has no job {names}{more}.", cx.scheduler.title());
        Ok((!jobs.is_empty()).then(|| Problem::new(what, next)))
    }
}

async fn not_ended(cx: Context<'_>, mut jobs: Vec<JobId>) -> std::result::Result<Vec<JobId>, Problem> {
    if !jobs.is_empty() {
        let ends = cx.scheduler.job_ends(cx, &jobs).await?;
        jobs.retain(|job| !ends.iter().any(|end| end.id == *job));
    }
    // Logs and accounting reach further back, but take several commands for each job. One typo is enough to tell.
    let Ok(why_ended) = runbook::probe(cx.scheduler, "job.why_ended") else { return Ok(jobs) };
    for job in jobs {
        if why_ended.run(cx, &Args::default().with("jobs", [&job])).await?.data["ended"] == json!([]) {
            return Ok(vec![job]);
        }
    }
    Ok(Vec::new())
}

fn ids(jobs: Vec<String>) -> Vec<JobId> {
    jobs.iter().filter_map(|job| job.parse().ok()).collect()
}

async fn not_queued(cx: Context<'_>, ids: &[JobId]) -> std::result::Result<Vec<JobId>, Problem> {
    let queued: HashSet<_> =
        cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?.iter().flat_map(|job| job.id.names()).collect();
    Ok(ids.iter().filter(|id| !queued.contains(id)).cloned().collect())
}

/// The change at which the run would stop if its plan were refused, where the form alone decides its arguments.
fn first_change(cluster: &Cluster, runbook: &Runbook, params: &Args) -> Option<(&'static dyn Change, Args)> {
    let is_aside = |step: &runbook::Step| step.probe.is_some() || step.act.as_deref() == Some("scheduler.hold_tasks");
    let (position, step) = runbook.steps.iter().enumerate().find(|(_, step)| !is_aside(step))?;
    let Action::Act(name) = step.action() else { return None };
    // Whether a hold ends has no bearing on a refusal.
    let mut step = step.clone();
    step.with.retain(|name, _| name != "ends_hold");
    if step.when.is_some() || step.on_fail != OnFail::Pause || (position > 0 && !step.with.is_empty()) {
        return None;
    }
    let change = runbook::change(cluster.scheduler, name).ok()?;
    let scope = expression::Scope::from_iter([("params".into(), json!(params))]);
    Some((change, expression::arguments(&step, change.params().iter().copied(), &scope).ok()?))
}
