use std::collections::HashMap;

use async_trait::async_trait;

use super::job_evidence;
use crate::cluster::{
    Args, Change, Context, Effect, Ending, Job, JobFilter, JobId, JobState, Loss, Plan, Problem, ReadBack, Target,
    hostlist, words,
};

/// With `nodes`, a job that now runs elsewhere is left alone.
pub struct EndJobs;

#[async_trait]
impl Change for EndJobs {
    fn name(&self) -> &'static str {
        "scheduler.end_jobs"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs", "how", "nodes"]
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let ids = args.jobs()?;
        let how = ending(args)?;
        let only_on = args.list("nodes").is_ok().then(|| args.nodes()).transpose()?;
        let jobs = by_id(cx, &ids).await?;
        let mut plan = Plan::default();
        for id in &ids {
            match (jobs.get(id), &only_on) {
                (None, _) => plan.left_out.push(format!("Job {id} has left the queue.")),
                (Some(job), Some(nodes)) if !job.nodes.iter().any(|node| nodes.contains(node)) => {
                    plan.left_out.push(format!("Job {id} no longer runs on {}.", hostlist::fold(nodes)));
                }
                (Some(job), _) => plan.targets.push(target(cx, job, how)?),
            }
        }
        plan.title = match &plan.targets[..] {
            [only] => format!("{how:?} job {}", only.key),
            all => format!("{how:?} {}", words::count(all.len(), "job")),
        };
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let how = ending(args)?;
        let ids: Vec<JobId> = plan.targets.iter().filter_map(|target| target.key.parse().ok()).collect();
        let jobs = by_id(cx, &ids).await?;
        let judge = |(id, target): (&JobId, &Target)| {
            let (reached, seen) = match jobs.get(id) {
                None => (true, "has left the queue".into()),
                Some(job) => {
                    let same_start = target.needs.iter().any(|need| need.subject == job.identity());
                    let requeued = how == Ending::Requeue && !same_start && job.state != JobState::Ending;
                    (requeued, format!("is {}", job.flags))
                }
            };
            ReadBack { key: target.key.clone(), reached, seen: format!("Job {id} {seen}") }
        };
        Ok(ids.iter().zip(&plan.targets).map(judge).collect())
    }
}

fn ending(args: &Args) -> Result<Ending, Problem> {
    let unknown = |_| Problem::new("This step names no known way to end a job.", "Correct `how` in the runbook.");
    args.text("how")?.parse().map_err(unknown)
}

async fn by_id(cx: Context<'_>, ids: &[JobId]) -> Result<HashMap<JobId, Job>, Problem> {
    Ok(cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?.into_iter().map(|job| (job.id.clone(), job)).collect())
}

fn target(cx: Context<'_>, job: &Job, how: Ending) -> Result<Target, Problem> {
    Ok(Target {
        nodes: job.nodes.clone(),
        loss: vec![Loss::of(job)],
        needs: job_evidence::needs(job),
        ..Target::new(&job.id, format!("Job {}", job.id), cx.scheduler.end_job(job, how)?)
    })
}
