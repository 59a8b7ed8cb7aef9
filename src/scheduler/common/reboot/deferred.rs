//! Users' jobs that the scheduler set aside while their node was out, and that do not return with it.

use async_trait::async_trait;

use super::fence;
use crate::{
    cluster::{
        Args, Block, Change, Context, Deferred, Effect, JobId, Outcome, Plan, Probe, Problem, ReadBack, Row, Scheduler,
        Table, Target, hostlist, in_parallel, words,
    },
    scheduler::common::nodes::Listed,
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
        let out = if jobs.is_empty() { Vec::new() } else { still_out(cx, &nodes).await? };
        let must_wait = |job: &Deferred| match &job.wants[..] {
            [] => out.len() == nodes.len(),
            wants => wants.iter().any(|node| out.contains(node)),
        };
        let rows = jobs.iter().map(|job| {
            let state = if must_wait(job) { "still out of service" } else { "in service" };
            Row::new([job.id.to_string(), job.owner.clone(), hostlist::fold(&job.wants), state.into()])
                .keyed(&job.id)
                .marked(!job.wants.is_empty() && !must_wait(job))
        });
        let outcome = match jobs.len() {
            0 => Outcome::none("No job was deferred."),
            count => Outcome::found(format!("Deferred for want of nodes: {}.", words::count(count, "job"))),
        };
        let waiting = Vec::from_iter(jobs.iter().filter(|job| must_wait(job)).map(|job| &job.id));
        Ok(outcome
            .with("any", !jobs.is_empty())
            .with("ready", waiting.len() < jobs.len())
            .with("waiting", waiting)
            .with("out", hostlist::fold(&out))
            .show(Block::Table(Table::new("", &["Job", "Owner", "Asks for", "Its nodes are"], rows))))
    }
}

async fn still_out(cx: Context<'_>, names: &[String]) -> Result<Vec<String>, Problem> {
    let (nodes, mut out) = (Listed::of(cx, names).await?.nodes, names.to_vec());
    for (node, is_open) in nodes.iter().zip(in_parallel(nodes.iter().map(|node| fence::is_open(cx, node))).await) {
        if is_open? {
            out.retain(|name| *name != node.name);
        }
    }
    Ok(out)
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
