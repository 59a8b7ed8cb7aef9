//! A job's time limit.

use async_trait::async_trait;
use chrono::{TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{tasks, the_job};
use crate::cluster::{Context, Effect, Job, Plan, Problem, ReadBack, Target, TypedChange, arguments::Jobs, words};

pub struct SetTimeLimit;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One job.
    jobs: Jobs,
    /// The whole new limit, in seconds.
    limit: u32,
}

impl Input {
    /// In whole minutes, as Slurm keeps it.
    fn limit(&self) -> TimeDelta {
        TimeDelta::minutes(self.limit.div_ceil(60).into())
    }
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
impl TypedChange for SetTimeLimit {
    type Input = Input;

    fn name(&self) -> &'static str {
        "scheduler.set_time_limit"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let ((id, job), wanted) = (the_job(cx, &input.jobs).await?, input.limit());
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
        let note = format!(
            "The limit of {}'s job goes from {} to {}.{}",
            job.owner,
            shown(present),
            words::clock(wanted),
            end.unwrap_or_default()
        );
        let commands = tasks(cx)?.set_time_limit(&job, wanted);
        plan.targets.push(Target { warnings: vec![note], ..Target::new(&id, format!("Job {id}"), commands) });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (id, job) = the_job(cx, &input.jobs).await?;
        let (reached, seen) = match job {
            None => (false, format!("Job {id} has left the queue")),
            Some(job) => {
                let present = tasks(cx)?.time_limit(cx, &job).await?;
                (present == Some(input.limit()), format!("The limit of job {id} is {}", shown(present)))
            }
        };
        Ok(vec![ReadBack::new(id.to_string(), reached, seen)])
    }
}
