//! Users' jobs that the scheduler set aside while their node was out, and that do not return with it.

use async_trait::async_trait;

use crate::cluster::{
    Args, Block, Change, Context, Effect, JobId, Outcome, Plan, Probe, Problem, ReadBack, Row, Scheduler, Table,
    Target, hostlist, words,
};

pub struct List;

#[async_trait]
impl Probe for List {
    fn name(&self) -> &'static str {
        "scheduler.deferred"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, mut jobs) = (args.nodes()?, cx.scheduler.rebooting().deferred(cx).await?);
        // One that names no node may have needed a property that only these have.
        jobs.retain(|job| job.wants.is_empty() || job.wants.iter().any(|node| nodes.contains(node)));
        let rows = jobs.iter().map(|job| {
            Row::new([job.id.to_string(), job.owner.clone(), hostlist::fold(&job.wants)])
                .keyed(&job.id)
                .marked(!job.wants.is_empty())
        });
        let outcome = match jobs.len() {
            0 => Outcome::none("No job was deferred."),
            count => Outcome::found(format!("Deferred for want of nodes: {}.", words::count(count, "job"))),
        };
        Ok(outcome.with("any", !jobs.is_empty()).show(Block::Table(Table::new(
            "",
            &["Job", "Owner", "Asks for"],
            rows,
        ))))
    }
}

pub struct Release;

async fn deferred_ids(cx: Context<'_>) -> Result<Vec<JobId>, Problem> {
    Ok(cx.scheduler.rebooting().deferred(cx).await?.into_iter().map(|job| job.id).collect())
}

#[async_trait]
impl Change for Release {
    fn name(&self) -> &'static str {
        "scheduler.release_deferred"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (deferred, mut plan) = (deferred_ids(cx).await?, Plan::default());
        for id in args.jobs()? {
            match cx.scheduler.rebooting().release(&id).filter(|_| deferred.contains(&id)) {
                Some(commands) => plan.targets.push(Target::new(&id, format!("Job {id}"), commands)),
                None => plan.left_out.push(format!("Job {id} is not deferred.")),
            }
        }
        plan.title = format!("Release {}", words::count(plan.targets.len(), "deferred job"));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let deferred = deferred_ids(cx).await?;
        let judge = |target: &Target| {
            let reached = !deferred.iter().any(|id| id.as_str() == target.key);
            let seen = format!("{} is {} deferred", target.label, if reached { "no longer" } else { "still" });
            ReadBack { key: target.key.clone(), reached, seen, setback: None }
        };
        Ok(plan.targets.iter().map(judge).collect())
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }
}
