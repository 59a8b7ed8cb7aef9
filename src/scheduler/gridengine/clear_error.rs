//! Clearing a queue instance's error.

use std::collections::HashMap;

use async_trait::async_trait;

use super::{
    qstat::{Queue, Status},
    queues::{explanation, failed_job, on},
};
use crate::cluster::{
    Commands, Context, Effect, Plan, Problem, ReadBack, Service, Target, TypedChange, arguments::OnNodes, hostlist,
    shell,
};

pub struct ClearError;

#[async_trait]
impl TypedChange for ClearError {
    type Input = OnNodes;

    fn name(&self) -> &'static str {
        "gridengine.clear_error"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: OnNodes) -> Result<Plan, Problem> {
        let (status, mut plan) = (Status::read(cx, false).await?, Plan::default());
        for queue in on(&status, &input.nodes)?.into_iter().filter(|queue| queue.state.contains('E')) {
            let commands =
                Commands::on_head(shell::line("has_state", [&queue.name, "E"]), shell::line("qmod -cq", [&queue.name]));
            plan.targets.push(Target {
                nodes: vec![queue.host().into()],
                service: Service::PutsBack,
                before: failed_job(queue).map(|number| number.to_string()),
                ..Target::new(&queue.name, &queue.name, commands)
            });
        }
        plan.title = format!("Clear the error on {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: OnNodes, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let status = Status::read(cx, false).await?;
        let failed: HashMap<_, _> = plan.targets.iter().map(|target| (&target.key, target.before.as_deref())).collect();
        Ok(status.queues().iter().filter_map(|queue| Some(judge(queue, *failed.get(&queue.name)?))).collect())
    }

    /// The error comes back with the next job if its cause is still there.
    fn must_hold(&self) -> bool {
        true
    }
}

/// Only the job that failed there shows that the queue is mended. Any other, or another task of
/// the same array, may be older than the error.
fn judge(queue: &Queue, failed: Option<&str>) -> ReadBack {
    let (reached, name) = (!queue.state.contains('E'), &queue.name);
    let runs =
        |number: &&str| queue.job_list.iter().any(|job| job.tasks.is_none() && job.number.to_string() == *number);
    let seen = match (reached, failed.filter(runs)) {
        (false, _) => format!("{name} is in error: {}", explanation(queue)),
        (true, Some(number)) => format!("{name} is clear, and now runs job {number}, which had failed there"),
        (true, None) => format!("{name} is clear, but nothing shows yet that a job can start there"),
    };
    ReadBack::new(name.clone(), reached, seen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage::fixture;

    #[test]
    fn only_the_job_that_failed_vouches_for_a_cleared_queue() {
        let in_error = Status::parse(&fixture("gridengine/queue-error.xml")).unwrap();
        assert!(in_error.queues().iter().any(|queue| failed_job(queue).is_some()));
        // It runs job 6, and two tasks of job 7.
        let busy = Status::parse(&fixture("gridengine/load-alarm.xml")).unwrap();
        let vouched = |failed| judge(&busy.queues()[0], failed).seen.contains("now runs job");
        assert_eq!([Some("6"), Some("7"), Some("8"), None].map(vouched), [true, false, false, false]);
    }
}
