//! A node before and after its reboot.

use async_trait::async_trait;

use super::{ask, only_name, only_node};
use crate::{
    cluster::{
        Args, Block, Context, Need, NodeState, Outcome, Place, Probe, Problem, Read, Row, Table, hostlist, in_parallel,
        shell, words,
    },
    node::{
        boot::{self, Boot},
        processes,
    },
};

/// What a reboot wipes: the processes, the mounts and the kernel's messages.
pub struct Baseline;

pub fn subject(node: &str, boot: Option<&Boot>) -> String {
    format!("node {node} boot {}", boot.map_or("unknown", |boot| &boot.id))
}

#[async_trait]
impl Probe for Baseline {
    fn name(&self) -> &'static str {
        "reboot.baseline"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let name = only_name(args)?;
        let boot = Boot::of(cx, &name).await?;
        let (snapshot, messages, known) = tokio::join!(
            processes::snapshot(cx, &name),
            cx.read(Read::on_node(&name, "end_of_dmesg").using(boot::LIBRARY)),
            only_node(cx, args)
        );
        messages.text()?;
        let count = words::count(snapshot?.processes.len(), "process");
        let mut outcome =
            Outcome::found(format!("Stored the state of {name}: {count}, its mounts and the kernel's messages."));
        outcome.covers.push(subject(&name, Some(&boot)));
        let registered = known.ok().and_then(|node| node.booted);
        Ok(outcome.show(table(&[("", &boot)])).with("boot", boot).with("registered", registered))
    }
}

/// The same for several hosts.
pub struct Baselines;

pub fn need(host: &str, boot: Option<&Boot>) -> Need {
    let (probe, label) = (Baselines.name().into(), "State of the host".into());
    Need { probe, item: host.into(), subject: subject(host, boot), label }
}

#[async_trait]
impl Probe for Baselines {
    fn name(&self) -> &'static str {
        "node.state"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (hosts, mut outcome, mut stored) = (args.nodes()?, Outcome::found(""), Vec::new());
        let each: Vec<_> = hosts.iter().map(|host| Args::default().with("nodes", [host])).collect();
        for (host, read) in hosts.iter().zip(in_parallel(each.iter().map(|one| Baseline.run(cx, one))).await) {
            match read {
                Ok(one) => {
                    stored.push(host);
                    outcome.covers.extend(one.covers);
                    outcome.blocks.extend(one.blocks);
                }
                Err(problem) => outcome.miss(subject(host, None), problem),
            }
        }
        let stored = if stored.is_empty() { "no host".into() } else { hostlist::fold(stored) };
        outcome.summary = format!("Stored the processes, mounts and kernel messages of {stored}.");
        Ok(outcome)
    }
}

fn table(boots: &[(&str, &Boot)]) -> Block {
    let rows = boots.iter().map(|(when, boot)| {
        let uptime = words::span(chrono::TimeDelta::from_std(boot.uptime).unwrap_or_default());
        let mounts = words::shorten(&boot.mounts.join(", "), 500);
        let cells =
            [boot.id.chars().take(8).collect(), uptime, boot.kernel.clone(), words::megabytes(boot.memory_mb), mounts];
        Row::new([format!("{} {when}", boot.host)].into_iter().chain(cells))
    });
    Block::Table(Table::new("", &["Node", "Boot id", "Up for", "Kernel", "Memory", "Mounts"], rows))
}

/// A result of an earlier step that was passed whole. A hung node has none.
pub fn earlier<T: serde::de::DeserializeOwned>(args: &Args, step: &str, result: &str) -> Option<T> {
    serde_json::from_value(args.0.get(step)?.get(result)?.clone()).ok()
}

/// A short reboot never shows as down, so the scheduler's word alone proves nothing.
pub struct Back;

#[async_trait]
impl Probe for Back {
    fn name(&self) -> &'static str {
        "reboot.back"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "before"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (name, daemon) = (only_name(args)?, cx.scheduler.rebooting().daemon());
        let not_yet = |why: String| Ok(Outcome::none(format!("{name} stays offline: {why}.")).with("back", false));
        let Ok(boot) = Boot::of(cx, &name).await else { return not_yet("it does not answer over SSH".into()) };
        if earlier::<Boot>(args, "before", "boot").is_some_and(|before| before.id == boot.id) {
            return not_yet("its boot id is the same, so it has not rebooted".into());
        }
        if ask(cx, Place::Node(name.clone()), shell::line("pgrep -x", [daemon])).await.is_err() {
            return not_yet(format!("{daemon} does not run"));
        }
        let node = only_node(cx, args).await?;
        // Resumed before it has registered its new boot, Slurm would call the reboot unexpected.
        let stale = node.booted.is_some() && node.booted == earlier(args, "before", "registered");
        if stale || matches!(node.state, NodeState::NotResponding | NodeState::Unknown) {
            return not_yet(format!("{} has not heard from it", cx.scheduler.title()));
        }
        let rebooted = if earlier::<Boot>(args, "before", "boot").is_some() { "has rebooted and " } else { "" };
        let summary =
            format!("{name} {rebooted}answers over SSH. {daemon} runs, and {} hears from it.", cx.scheduler.title());
        Ok(Outcome::found(summary).with("back", true))
    }
}

pub struct AsBefore;

#[async_trait]
impl Probe for AsBefore {
    fn name(&self) -> &'static str {
        "reboot.as_before"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "before"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let name = only_name(args)?;
        let before: Boot = earlier(args, "before", "boot").ok_or_else(|| {
            let what = format!("{name} could not be read before its reboot, so there is nothing to compare with.");
            Problem::new(what, "Look at its memory and mounts yourself, then skip this step.")
        })?;
        let now = Boot::of(cx, &name).await?;
        let lacks = now.lacks(&before);
        let outcome = match lacks.is_empty() {
            true => Outcome::none(format!("{name} has its memory and mounts as before.")),
            false => Outcome::found(format!("{name} stays offline: {}.", words::shorten(&lacks.join("; "), 500))),
        };
        Ok(outcome.with("same", lacks.is_empty()).show(table(&[("before", &before), ("now", &now)])))
    }
}
