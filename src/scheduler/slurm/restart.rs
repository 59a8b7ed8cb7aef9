//! Restarting a node's daemons. When slurmd can reach the controller again, whichever daemon was
//! missing, it kills what is left of failed jobs.

use async_trait::async_trait;

use super::{
    remains::{Left, Remains},
    steps::Steps,
};
use crate::{
    cluster::{
        Commands, Context, Effect, Loss, Need, Plan, Problem, ReadBack, Scheduler, Snapshot, Target, TypedChange,
        TypedProbe, arguments::OnNodes, hostlist, in_parallel, shell,
    },
    node::processes,
};

pub const SLURMD: Restart = Restart { name: "slurm.restart_slurmd", unit: "slurmd", process: "slurmd" };
pub const MUNGE: Restart = Restart { name: "slurm.restart_munge", unit: "munge", process: "munged" };

pub struct Restart {
    name: &'static str,
    unit: &'static str,
    process: &'static str,
}

impl Restart {
    fn pid(&self, cx: Context<'_>, node: &Snapshot) -> Option<u32> {
        let is_it = |process: &&crate::cluster::Process| {
            let is_system = process.uid < cx.settings.checks.first_user_uid || super::daemon::is_own(node, process);
            process.name == self.process && is_system
        };
        node.processes.iter().filter(|process| process.state != 'Z').find(is_it).map(|process| process.pid)
    }

    fn guard(&self, cx: Context<'_>, node: &Snapshot) -> String {
        shell::line(
            "same_daemon",
            [self.process, &self.pid(cx, node).map(|pid| pid.to_string()).unwrap_or_default(), &node.boot_id],
        )
    }
}

#[async_trait]
impl TypedChange for Restart {
    type Input = OnNodes;

    fn name(&self) -> &'static str {
        self.name
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        include_str!("daemon.sh")
    }

    async fn plan(&self, cx: Context<'_>, input: OnNodes) -> Result<Plan, Problem> {
        let (nodes, mut plan) = (input.nodes.0, Plan::default());
        for (node, left) in nodes.iter().zip(in_parallel(nodes.iter().map(|node| Left::on(cx, node))).await) {
            let left = left?;
            let commands =
                Commands::on_node(node, self.guard(cx, &left.snapshot), shell::line("systemctl restart", [self.unit]));
            let mut target = Target { nodes: vec![node.clone()], ..Target::new(node, node, commands) };
            let label = "What is left of failed jobs".into();
            target.needs =
                vec![Need { probe: Remains.name().into(), item: node.clone(), subject: left.subject(), label }];
            let loss = |job: &String| {
                let owner = left.leader(job).map(|leader| leader.user.clone()).unwrap_or_default();
                Loss {
                    job: job.clone(),
                    name: "its remaining processes".into(),
                    owner,
                    cores: 0,
                    started: None,
                    is_process: false,
                    is_remains: true,
                }
            };
            target.loss = left.jobs.keys().map(loss).collect();
            plan.targets.push(target);
        }
        plan.title = format!("Restart {} on {}", self.unit, hostlist::fold(nodes));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: OnNodes, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let snapshots = in_parallel(plan.targets.iter().map(|target| processes::snapshot(cx, &target.key))).await;
        let judge = |(target, node): (&Target, Result<Snapshot, Problem>)| {
            let node = node?;
            let reached = self.pid(cx, &node).is_some() && self.guard(cx, &node) != target.commands.guard;
            let seen = format!("{} new {} runs on {}", if reached { "a" } else { "no" }, self.process, target.key);
            let seen = seen + &what_is_left(target, &node);
            Ok(ReadBack::new(target.key.clone(), reached, seen))
        };
        plan.targets.iter().zip(snapshots).map(judge).collect()
    }

    fn must_hold(&self) -> bool {
        true
    }
}

/// Clauses about the jobs whose leftover processes the plan listed.
fn what_is_left(target: &Target, node: &Snapshot) -> String {
    if node.no_commands.is_some() {
        return String::new();
    }
    let steps = Steps::on(node);
    let living = || node.processes.iter().filter(|process| process.state != 'Z');
    let is_there = |job: &&str| living().any(|process| steps.job_of(process) == Some(*job));
    let (there, gone): (Vec<_>, Vec<_>) = target.loss.iter().map(|loss| loss.job.as_str()).partition(is_there);
    let clause = |(jobs, how): (Vec<&str>, &str)| {
        let noun = if jobs.len() == 1 { "job" } else { "jobs" };
        (!jobs.is_empty()).then(|| format!("; the processes that Slurm had left of {noun} {} {how}", jobs.join(", ")))
    };
    [(gone, "are gone"), (there, "are still there")].into_iter().filter_map(clause).collect()
}
