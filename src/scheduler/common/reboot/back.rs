//! Whether a node is back from its reboot, and whole.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ask, node_named, only_name,
    state::{self, State},
};
use crate::{
    cluster::{
        Context, NodeState, Notes, Place, Problem, Shown, TypedProbe, View,
        arguments::{Earlier, Nodes},
        is_same_boot, shell, words,
    },
    node::{
        boot::Boot,
        health::{Scope, examine},
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One node.
    nodes: Nodes,
    /// A `reboot.baseline` step from before the reboot.
    before: Earlier<State>,
}

/// A short reboot never shows as down, so the scheduler's word alone proves nothing.
pub struct Back;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Return {
    node: String,
    stage: Stage,
    /// Whether there was an earlier boot id to compare with.
    compared: bool,
}

/// How far it has come.
#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    Silent,
    SameBoot,
    NoDaemon,
    NotHeard,
    Back,
}

#[derive(Serialize, JsonSchema)]
pub struct IsBack {
    /// It has a new boot id, its daemon runs, and the scheduler hears from it.
    back: bool,
    /// The cluster has a `reboot.burn_in`.
    has_burn_in: bool,
}

async fn stage(cx: Context<'_>, name: &str, before: Option<&State>) -> Result<Stage, Problem> {
    let Ok(boot) = Boot::of(cx, name).await else { return Ok(Stage::Silent) };
    if before.is_some_and(|before| before.boot.id == boot.id) {
        return Ok(Stage::SameBoot);
    }
    if ask(cx, Place::Node(name.into()), shell::line("pgrep -x", [cx.scheduler.rebooting().daemon()])).await.is_err() {
        return Ok(Stage::NoDaemon);
    }
    let node = node_named(cx, name).await?;
    // Resumed before it has registered its new boot, Slurm would call the reboot unexpected.
    let stale =
        node.booted.zip(before.and_then(|before| before.registered)).is_some_and(|(now, then)| is_same_boot(now, then));
    let unheard = stale || matches!(node.state, NodeState::NotResponding | NodeState::Unknown);
    Ok(if unheard { Stage::NotHeard } else { Stage::Back })
}

#[async_trait]
impl TypedProbe for Back {
    type Input = Input;
    type Output = Return;
    type Results = IsBack;

    fn name(&self) -> &'static str {
        "reboot.back"
    }

    async fn read(&self, cx: Context<'_>, input: Input, _: &mut Notes) -> Result<Return, Problem> {
        let (name, before) = (only_name(&input.nodes)?, input.before.0.as_ref());
        Ok(Return { node: name.into(), stage: stage(cx, name, before).await?, compared: before.is_some() })
    }

    fn found(&self, facts: &Return) -> bool {
        facts.stage == Stage::Back
    }

    fn results(&self, facts: &Return, view: View<'_>) -> IsBack {
        IsBack { back: self.found(facts), has_burn_in: view.settings.reboot.burn_in.is_some() }
    }

    fn render(&self, Return { node, stage, compared }: &Return, view: View<'_>) -> Shown {
        let (daemon, scheduler) = (view.scheduler.rebooting().daemon(), view.scheduler.title());
        let rebooted = if *compared { "has rebooted and " } else { "" };
        Shown::new(match stage {
            Stage::Silent => format!("{node} stays offline: it does not answer over SSH."),
            Stage::SameBoot => format!("{node} stays offline: its boot id is the same, so it has not rebooted."),
            Stage::NoDaemon => format!("{node} stays offline: {daemon} does not run."),
            Stage::NotHeard => format!("{node} stays offline: {scheduler} has not heard from it."),
            Stage::Back => format!("{node} {rebooted}answers over SSH. {daemon} runs, and {scheduler} hears from it."),
        })
    }
}

pub struct AsBefore;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    node: String,
    before: Boot,
    now: Boot,
    /// Of its CPUs, GPUs, ports and disks.
    #[serde(default)]
    lacks: Vec<String>,
}

impl Comparison {
    fn all_it_lacks(&self) -> Vec<String> {
        [self.now.lacks(&self.before), self.lacks.clone()].concat()
    }
}

#[derive(Serialize, JsonSchema)]
pub struct IsSame {
    /// It has 98% of its earlier memory, and all its earlier mounts, CPUs, GPUs, ports and disks.
    same: bool,
}

#[async_trait]
impl TypedProbe for AsBefore {
    type Input = Input;
    type Output = Comparison;
    type Results = IsSame;

    fn name(&self) -> &'static str {
        "reboot.as_before"
    }

    async fn read(&self, cx: Context<'_>, input: Input, notes: &mut Notes) -> Result<Comparison, Problem> {
        let name = only_name(&input.nodes)?;
        let before = input.before.0.ok_or_else(|| {
            let what = format!("{name} could not be read before its reboot, so there is nothing to compare with.");
            Problem::new(what, "Look at its memory and mounts yourself, then skip this step.")
        })?;
        let (now, past) = (Boot::of(cx, name).await?, cx.reader.pasts(&input.nodes).await.remove(0));
        // The two boots tell of its memory and mounts.
        let (examined, visit) = examine(cx, name, &past, Scope::Hardware).await?;
        notes.visited(visit);
        Ok(Comparison { node: name.into(), before: before.boot, now, lacks: examined.lacks() })
    }

    fn found(&self, facts: &Comparison) -> bool {
        !facts.all_it_lacks().is_empty()
    }

    fn results(&self, facts: &Comparison, _: View<'_>) -> IsSame {
        IsSame { same: !self.found(facts) }
    }

    fn render(&self, facts @ Comparison { node, before, now, .. }: &Comparison, _: View<'_>) -> Shown {
        let summary = match &facts.all_it_lacks()[..] {
            [] => format!("{node} has its memory, mounts, CPUs, GPUs, ports and disks as before."),
            lacks => format!("{node} stays offline: {}.", words::shorten(&lacks.join("; "), 500)),
        };
        Shown::new(summary).show(state::table([("before", before), ("now", now)]))
    }
}
