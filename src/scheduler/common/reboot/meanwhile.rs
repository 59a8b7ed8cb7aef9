//! Noticing that nodes were rebooted by hand while they were out for maintenance.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::state::earlier;
use crate::{
    cluster::{Args, Block, Context, Outcome, Probe, Problem, Time, hostlist, in_parallel},
    node::boot::Boot,
    scheduler::common::nodes::Listed,
};

/// As `reboot.baseline` gives it, so that it can be passed on as `before`.
#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub boot: Boot,
    registered: Option<Time>,
}

pub type States = BTreeMap<String, State>;

async fn boots(cx: Context<'_>, names: &[&String]) -> Vec<Option<Boot>> {
    in_parallel(names.iter().map(|name| Boot::of(cx, name))).await.into_iter().map(Result::ok).collect()
}

pub struct Boots;

#[async_trait]
impl Probe for Boots {
    fn name(&self) -> &'static str {
        "reboot.boots"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (at, mut states, mut silent) = (chrono::Utc::now(), States::new(), Vec::new());
        let nodes = Listed::of(cx, &args.nodes()?).await?.nodes;
        let found = boots(cx, &Vec::from_iter(nodes.iter().map(|node| &node.name))).await;
        for (node, boot) in nodes.into_iter().zip(found) {
            match boot {
                Some(boot) => drop(states.insert(node.name, State { boot, registered: node.booted })),
                None => silent.push(node.name),
            }
        }
        let read = if states.is_empty() { "no node".into() } else { hostlist::fold(states.keys()) };
        let mut outcome = Outcome::found(format!("Stored the boot id, memory and mounts of {read}."));
        if !silent.is_empty() {
            outcome.blocks.push(Block::Warning(format!("No answer over SSH from {}.", hostlist::fold(silent))));
        }
        Ok(outcome.with("states", states).with("at", at))
    }
}

pub struct Rebooted;

#[async_trait]
impl Probe for Rebooted {
    fn name(&self) -> &'static str {
        "reboot.rebooted"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "before", "idle"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (before, since): (States, Time) =
            earlier(args, "before", "states").zip(earlier(args, "before", "at")).ok_or(Problem::new(
                "There are no earlier boot ids to compare with.",
                "Give a `reboot.boots` step as `before`.",
            ))?;
        let idle: States = earlier(args, "idle", "states").unwrap_or_default();
        let elapsed = (chrono::Utc::now() - since).to_std().unwrap_or_default();
        let listed = Listed::of(cx, &args.nodes()?).await?;
        // One that is back in service has had its test, or is past it.
        let out = listed.nodes.iter().filter(|node| cx.scheduler.stays_out(node)).map(|node| &node.name);
        let out: Vec<_> = out.chain(listed.away(cx)).collect();
        let (mut rebooted, mut silent, mut never_read) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (&name, now) in out.iter().zip(boots(cx, &out).await) {
            let old = before.get(name).or(idle.get(name));
            match (old, now) {
                (_, Some(now)) if old.map_or(now.uptime < elapsed, |old| old.boot.id != now.id) => {
                    // Jobs have mounts of their own, so the empty node is the better measure.
                    let usual = idle.get(name).filter(|idle| idle.boot.id != now.id).or(old);
                    rebooted.insert(name.clone(), serde_json::json!({"node": name, "before": old, "usual": usual}));
                }
                (_, Some(_)) => {}
                (Some(_), None) => silent.push(name),
                (None, None) => never_read.push(name),
            }
        }
        let mut outcome = match (&silent[..], hostlist::fold(rebooted.keys())) {
            ([], none) if none.is_empty() => Outcome::none("No node that answers was rebooted."),
            ([], names) => Outcome::found(format!("Rebooted meanwhile: {names}. The first job there can fail.")),
            (_, names) => {
                let others = if names.is_empty() { names } else { format!(" Rebooted meanwhile: {names}.") };
                Outcome::found(format!("No answer over SSH from {}, as in a reboot.{others}", hostlist::fold(&silent)))
            }
        };
        if !never_read.is_empty() {
            let names = hostlist::fold(never_read);
            outcome.blocks.push(Block::Warning(format!("A reboot of {names} cannot be seen: SSH has never answered.")));
        }
        let outcome = outcome.with("silent", silent).with("names", Vec::from_iter(rebooted.keys()));
        Ok(outcome
            .with("nodes", Vec::from_iter(rebooted.values()))
            .with("can_test", cx.settings.reboot.account.is_some()))
    }
}
