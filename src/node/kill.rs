//! Single processes: the evidence to store before a kill, the commands, and who is still alive.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::processes;
use crate::cluster::{
    Args, Block, Commands, Context, Need, Outcome, Probe, Problem, ProcessKey, Read, Snapshot, in_parallel, shell,
    words,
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

#[async_trait]
impl Probe for Details {
    fn name(&self) -> &'static str {
        "node.process_details"
    }

    fn params(&self) -> &'static [&'static str] {
        &["processes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let keys = args.processes()?;
        let snapshots = snapshots(cx, &keys).await?;
        let reads =
            keys.iter().map(|key| cx.read(Read::on_node(&key.node, call("process_details", key)).using(LIBRARY)));
        let mut outcome = Outcome::found("");
        for (key, answer) in keys.iter().zip(in_parallel(reads).await) {
            match answer.text().and(snapshots[&key.node].no_commands.clone().map_or(Ok(()), Err)) {
                Ok(()) => {
                    outcome.covers.push(key.to_string());
                    outcome.blocks.push(Block::Excerpt {
                        title: format!("Process {} on {}", key.pid, key.node),
                        evidence: answer.evidence,
                    });
                }
                Err(problem) => outcome.miss(key.to_string(), problem),
            }
        }
        outcome.summary = format!("Stored the details of {}.", words::count(outcome.covers.len(), "process"));
        Ok(outcome)
    }
}

/// Which of the processes that were seen earlier are still alive.
pub struct Survivors;

#[async_trait]
impl Probe for Survivors {
    fn name(&self) -> &'static str {
        "node.survivors"
    }

    fn params(&self) -> &'static [&'static str] {
        &["processes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let keys = args.processes()?;
        let (mut blocks, mut alive) = (Vec::new(), 0);
        for (node, snapshot) in snapshots(cx, &keys).await? {
            let tree = snapshot.trees(keys.iter().filter_map(|key| Some(snapshot.living(key)?.pid)));
            alive += tree.len();
            blocks.push(Block::Table(processes::tree_table(format!("Still on {node}"), &tree)));
        }
        let outcome = match alive {
            0 => Outcome::none("All of its processes are gone."),
            _ => Outcome::found(format!(
                "{} outlived the job. Only a reboot ends a process in state D.",
                words::count(alive, "process")
            )),
        };
        Ok(Outcome { blocks, ..outcome }.with("gone", alive == 0))
    }
}
