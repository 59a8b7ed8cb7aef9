//! Why a job waits, why it ended, and its time limit.

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};

use super::tasks;
use crate::{
    cluster::{
        Args, Change, Context, Effect, Job, JobFilter, JobId, Outcome, Plan, Probe, Problem, ReadBack, Target,
        hostlist, words,
    },
    scheduler::common::job_table,
};

/// The job that the arguments name, if it has not ended.
async fn the_job(cx: Context<'_>, args: &Args) -> Result<(JobId, Option<Job>), Problem> {
    let Ok([id]) = <[_; 1]>::try_from(args.jobs()?) else {
        return Err(Problem::new("This task takes one job.", "Start it again for each."));
    };
    let job = cx.scheduler.jobs(cx, JobFilter::Ids(std::slice::from_ref(&id))).await?.pop();
    Ok((id, job))
}

pub struct WhyWaiting;

#[async_trait]
impl Probe for WhyWaiting {
    fn name(&self) -> &'static str {
        "job.why_waiting"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        match the_job(cx, args).await? {
            (id, None) => Ok(Outcome::none(format!("Job {id} is not in the queue. It may have ended."))),
            (id, Some(job)) if job.state.has_processes() => {
                let summary = format!("Job {id} has started, on {}.", hostlist::fold(&job.nodes));
                Ok(Outcome::none(summary).show(job_table(cx.view(), &[job])))
            }
            (_, Some(job)) => tasks(cx)?.why_waiting(cx, &job).await,
        }
    }
}

pub struct WhyEnded;

#[async_trait]
impl Probe for WhyEnded {
    fn name(&self) -> &'static str {
        "job.why_ended"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (id, job) = the_job(cx, args).await?;
        // Its logs are shown all the same: an earlier start may have failed.
        let mut outcome = tasks(cx)?.why_ended(cx, &id).await?;
        if let Some(job) = job {
            outcome.summary = format!("Job {id} has not ended: it is {}.", job.flags);
        }
        Ok(outcome)
    }
}

pub struct SetTimeLimit;

/// In whole minutes, as Slurm keeps it.
fn limit(args: &Args) -> Result<TimeDelta, Problem> {
    Ok(TimeDelta::minutes(args.number("limit")?.div_ceil(60).into()))
}

fn shown(limit: Option<TimeDelta>) -> String {
    limit.map_or("unlimited".into(), words::clock)
}

/// A lower limit would end a running job with no evidence stored, and no loss shown.
fn refusal(job: &Job, present: Option<TimeDelta>, wanted: TimeDelta) -> Option<Problem> {
    let (used, id) = (Utc::now() - job.started?, &job.id);
    // `used` includes any time that it was suspended, so it must not stand in the way of an extension.
    let what = if present.is_some_and(|present| wanted > present) {
        return None;
    } else if wanted <= used {
        format!(
            "Job {id} has already run for {}, so a limit of {} would kill it.",
            words::span(used),
            words::span(wanted)
        )
    } else if present.is_none_or(|present| wanted < present) {
        format!("Job {id} is running, and {} is less than its limit, {}.", words::clock(wanted), shown(present))
    } else {
        return None;
    };
    Some(Problem::new(
        what,
        "Give the whole new limit, not the time to add. To end the job, use “Cancel or requeue jobs”.",
    ))
}

#[async_trait]
impl Change for SetTimeLimit {
    fn name(&self) -> &'static str {
        "scheduler.set_time_limit"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs", "limit"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let ((id, job), wanted) = (the_job(cx, args).await?, limit(args)?);
        let job =
            job.ok_or(Problem::new(format!("Job {id} is not in the queue."), "Check its id. It may have ended."))?;
        let present = tasks(cx)?.time_limit(cx, &job).await?;
        let mut plan = Plan { title: format!("Give job {id} a limit of {}", words::clock(wanted)), ..Plan::default() };
        if present == Some(wanted) {
            plan.left_out.push(format!("Job {id} already has this limit."));
            return Ok(plan);
        }
        refusal(&job, present, wanted).map_or(Ok(()), Err)?;
        let end =
            job.started.map(|started| format!(" It may then run until {}.", cx.settings.time(Some(started + wanted))));
        let note = format!("The limit of {}'s job is now {}.{}", job.owner, shown(present), end.unwrap_or_default());
        let commands = tasks(cx)?.set_time_limit(&job, wanted);
        plan.targets.push(Target { warnings: vec![note], ..Target::new(&id, format!("Job {id}"), commands) });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (id, job) = the_job(cx, args).await?;
        let (reached, seen) = match job {
            None => (false, format!("Job {id} has left the queue")),
            Some(job) => {
                let present = tasks(cx)?.time_limit(cx, &job).await?;
                (present == Some(limit(args)?), format!("The limit of job {id} is {}", shown(present)))
            }
        };
        Ok(vec![ReadBack { key: id.to_string(), reached, seen, setback: None }])
    }
}
