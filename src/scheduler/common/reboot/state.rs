//! Storing what a reboot wipes: the processes, the mounts and the kernel's messages.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{node_named, only_name};
use crate::{
    cluster::{
        Block, Context, Need, Notes, Problem, Read, Row, Shown, Table, Time, TypedProbe, View, arguments::OnNodes,
        hostlist, in_parallel, words,
    },
    node::{
        boot::{self, Boot},
        processes,
    },
};

/// Later steps take it as `before`. Runs store it, so a new field needs a default.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct State {
    /// Its boot id, memory and mounts. Pass the whole step as `before`.
    pub boot: Boot,
    /// When it booted, as far as the scheduler knows.
    pub registered: Option<Time>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stored {
    node: String,
    state: State,
    processes: usize,
}

async fn store(cx: Context<'_>, name: &str) -> Result<Stored, Problem> {
    let boot = Boot::of(cx, name).await?;
    let (snapshot, messages, known) = tokio::join!(
        processes::snapshot(cx, name),
        cx.read(Read::on_node(name, "end_of_dmesg").using(boot::LIBRARY)),
        node_named(cx, name)
    );
    messages.text()?;
    let state = State { boot, registered: known.ok().and_then(|node| node.booted) };
    Ok(Stored { node: name.into(), state, processes: snapshot?.processes.len() })
}

pub fn subject(node: &str, boot: Option<&Boot>) -> String {
    format!("node {node} boot {}", boot.map_or("unknown", |boot| &boot.id))
}

pub struct Baseline;

#[async_trait]
impl TypedProbe for Baseline {
    type Input = OnNodes;
    type Output = Stored;
    type Results = State;

    fn name(&self) -> &'static str {
        "reboot.baseline"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Stored, Problem> {
        let stored = store(cx, only_name(&input.nodes)?).await?;
        notes.cover(subject(&stored.node, Some(&stored.state.boot)));
        Ok(stored)
    }

    fn results(&self, stored: &Stored, _: View<'_>) -> State {
        stored.state.clone()
    }

    fn render(&self, Stored { node, state, processes }: &Stored, _: View<'_>) -> Shown {
        let count = words::count(*processes, "process");
        Shown::new(format!("Stored the state of {node}: {count}, its mounts and the kernel's messages."))
            .show(table([("", &state.boot)]))
    }
}

/// The same for several hosts.
pub struct Baselines;

pub fn need(host: &str, boot: Option<&Boot>) -> Need {
    let (probe, label) = (Baselines.name().into(), "State of the host".into());
    Need { probe, item: host.into(), subject: subject(host, boot), label }
}

#[async_trait]
impl TypedProbe for Baselines {
    type Input = OnNodes;
    type Output = Vec<Stored>;
    type Results = ();

    fn name(&self) -> &'static str {
        "node.state"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Stored>, Problem> {
        let mut all = Vec::new();
        for (host, read) in input.nodes.iter().zip(in_parallel(input.nodes.iter().map(|host| store(cx, host))).await) {
            match read {
                Ok(stored) => {
                    notes.cover(subject(host, Some(&stored.state.boot)));
                    all.push(stored);
                }
                Err(problem) => notes.miss(subject(host, None), problem),
            }
        }
        Ok(all)
    }

    fn results(&self, _: &Vec<Stored>, _: View<'_>) {}

    fn render(&self, all: &Vec<Stored>, _: View<'_>) -> Shown {
        let hosts = if all.is_empty() { "no host".into() } else { hostlist::fold(all.iter().map(|one| &one.node)) };
        Shown::new(format!("Stored the processes, mounts and kernel messages of {hosts}."))
            .show(table(all.iter().map(|one| ("", &one.state.boot))))
    }
}

pub fn table<'a>(boots: impl IntoIterator<Item = (&'a str, &'a Boot)>) -> Block {
    let rows = boots.into_iter().map(|(when, boot)| {
        let uptime = words::span(chrono::TimeDelta::from_std(boot.uptime).unwrap_or_default());
        let mounts = words::shorten(&boot.mounts.join(", "), 500);
        let cells =
            [boot.id.chars().take(8).collect(), uptime, boot.kernel.clone(), words::megabytes(boot.memory_mb), mounts];
        Row::new([format!("{} {when}", boot.host)].into_iter().chain(cells))
    });
    Block::Table(Table::new("", &["Node", "Boot id", "Up for", "Kernel", "Memory", "Mounts"], rows))
}
