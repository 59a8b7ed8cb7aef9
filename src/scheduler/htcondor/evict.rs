use async_trait::async_trait;

use super::slots;
use crate::{
    cluster::{
        Args, Change, Commands, Context, Effect, JobFilter, Loss, Plan, Problem, ReadBack, Service, Target, hostlist,
        shell, words,
    },
    scheduler::common::{
        drain::{self, Drain},
        job_needs,
    },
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
            plan.targets.push(Target {
                nodes: vec![node.name.clone()],
                loss: jobs.iter().map(|job| Loss::of(job)).collect(),
                needs: jobs.iter().flat_map(|job| job_needs(job)).collect(),
                service: Service::TakesOut,
                temporary: Some(drain::register_entry(&node, &why)),
                ..Target::new(&node.name, &node.name, Commands::on_head("true".into(), command))
            });
        }
        plan.title = format!("Evict all jobs from {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Drain.read_back(cx, args, plan).await
    }
}
