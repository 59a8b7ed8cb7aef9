use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{queue, slots};
use crate::{
    cluster::{
        Commands, Context, Effect, JobFilter, Loss, Node, NodeState, Plan, Problem, ReadBack, Service, Target,
        TypedChange,
        arguments::{Nodes, Text},
        hostlist, shell, words,
    },
    scheduler::common::{drain, job_needs},
};

/// `condor_drain`. Unless the jobs have retirement time, it evicts them at once and deletes their sandboxes.
pub struct Evict;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// What HTCondor shows as the reason.
    reason: Text,
}

#[async_trait]
impl TypedChange for Evict {
    type Input = Input;

    fn name(&self) -> &'static str {
        "htcondor.evict"
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let (names, reason) = (input.nodes, words::shorten(&input.reason, 300));
        // The slots first: a job that starts between the two reads then fails the check below.
        let slots = slots::read(cx, Some(&names)).await?;
        let jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(&names)).await?;
        let why = format!("{}: {reason}", cx.byline());
        let mut plan = Plan { reason: Some(reason), ..Plan::default() };
        for node in slots::nodes(&slots, &cx.settings.checks) {
            if node.state == NodeState::Drained {
                plan.left_out.push(format!("{} is already drained, and runs no job.", node.name));
                continue;
            }
            if slots::drain_request(&node).is_some() {
                let what = format!("{} is already under a condor_drain, and still runs jobs.", node.name);
                let next = "Wait for their retirement time to end, or use “Cancel or requeue jobs”.";
                plan.left_out.push(plan.refusal.insert(Problem::new(what, next)).what.clone());
                continue;
            }
            let jobs: Vec<_> = jobs.iter().filter(|job| job.nodes.contains(&node.name)).collect();
            let names: Vec<_> = jobs.iter().flat_map(|job| queue::slots_of(job)).collect();
            let theirs = slots.iter().filter(|slot| slot.text("Name").is_some_and(|name| names.contains(&&*name)));
            let mut ids: Vec<_> = theirs.filter_map(|slot| slot.text("GlobalJobId")).collect();
            ids.sort();
            // The startd itself refuses if any slot has a job that was not confirmed.
            let check = format!("GlobalJobId =?= undefined || member(GlobalJobId, {})", slots::list(&ids));
            // The drain that already stands keeps the worker out afterwards, and stays the only one to undo.
            let tool = if node.closed { "condor_drain -resume-on-completion" } else { "condor_drain" };
            let command = shell::line(tool, ["-reason", &why, "-check", &check, &node.name]);
            plan.targets.push(Target {
                nodes: vec![node.name.clone()],
                loss: jobs.iter().map(|job| Loss::of(job)).collect(),
                needs: jobs.iter().flat_map(|job| job_needs(job)).collect(),
                service: if node.closed { Service::Unchanged } else { Service::TakesOut },
                temporary: (!node.closed).then(|| drain::register_entry(&node, &why)),
                ..Target::new(&node.name, &node.name, Commands::on_head("true".into(), command))
            });
        }
        plan.title = format!("Evict all jobs from {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let slots = slots::read(cx, Some(&plan.nodes())).await?;
        let judge = |node: Node| {
            let here = slots.iter().filter(|slot| slot.text("Machine").as_ref() == Some(&node.name));
            let busy: Vec<_> = here.filter(|slot| slots::job_in(slot).is_some()).collect();
            let retiring = slots::drain_request(&node).is_some()
                && busy.iter().all(|slot| slot.text("Activity").as_deref() == Some("Retiring"));
            let jobs = match busy.len() {
                0 => "runs no job".into(),
                count if retiring => format!("runs {} until the retirement time ends", words::count(count, "job")),
                count => format!("still runs {}", words::count(count, "job")),
            };
            let seen = format!("{} is {} and {jobs}", node.name, node.flags);
            ReadBack::new(node.name, node.closed && (busy.is_empty() || retiring), seen)
        };
        Ok(slots::nodes(&slots, &cx.settings.checks).into_iter().map(judge).collect())
    }
}
