//! Any other script. Nobody knows what it does, so the evidence is all that a reboot would wipe.

use async_trait::async_trait;

use super::{Call, Hosts, OPERATION, Script, read};
use crate::{
    cluster::{
        Args, Change, Commands, Context, Effect, JobAction, JobFilter, Place, Plan, Problem, ReadBack, Scheduler,
        Target, Vouched, arguments::Jobs, hostlist, in_parallel, shell, words,
    },
    node::boot::Boot,
    scheduler::common::{job_needs, reboot},
};

pub struct ChangingScript<'a> {
    pub script: &'a Script,
    pub title: &'a str,
    pub vouched: &'a Vouched,
}

#[async_trait]
impl Change for ChangingScript<'_> {
    fn name(&self) -> &'static str {
        OPERATION
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    fn effect(&self) -> Effect {
        self.script.effect(self.vouched).max(Effect::Change)
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        if self.effect() == Effect::Destroy { scheduler.rebooting().library() } else { "" }
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (shown, calls) = (self.vouched.script(&self.script.text), self.script.calls(cx.head, args)?);
        // The gate counts targets, and a script on the head is one however many nodes it is given.
        let (touched, limit) =
            (calls.iter().map(|call| call.nodes.len()).sum::<usize>(), cx.settings.max_nodes_per_step);
        if touched > limit {
            let what = format!("This step would touch {touched} nodes, and the limit is {limit}.");
            return Err(Problem::new(what, "Work on fewer at a time, or raise `max_nodes_per_step`."));
        }
        let targets = calls.iter().map(|call| async {
            let commands = Commands {
                place: call.place.clone(),
                guard: "true".into(),
                command: shown.command(&call.values),
                term: None,
                booted: None,
            };
            let target = Target { nodes: call.nodes.clone(), ..Target::new(&call.host, &call.host, commands) };
            if self.effect() == Effect::Destroy { self.with_evidence(cx, args, call, target).await } else { Ok(target) }
        });
        let targets = in_parallel(Vec::from_iter(targets)).await.into_iter().collect::<Result<_, _>>()?;
        let hosts = hostlist::fold(calls.iter().map(|call| &call.host));
        Ok(Plan {
            title: format!("Run a site script on {hosts}: {}", words::shorten(self.title, 100)),
            targets,
            check: self.script.read_back(self.vouched),
            script: Some(shown),
            ..Plan::default()
        })
    }

    fn has_read_back(&self) -> bool {
        self.script.read_back(self.vouched).is_some()
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let none = || Problem::new("The step has no approved check.", "Look at the hosts yourself.");
        let (check, calls) = (self.script.read_back(self.vouched).ok_or_else(none)?, self.script.calls(cx.head, args)?);
        let answers = in_parallel(calls.iter().map(|call| read::run(cx, &check, call))).await;
        let judge = |(call, answer): (&Call, _)| {
            let reached = read::passed(&answer)?;
            let seen = format!("the site's check {} on {}", if reached { "passes" } else { "fails" }, call.host);
            Ok(ReadBack::new(call.host.clone(), reached, seen))
        };
        calls.iter().zip(answers).map(judge).collect()
    }
}

impl ChangingScript<'_> {
    async fn with_evidence(
        &self,
        cx: Context<'_>,
        args: &Args,
        call: &Call,
        mut target: Target,
    ) -> Result<Target, Problem> {
        let mut guards = Vec::new();
        match self.script.hosts {
            Hosts::Nodes => {
                let boot = Boot::of(cx, &call.host).await?;
                // Before the jobs are listed: one that starts in between then fails the guard.
                let marks = reboot::job_marks(cx, &call.host).await?;
                guards.push(shell::line("same_boot", [&boot.id, &marks]));
                target.needs.push(reboot::state_need(&call.host, Some(&boot)));
            }
            Hosts::Head => {
                if !call.nodes.is_empty() {
                    guards.push(reboot::nothing_new_on(cx, &call.nodes).await?);
                }
                let hosts: Vec<_> = [&call.host].into_iter().chain(&call.nodes).collect();
                let boots = in_parallel(hosts.iter().map(|host| Boot::of(cx, host))).await;
                guards.extend(boots[0].iter().map(|head| shell::line("is_boot", [&head.id])));
                target
                    .needs
                    .extend(hosts.iter().zip(boots).map(|(host, boot)| reboot::state_need(host, boot.ok().as_ref())));
            }
        }
        let mut jobs = Vec::new();
        if !call.nodes.is_empty() {
            jobs.extend(cx.scheduler.jobs(cx, JobFilter::OnNodes(&call.nodes)).await?);
        }
        if args.list("jobs").is_ok() {
            let named = cx.scheduler.jobs(cx, JobFilter::Ids(&args.get::<Jobs>("jobs")?)).await?;
            // A named job may be on any node. The guard of a cancel checks that it is still the same start.
            let same_job = named.iter().filter_map(|job| cx.scheduler.change_job(job, JobAction::Cancel, "").ok());
            let here = same_job.filter(|commands| commands.place == Place::Head && call.place == Place::Head);
            guards.extend(here.map(|commands| commands.guard));
            jobs.extend(named);
        }
        if !guards.is_empty() {
            target.commands.guard = reboot::all_of(&guards);
        }
        jobs.sort_by(|a, b| a.id.cmp(&b.id));
        jobs.dedup_by(|a, b| a.id == b.id);
        target.needs.extend(jobs.iter().flat_map(job_needs));
        // Not a loss: the report would then count as lost what may well run on.
        let named: Vec<_> = jobs.iter().map(|job| format!("{} of {}", job.id, job.owner)).collect();
        target.warnings.extend((!jobs.is_empty()).then(|| {
            let (count, named) = (words::count(jobs.len(), "job"), words::shorten(&named.join(", "), 1000));
            format!("On {}, the script could harm {count}: {named}.", call.host)
        }));
        Ok(target)
    }
}
