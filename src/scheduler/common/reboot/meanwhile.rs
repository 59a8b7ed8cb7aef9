//! Noticing that nodes were rebooted by hand while they were out for maintenance.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::{
    cluster::{
        Block, Context, Notes, Problem, Shown, Time, TypedProbe, View,
        arguments::{Earlier, Nodes, OnNodes},
        hostlist, in_parallel,
    },
    node::boot::Boot,
    scheduler::common::nodes::Listed,
};

/// Runs store it, so a new field needs a default.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct States {
    /// Those of the nodes that answered. Pass the whole step as `before` or `idle`.
    pub states: BTreeMap<String, State>,
    /// When they were read.
    at: Time,
}

async fn boots(cx: Context<'_>, names: &[&String]) -> Vec<Option<Boot>> {
    in_parallel(names.iter().map(|name| Boot::of(cx, name))).await.into_iter().map(Result::ok).collect()
}

pub struct Boots;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Noted {
    read: States,
    silent: Vec<String>,
}

#[async_trait]
impl TypedProbe for Boots {
    type Input = OnNodes;
    type Output = Noted;
    type Results = States;

    fn name(&self) -> &'static str {
        "reboot.boots"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Noted, Problem> {
        let (at, mut states, mut silent) = (chrono::Utc::now(), BTreeMap::new(), Vec::new());
        let nodes = Listed::of(cx, &input.nodes).await?.nodes;
        let found = boots(cx, &Vec::from_iter(nodes.iter().map(|node| &node.name))).await;
        for (node, boot) in nodes.into_iter().zip(found) {
            match boot {
                Some(boot) => drop(states.insert(node.name, State { boot, registered: node.booted })),
                None => silent.push(node.name),
            }
        }
        Ok(Noted { read: States { states, at }, silent })
    }

    fn results(&self, facts: &Noted, _: View<'_>) -> States {
        facts.read.clone()
    }

    fn render(&self, Noted { read, silent }: &Noted, _: View<'_>) -> Shown {
        let read = if read.states.is_empty() { "no node".into() } else { hostlist::fold(read.states.keys()) };
        Shown::new(format!("Stored the boot id, memory and mounts of {read}.")).show_all(super::no_answer(silent))
    }
}

pub struct Rebooted;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// A `reboot.boots` step from before the work.
    before: Earlier<States>,
    /// A `reboot.boots` step from when the nodes were empty.
    idle: Earlier<States>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    rebooted: Vec<RebootedNode>,
    /// They answered before, and do not now.
    silent: Vec<String>,
    never_read: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct RebootedNode {
    node: String,
    /// Its last state before the reboot.
    before: Option<State>,
    /// Its state without jobs.
    usual: Option<State>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes that have stopped answering.
    silent: Vec<String>,
    /// The nodes that were rebooted, and are still out of service.
    names: Vec<String>,
    /// The same, each with what `reboot-node-test` takes.
    nodes: Vec<RebootedNode>,
    /// The cluster has an account for dummy jobs.
    can_test: bool,
}

#[async_trait]
impl TypedProbe for Rebooted {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "reboot.rebooted"
    }

    async fn read(&self, cx: Context<'_>, input: Input, _: &mut Notes) -> Result<Facts, Problem> {
        let before = input.before.0.ok_or(Problem::new(
            "There are no earlier boot ids to compare with.",
            "Give a `reboot.boots` step as `before`.",
        ))?;
        let idle = input.idle.0.map(|idle| idle.states).unwrap_or_default();
        let elapsed = (chrono::Utc::now() - before.at).to_std().unwrap_or_default();
        let listed = Listed::of(cx, &input.nodes).await?;
        // One that is back in service has had its test, or is past it.
        let out = listed.nodes.iter().filter(|node| cx.scheduler.stays_out(node)).map(|node| &node.name);
        let out: Vec<_> = out.chain(listed.away(cx)).collect();
        let mut facts = Facts::default();
        for (&name, now) in out.iter().zip(boots(cx, &out).await) {
            let old = before.states.get(name).or(idle.get(name));
            match (old, now) {
                (_, Some(now)) if old.map_or(now.uptime < elapsed, |old| old.boot.id != now.id) => {
                    // Jobs have mounts of their own, so the empty node is the better measure.
                    let usual = idle.get(name).filter(|idle| idle.boot.id != now.id).or(old).cloned();
                    facts.rebooted.push(RebootedNode { node: name.clone(), before: old.cloned(), usual });
                }
                (_, Some(_)) => {}
                (Some(_), None) => facts.silent.push(name.clone()),
                (None, None) => facts.never_read.push(name.clone()),
            }
        }
        facts.rebooted.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(facts)
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.rebooted.is_empty() || !facts.silent.is_empty()
    }

    fn results(&self, facts: &Facts, view: View<'_>) -> Results {
        Results {
            silent: facts.silent.clone(),
            names: facts.rebooted.iter().map(|one| one.node.clone()).collect(),
            nodes: facts.rebooted.clone(),
            can_test: view.settings.reboot.account.is_some(),
        }
    }

    fn render(&self, Facts { rebooted, silent, never_read }: &Facts, _: View<'_>) -> Shown {
        let (names, unanswered) = (hostlist::fold(rebooted.iter().map(|one| &one.node)), hostlist::fold(silent));
        let summary = match (silent.is_empty(), rebooted.is_empty()) {
            (true, true) => "No node that answers was rebooted.".into(),
            (true, false) => format!("Rebooted meanwhile: {names}. The first job there can fail."),
            (false, true) => format!("No answer over SSH from {unanswered}, as in a reboot."),
            (false, false) => {
                format!("No answer over SSH from {unanswered}, as in a reboot. Rebooted meanwhile: {names}.")
            }
        };
        let unseen = format!("A reboot of {} cannot be seen: SSH has never answered.", hostlist::fold(never_read));
        Shown::new(summary).show_all((!never_read.is_empty()).then_some(Block::Warning(unseen)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Args;

    #[test]
    fn a_step_that_an_earlier_release_stored_is_taken_whole_and_a_failed_one_is_none() {
        let boot = json!({"host": "n1", "kernel": "6.1", "id": "a", "uptime": {"secs": 9, "nanos": 0}, "memory_mb": 1, "mounts": []});
        let stored = json!({"ok": true, "ran": true, "summary": "", "at": "2026-01-01T00:00:00Z",
                            "states": {"n1": {"boot": boot, "registered": null}}});
        let args = Args::default().with("nodes", "n1").with("before", stored).with("idle", json!({"ok": false}));
        let input: Input = args.parse().unwrap();
        assert_eq!((input.before.0.unwrap().states["n1"].boot.id.as_str(), input.idle.0.is_none()), ("a", true));
    }
}
