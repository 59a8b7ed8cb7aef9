//! The fence: reading it, raising it and lifting it.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{account, ask, fence_for, fence_name, node_named, only_name};
use crate::{
    cluster::{
        Args, Commands, Context, Effect, Node, Plan, Problem, ReadBack, Scheduler, Service, Target, Temporary,
        TypedChange,
        arguments::{Flag, Nodes},
        shell,
    },
    register::FENCE,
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
            return Some(format!("{} has no reservation", self.node));
        }
        self.lines.lines().find_map(|line| match line.split('|').collect::<Vec<_>>()[..] {
            [_, nodes, accounts] if nodes == self.node && accounts == account => None,
            [name, nodes, _] if nodes != self.node => {
                Some(format!("the reservation {name} covers “{nodes}”, not just {}", self.node))
            }
            [name, _, accounts] => Some(format!("the reservation {name} admits “{accounts}”, not just {account}")),
            _ => Some(format!("the reservation of {} cannot be read", self.node)),
        })
    }

    pub fn guard(&self) -> String {
        shell::line("same_fences", [&fence_name(&self.node), &self.lines])
    }

    fn commands(&self, cx: Context<'_>, command: String) -> Commands {
        Commands {
            place: cx.scheduler.rebooting().fence_place(&self.node),
            guard: self.guard(),
            command,
            term: None,
            booted: None,
        }
    }

    /// Makes `commands` check the fence at the last moment: a crash of Maui forgets a new reservation.
    pub fn behind(&self, cx: Context<'_>, commands: &mut Commands) {
        if commands.place == cx.scheduler.rebooting().fence_place(&self.node) {
            commands.guard = format!("{} && {}", self.guard(), commands.guard);
        }
    }
}

/// Whether any user's job can start there, as far as a drain or a fence of ours goes.
pub async fn is_open(cx: Context<'_>, node: &Node) -> Result<bool, Problem> {
    Ok(node.state.in_service() && !node.closed && Fences::read(cx, &node.name).await?.lines.is_empty())
}

/// The node's fences, if they keep exactly this node for exactly the admin account.
pub async fn sound(cx: Context<'_>, node: &str) -> Result<Fences, Problem> {
    let fences = Fences::read(cx, node).await?;
    match fences.flaw(account(cx)?) {
        None => Ok(fences),
        Some(flaw) => Err(Problem::new(
            format!("Users' jobs would not be kept out: {flaw}."),
            "Run “Reserve a node for test jobs” in this incident, after undoing a wrong fence. Then try again.",
        )),
    }
}

/// Warnings of how a user's job could start on these nodes although they are fenced.
pub async fn ways_past(cx: Context<'_>, nodes: &[String]) -> Result<Vec<String>, Problem> {
    let fences = nodes.iter().map(|node| fence_for(cx, node)).collect::<Result<Vec<_>, _>>()?;
    cx.scheduler.rebooting().ways_past(cx, &fences).await
}

pub struct Raise;

#[derive(Deserialize, JsonSchema)]
pub struct Raising {
    /// One node.
    nodes: Nodes,
    /// Warns if the node has come back open and without its fence.
    after_boot: Flag,
}

#[async_trait]
impl TypedChange for Raise {
    type Input = Raising;

    fn name(&self) -> &'static str {
        "reboot.fence"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Raising) -> Result<Plan, Problem> {
        let node = only_name(&input.nodes)?;
        let (fence, found) = (fence_for(cx, node)?, Fences::read(cx, node).await?);
        let mut plan = Plan { title: format!("Reserve {node} for {}", fence.account), ..Plan::default() };
        match found.flaw(fence.account) {
            None => plan.left_out.push(format!("The reservation {} stands.", found.names().join(", "))),
            Some(flaw) if !found.lines.is_empty() => {
                return Err(Problem::new(
                    format!("A reservation is in the way: {flaw}."),
                    "Remove it, then try again.",
                ));
            }
            Some(_) => plan.targets.push(Target {
                nodes: vec![node.into()],
                warnings: Vec::from_iter(
                    (*input.after_boot && !cx.scheduler.stays_out(&node_named(cx, node).await?)).then(|| {
                        format!("{node} came back open and without its fence. A user's job may have been its first.")
                    }),
                ),
                temporary: Some(Temporary {
                    planned_until: None,
                    kind: FENCE.into(),
                    why: format!("{}: only {} may run jobs here", cx.byline(), fence.account),
                    earlier: "open to all".into(),
                    undo: Lift.name().into(),
                    undo_args: Args::default().with("nodes", [node]),
                }),
                ..Target::new(node, node, found.commands(cx, cx.scheduler.rebooting().fence(&fence)))
            }),
        }
        if let Some(target) = plan.targets.first_mut() {
            target.warnings.extend(ways_past(cx, &input.nodes).await?);
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Raising, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (found, account) = (Fences::read(cx, only_name(&input.nodes)?).await?, account(cx)?);
        let flaw = found.flaw(account);
        let stands = || format!("{} keeps exactly {} for {account}", found.names().join(", "), found.node);
        Ok(vec![ReadBack::new(found.node.clone(), flaw.is_none(), flaw.unwrap_or_else(stands))])
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

pub struct Lift;

#[derive(Deserialize, JsonSchema)]
pub struct Lifting {
    /// One node.
    nodes: Nodes,
    /// A dummy job has passed. Otherwise the plan warns.
    tested: Flag,
}

#[async_trait]
impl TypedChange for Lift {
    type Input = Lifting;

    fn name(&self) -> &'static str {
        "reboot.lift"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Lifting) -> Result<Plan, Problem> {
        let node = only_name(&input.nodes)?;
        let found = Fences::read(cx, node).await?;
        let mut plan = Plan { title: format!("End the reservation of {node}"), ..Plan::default() };
        if found.lines.is_empty() {
            plan.left_out.push(format!("{node} has no fence."));
            plan.undone.push((FENCE.into(), node.into()));
            return Ok(plan);
        }
        let untested = (!*input.tested).then(|| {
            format!(
                "No dummy job has passed on {node} in this run. If it was rebooted, a user's job will be its first."
            )
        });
        let commands: Vec<_> = found.names().into_iter().map(|name| cx.scheduler.rebooting().lift(name)).collect();
        plan.targets.push(Target {
            nodes: vec![node.into()],
            service: Service::PutsBack,
            lifts: Some(FENCE.into()),
            warnings: Vec::from_iter(untested),
            ..Target::new(node, node, found.commands(cx, super::all_of(&commands)))
        });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Lifting, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let found = Fences::read(cx, only_name(&input.nodes)?).await?;
        let seen = match found.names().join(", ") {
            none if none.is_empty() => format!("{} has no reservation", found.node),
            names => format!("{names} still stands"),
        };
        Ok(vec![ReadBack::new(found.node, found.lines.is_empty(), seen)])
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
