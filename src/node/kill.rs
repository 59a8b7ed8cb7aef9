//! Single processes: the evidence to store before a kill, the commands, and who is still alive.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::processes::{self, Tree};
use crate::cluster::{
    Block, Commands, Context, EntryId, Need, Notes, Problem, ProcessKey, Read, Shown, Snapshot, TypedProbe, View,
    arguments::OnProcesses, in_parallel, shell, words,
};

pub const LIBRARY: &str = include_str!("kill.sh");

fn call(function: &'static str, key: &ProcessKey) -> String {
    shell::line(function, [key.pid.to_string(), key.start_ticks.to_string(), key.uid.to_string(), key.boot_id.clone()])
}

pub fn commands(key: &ProcessKey) -> Commands {
    Commands::on_node(&key.node, call("same_process", key), call("term_then_kill", key))
}

pub fn need(key: &ProcessKey) -> Need {
    Need {
        probe: Details.name().into(),
        item: key.to_string(),
        subject: key.to_string(),
        label: "Command line and open files".into(),
    }
}

/// One for each node that the keys name.
pub async fn snapshots(cx: Context<'_>, keys: &[ProcessKey]) -> Result<BTreeMap<String, Snapshot>, Problem> {
    let nodes = BTreeSet::from_iter(keys.iter().map(|key| key.node.as_str()));
    let snapshots = in_parallel(nodes.into_iter().map(|node| processes::snapshot(cx, node))).await;
    snapshots.into_iter().map(|snapshot| snapshot.map(|snapshot| (snapshot.node.clone(), snapshot))).collect()
}

pub struct Details;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stored {
    process: ProcessKey,
    evidence: EntryId,
}

#[async_trait]
impl TypedProbe for Details {
    type Input = OnProcesses;
    type Output = Vec<Stored>;
    type Results = ();

    fn name(&self) -> &'static str {
        "node.process_details"
    }

    async fn read(&self, cx: Context<'_>, input: OnProcesses, notes: &mut Notes) -> Result<Vec<Stored>, Problem> {
        let keys = input.processes;
        let snapshots = snapshots(cx, &keys).await?;
        let reads =
            keys.iter().map(|key| cx.read(Read::on_node(&key.node, call("process_details", key)).using(LIBRARY)));
        let mut stored = Vec::new();
        for (key, answer) in keys.iter().zip(in_parallel(reads).await) {
            match answer.text().and(snapshots[&key.node].no_commands.clone().map_or(Ok(()), Err)) {
                Ok(()) => {
                    notes.cover(key.to_string());
                    stored.push(Stored { process: key.clone(), evidence: answer.evidence });
                }
                Err(problem) => notes.miss(key.to_string(), problem),
            }
        }
        Ok(stored)
    }

    fn results(&self, _: &Vec<Stored>, _: View<'_>) {}

    fn render(&self, stored: &Vec<Stored>, _: View<'_>) -> Shown {
        let excerpts = stored.iter().map(|Stored { process, evidence }| Block::Excerpt {
            title: format!("Process {} on {}", process.pid, process.node),
            evidence: *evidence,
        });
        Shown::new(format!("Stored the details of {}.", words::count(stored.len(), "process"))).show_all(excerpts)
    }
}

/// Which of the processes that were seen earlier are still alive.
pub struct Survivors;

#[derive(Serialize, JsonSchema)]
pub struct Gone {
    /// None of them is alive.
    gone: bool,
}

#[async_trait]
impl TypedProbe for Survivors {
    type Input = OnProcesses;
    /// By node.
    type Output = BTreeMap<String, Tree>;
    type Results = Gone;

    fn name(&self) -> &'static str {
        "node.survivors"
    }

    async fn read(&self, cx: Context<'_>, input: OnProcesses, _: &mut Notes) -> Result<Self::Output, Problem> {
        let alive = |(node, snapshot): (String, Snapshot)| {
            (node, Tree::of(&snapshot.trees(input.processes.iter().filter_map(|key| Some(snapshot.living(key)?.pid)))))
        };
        Ok(snapshots(cx, &input.processes).await?.into_iter().map(alive).collect())
    }

    fn found(&self, alive: &Self::Output) -> bool {
        alive.values().any(|tree| tree.total > 0)
    }

    fn results(&self, alive: &Self::Output, _: View<'_>) -> Gone {
        Gone { gone: !self.found(alive) }
    }

    fn render(&self, alive: &Self::Output, _: View<'_>) -> Shown {
        let summary = match alive.values().map(|tree| tree.total).sum() {
            0 => "All of its processes are gone.".into(),
            count => {
                format!("{} outlived the job. Only a reboot ends a process in state D.", words::count(count, "process"))
            }
        };
        Shown::new(summary).show_all(alive.iter().map(|(node, tree)| tree.block(format!("Still on {node}"))))
    }
}
