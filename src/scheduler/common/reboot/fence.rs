//! The fence, and the changes that put a node online behind it.

use async_trait::async_trait;

use super::{account, ask, fence_for, fence_name, only_name, only_node};
use crate::{
    cluster::{
        Args, Change, Commands, Context, Effect, Node, Plan, Problem, ReadBack, Scheduler, Service, Target, Temporary,
        shell,
    },
    register::{DRAIN, FENCE},
    scheduler::common::drain::{self, Resume},
};

/// A node's fences, as the scheduler has them now.
pub struct Fences {
    node: String,
    lines: String,
}

impl Fences {
    async fn read(cx: Context<'_>, node: &str) -> Result<Self, Problem> {
        let command = shell::line("fences", [fence_name(node)]);
        let lines = ask(cx, cx.scheduler.rebooting().fence_place(node), command).await?;
        Ok(Self { node: node.into(), lines: lines.trim_end().into() })
    }

    fn names(&self) -> Vec<&str> {
        self.lines.lines().filter_map(|line| line.split('|').next()).collect()
    }

    /// Why they do not keep exactly this node for exactly this account.
    fn flaw(&self, account: &str) -> Option<String> {
        if self.lines.is_empty() {
            return Some(format!("{} has no fence", self.node));
        }
        self.lines.lines().find_map(|line| match line.split('|').collect::<Vec<_>>()[..] {
            [_, nodes, accounts] if nodes == self.node && accounts == account => None,
            [name, nodes, _] if nodes != self.node => {
                Some(format!("the fence {name} covers “{nodes}”, not just {}", self.node))
            }
            [name, _, accounts] => Some(format!("the fence {name} admits “{accounts}”, not just {account}")),
            _ => Some(format!("the fence of {} cannot be read", self.node)),
        })
    }

    pub fn guard(&self) -> String {
        shell::line("same_fences", [&fence_name(&self.node), &self.lines])
    }

    fn commands(&self, cx: Context<'_>, command: String) -> Commands {
        Commands { place: cx.scheduler.rebooting().fence_place(&self.node), guard: self.guard(), command, term: None }
    }

    /// Makes `commands` check the fence at the last moment: a crash of Maui forgets a new reservation.
    fn behind(&self, cx: Context<'_>, commands: &mut Commands) {
        if commands.place == cx.scheduler.rebooting().fence_place(&self.node) {
            commands.guard = format!("{} && {}", self.guard(), commands.guard);
        }
    }
}

/// Whether any user's job can start there, as far as a drain or a fence of ours goes.
pub async fn is_open(cx: Context<'_>, node: &Node) -> Result<bool, Problem> {
    Ok(node.state.in_service() && !node.closed && Fences::read(cx, &node.name).await?.lines.is_empty())
}

pub async fn standing(cx: Context<'_>, node: &str) -> Result<Fences, Problem> {
    let fences = Fences::read(cx, node).await?;
    match fences.flaw(account(cx)?) {
        None => Ok(fences),
        Some(flaw) => Err(Problem::new(
            format!("Users' jobs would not be kept out: {flaw}."),
            "Run “Fence a node” in this incident, after undoing a wrong fence. Then try again.",
        )),
    }
}

pub struct Raise;

