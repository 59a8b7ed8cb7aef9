use async_trait::async_trait;

use super::slots;
use crate::{
    cluster::{
        Args, Change, Commands, Context, Effect, JobFilter, Loss, Plan, Problem, ReadBack, Service, Target, Temporary,
        hostlist, shell, words,
    },
    register::DRAIN,
    scheduler::common::job_needs,
};

/// `condor_drain`. Unless the jobs have retirement time, it evicts them at once and deletes their sandboxes.
pub struct Evict;

#[async_trait]
impl Change for Evict {
    fn name(&self) -> &'static str {
        "htcondor.evict"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "reason"]
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (names, reason) = (args.nodes()?, words::shorten(args.text("reason")?, 300));
        // The slots first: a job that starts between the two reads then fails the check below.
        let slots = slots::read(cx, Some(&names)).await?;
        let jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(&names)).await?;
        let why = format!("{}: {reason}", cx.signature());
        let mut plan = Plan { reason: Some(reason), ..Plan::default() };
        for node in slots::nodes(&slots, &cx.settings.checks) {
            if node.closed {
                plan.left_out.push(format!("{} is already drained.", node.name));
                continue;
            }
            let jobs: Vec<_> = jobs.iter().filter(|job| job.nodes.contains(&node.name)).collect();
            let theirs = slots.iter().filter(|slot| jobs.iter().any(|job| job.local_id == slot.text("Name")));
            let mut ids: Vec<_> = theirs.filter_map(|slot| slot.text("GlobalJobId")).collect();
            ids.sort();
            // The startd itself refuses if any slot has a job that was not confirmed.
            let check = format!("GlobalJobId =?= undefined || member(GlobalJobId, {})", slots::list(&ids));
            let command = shell::line("condor_drain", ["-reason", &why, "-check", &check, &node.name]);
            let undo_args = Args::default().with("nodes", [&node.name]);
            let temporary = Temporary {
                kind: DRAIN.into(),
                why: why.clone(),
                earlier: "in service".into(),
                undo: "scheduler.resume".into(),
                undo_args,
            };
            plan.targets.push(Target {
                nodes: vec![node.name.clone()],
                loss: jobs.iter().map(|job| Loss::of(job)).collect(),
                needs: jobs.iter().flat_map(|job| job_needs(job)).collect(),
                service: Service::TakesOut,
                temporary: Some(temporary),
                ..Target::new(&node.name, &node.name, Commands::on_head("true".into(), command))
            });
        }
        plan.title = format!("Evict all jobs from {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let nodes = cx.scheduler.nodes(cx, &plan.nodes()).await?.into_iter();
        Ok(nodes
            .map(|node| ReadBack {
                reached: node.closed,
                seen: format!("{} is {}", node.name, node.state.label()),
                key: node.name,
            })
            .collect())
    }
}
