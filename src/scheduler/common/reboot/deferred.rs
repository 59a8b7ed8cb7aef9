//! Users' jobs that the scheduler set aside while their node was out, and that do not return with it.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fence;
use crate::{
    cluster::{
        Block, Context, Deferred, Effect, JobId, Notes, Plan, Problem, ReadBack, Row, Scheduler, Shown, Table, Target,
        TypedChange, TypedProbe, View,
        arguments::{OnJobs, OnNodes},
        hostlist, in_parallel, words,
    },
    scheduler::common::nodes::Listed,
};

pub struct List;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    jobs: Vec<Deferred>,
    nodes: Vec<String>,
    /// Those of the nodes that users' jobs cannot start on. Read only if there are jobs.
    out: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// Some job is deferred.
    any: bool,
    /// The nodes of some deferred job are back in service.
    ready: bool,
    /// The deferred jobs whose nodes are still out.
    waiting: Vec<JobId>,
    /// Those nodes, as a host list.
    out: String,
}

impl Facts {
    fn must_wait(&self, job: &Deferred) -> bool {
        match &job.wants[..] {
            [] => self.out.len() == self.nodes.len(),
            wants => wants.iter().any(|node| self.out.contains(node)),
        }
    }
}

#[async_trait]
impl TypedProbe for List {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.deferred"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        let (nodes, mut jobs) = (input.nodes.0, cx.scheduler.rebooting().deferred(cx).await?);
        // One that names no node may have needed a property that only these have.
        jobs.retain(|job| job.wants.is_empty() || job.wants.iter().any(|node| nodes.contains(node)));
        let out = if jobs.is_empty() { Vec::new() } else { still_out(cx, &nodes).await? };
        Ok(Facts { jobs, nodes, out })
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.jobs.is_empty()
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        let waiting = Vec::from_iter(facts.jobs.iter().filter(|job| facts.must_wait(job)).map(|job| job.id.clone()));
        Results {
            any: self.found(facts),
            ready: waiting.len() < facts.jobs.len(),
            waiting,
            out: hostlist::fold(&facts.out),
        }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        if facts.jobs.is_empty() {
            return Shown::new("No job was deferred.");
        }
        let rows = facts.jobs.iter().map(|job| {
            let state = if facts.must_wait(job) { "still out of service" } else { "in service" };
            Row::new([job.id.to_string(), job.owner.clone(), hostlist::fold(&job.wants), state.into()])
                .keyed(&job.id)
                .marked(!job.wants.is_empty() && !facts.must_wait(job))
        });
        Shown::new(format!("Deferred for want of nodes: {}.", words::count(facts.jobs.len(), "job")))
            .show(Block::Table(Table::new("", &["Job", "Owner", "Asks for", "Its nodes are"], rows)))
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
impl TypedChange for Release {
    type Input = OnJobs;

    fn name(&self) -> &'static str {
        "scheduler.release_deferred"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: OnJobs) -> Result<Plan, Problem> {
        let (deferred, mut plan) = (deferred_ids(cx).await?, Plan::default());
        for id in input.jobs.0 {
            match cx.scheduler.rebooting().release(&id).filter(|_| deferred.contains(&id)) {
                Some(commands) => plan.targets.push(Target::new(&id, format!("Job {id}"), commands)),
                None => plan.left_out.push(format!("Job {id} is not deferred.")),
            }
        }
        plan.title = format!("Release {}", words::count(plan.targets.len(), "deferred job"));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: OnJobs, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let deferred = deferred_ids(cx).await?;
        let judge = |target: &Target| {
            let reached = !deferred.iter().any(|id| id.as_str() == target.key);
            let seen = format!("{} is {} deferred", target.label, if reached { "no longer" } else { "still" });
            ReadBack::new(target.key.clone(), reached, seen)
        };
        Ok(plan.targets.iter().map(judge).collect())
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }
}