#[async_trait]
impl Change for Raise {
    fn name(&self) -> &'static str {
        "reboot.fence"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "after_boot"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let node = only_name(args)?;
        let (fence, found) = (fence_for(cx, &node)?, Fences::read(cx, &node).await?);
        let mut plan = Plan { title: format!("Fence {node} for {}", fence.account), ..Plan::default() };
        match found.flaw(fence.account) {
            None => plan.left_out.push(format!("The fence {} stands.", found.names().join(", "))),
            Some(flaw) if !found.lines.is_empty() => {
                return Err(Problem::new(format!("A fence is in the way: {flaw}."), "Remove it, then try again."));
            }
            Some(_) => plan.targets.push(Target {
                nodes: vec![node.clone()],
                warnings: Vec::from_iter(
                    (args.is("after_boot") && !cx.scheduler.stays_out(&only_node(cx, args).await?)).then(|| {
                        format!("{node} came back open and without its fence. A user's job may have been its first.")
                    }),
                ),
                temporary: Some(Temporary {
                    kind: FENCE.into(),
                    why: format!("{}: only {} may run jobs here", cx.byline(), fence.account),
                    earlier: "open to all".into(),
                    undo: Lift.name().into(),
                    undo_args: Args::default().with("nodes", [&node]),
                }),
                ..Target::new(&node, &node, found.commands(cx, cx.scheduler.rebooting().fence(&fence)))
            }),
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (found, account) = (Fences::read(cx, &only_name(args)?).await?, account(cx)?);
        let flaw = found.flaw(account);
        let stands = || format!("{} keeps exactly {} for {account}", found.names().join(", "), found.node);
        Ok(vec![ReadBack {
            reached: flaw.is_none(),
            seen: flaw.unwrap_or_else(stands),
            key: found.node.clone(),
            setback: None,
        }])
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

/// Resumes a node only while its fence stands.
pub struct Online;

#[async_trait]
impl Change for Online {
    fn name(&self) -> &'static str {
        "reboot.online"
    }

    /// The register tells whose the drain is. Runbooks may still pass `drained_here`.
    fn params(&self) -> &'static [&'static str] {
        &["nodes", "drained_here"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let fences = standing(cx, &only_name(args)?).await?;
        let mut plan = drain::plan_resume(cx, &args.nodes()?, true).await?;
        plan.targets.iter_mut().for_each(|target| fences.behind(cx, &mut target.commands));
        Ok(Plan { title: format!("Put {} online behind its fence", fences.node), may_stay_out: true, ..plan })
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Resume.read_back(cx, args, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn must_hold(&self) -> bool {
        true
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

/// Slurm and Grid Engine take a node out when a job fails to start there, as the first dummy job may.
pub struct Reopen;

#[async_trait]
impl Change for Reopen {
    fn name(&self) -> &'static str {
        "reboot.reopen"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let node = only_node(cx, args).await?;
        let mut plan = Plan { title: format!("Put {} back after the failed job", node.name), ..Plan::default() };
        match cx.scheduler.rebooting().reopen(&node) {
            None => plan.left_out.push(format!("{} is {}.", node.name, node.flags)),
            Some(mut commands) => {
                standing(cx, &node.name).await?.behind(cx, &mut commands);
                let target = Target::new(&node.name, &node.name, commands);
                plan.targets.push(Target {
                    nodes: vec![node.name.clone()],
                    service: Service::PutsBack,
                    lifts: Some(DRAIN.into()),
                    ..target
                });
            }
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Resume.read_back(cx, args, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

pub struct Lift;

#[async_trait]
impl Change for Lift {
    fn name(&self) -> &'static str {
        "reboot.lift"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "tested"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let node = only_name(args)?;
        let found = Fences::read(cx, &node).await?;
        let mut plan = Plan { title: format!("Lift the fence of {node}"), ..Plan::default() };
        if found.lines.is_empty() {
            plan.left_out.push(format!("{node} has no fence."));
            plan.undone.push((FENCE.into(), node));
            return Ok(plan);
        }
        let untested = (!args.is("tested")).then(|| {
            format!(
                "No dummy job has vouched for {node} in this run. If it was rebooted, a user's job will be its first."
            )
        });
        let commands: Vec<_> = found.names().into_iter().map(|name| cx.scheduler.rebooting().lift(name)).collect();
        plan.targets.push(Target {
            nodes: vec![node.clone()],
            service: Service::PutsBack,
            lifts: Some(FENCE.into()),
            warnings: Vec::from_iter(untested),
            ..Target::new(&node, &node, found.commands(cx, super::all_of(&commands)))
        });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let found = Fences::read(cx, &only_name(args)?).await?;
        let seen = match found.names().join(", ") {
            none if none.is_empty() => format!("{} has no fence", found.node),
            names => format!("{names} still stands"),
        };
        Ok(vec![ReadBack { reached: found.lines.is_empty(), seen, key: found.node, setback: None }])
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_must_cover_exactly_its_node_for_exactly_its_account() {
        let flaw = |lines: &str| Fences { node: "node001".into(), lines: lines.into() }.flaw("admin");
        assert_eq!(flaw("f.0|node001|admin\nf.1|node001|admin"), None);
        for wrong in [
            "",
            "f|node001,node0010|admin",
            "f|node002|admin",
            "f|node001|admin,bob",
            "f|node001|",
            "f",
            "f.0|node001|admin\nf.1||admin",
        ] {
            assert!(flaw(wrong).is_some(), "{wrong}");
        }
    }
}
