//! A node's memory beside slurm.conf and beside its peers.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::json;

use super::{ask, nodes};
use crate::{
    cluster::{
        Args, Block, Context, Diagnosis, Node, NodeState, Outcome, Probe, Problem, Read, Row, Table, hostlist,
        in_parallel,
    },
    node::{
        self,
        memory::{self, Hardware},
    },
};

const MAX_PEERS: usize = 20;
/// Kernels and firmware reserve up to a few percent. A lost module is more.
const SMALL_SHORTFALL: f64 = 0.04;

/// What slurmd would register now.
pub async fn usable(cx: Context<'_>, node: &str) -> Result<u64, Problem> {
    let text = ask(cx, Read::on_node(node, "slurmd -C")).await?;
    let figure = text.split_whitespace().find_map(|word| word.strip_prefix("RealMemory=")?.parse().ok());
    figure.ok_or(Problem::unreadable("slurmd -C", "it names no RealMemory"))
}

pub struct Memory;

#[async_trait]
impl Probe for Memory {
    fn name(&self) -> &'static str {
        "slurm.memory"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (names, all, mut outcome) = (args.nodes()?, nodes::all(cx).await?, Outcome::none(""));
        let visited = node::sample(&names, &mut outcome);
        let (subjects, others): (Vec<_>, Vec<_>) = all.iter().partition(|node| visited.contains(&node.name));
        let is_peer = |other: &&Node| {
            (other.state.in_service() || (other.closed && other.state != NodeState::NotResponding))
                && subjects.iter().any(|own| (own.cores, own.memory_mb) == (other.cores, other.memory_mb))
        };
        let read: Vec<_> = subjects.iter().copied().chain(others.into_iter().filter(is_peer).take(MAX_PEERS)).collect();
        let (hardware, usable) = tokio::join!(
            in_parallel(read.iter().map(|node| memory::hardware(cx, &node.name))),
            in_parallel(subjects.iter().map(|node| usable(cx, &node.name))),
        );
        let (mut rows, mut sentences, mut proposals) = (Vec::new(), Vec::new(), Vec::new());
        let mut lost_hardware = false;
        for ((node, usable), own) in subjects.iter().zip(usable).zip(&hardware) {
            let Ok(usable) = usable.map_err(|problem| outcome.doubt(problem)) else { continue };
            let configured = node.memory_mb.unwrap_or_default();
            let registered = node.reason_text().split_once("reported:").and_then(|(_, rest)| rest.split(' ').next());
            // A little under, so that the next kernel's reservation does not drain it again.
            let proposed = usable * 99 / 100;
            let short = usable < configured;
            let cells =
                [node.name.clone(), configured.to_string(), registered.unwrap_or("–").into(), usable.to_string()];
            rows.push(
                Row::new(cells.into_iter().chain([if short { proposed.to_string() } else { "–".into() }]))
                    .marked(short),
            );
            if short {
                let (sentence, is_lost) = explain(&node.name, configured, usable, own, &hardware[subjects.len()..]);
                sentences.push(sentence);
                lost_hardware |= is_lost;
                proposals.push(json!({"node": node.name, "megabytes": proposed}));
            }
        }
        outcome.diagnosis =
            sentences.first().map(|sentence| Diagnosis { sentence: sentence.clone(), cause: sentence.clone() });
        node::summarise(
            &names,
            &mut outcome,
            sentences.first().cloned(),
            "It has all the memory that slurm.conf says.",
            "The memory was not read on every node.",
        );
        outcome.blocks.push(Block::Table(Table::new(
            "In MB",
            &["Node", "Configured", "Registered", "Real", "Safe value"],
            rows,
        )));
        outcome = outcome.with("lost_hardware", lost_hardware);
        Ok(outcome.with("proposals", proposals).show(Block::Table(folded(&read, &hardware))))
    }
}

/// Also says whether the shortfall points to lost hardware.
fn explain(node: &str, configured: u64, usable: u64, own: &Hardware, peers: &[Hardware]) -> (String, bool) {
    let fullest =
        peers.iter().filter_map(|peer| peer.modules.as_ref().ok()).max_by_key(|modules| modules.values().sum::<u64>());
    let lost = fullest.zip(own.modules.as_ref().ok()).into_iter().flat_map(|(peer, own)| {
        peer.iter().filter(|(slot, size)| own.get(*slot).is_none_or(|own| own < size)).map(|(slot, _)| slot.as_str())
    });
    let (lost, start) =
        (lost.collect::<Vec<_>>().join(", "), format!("{node} has {usable} MB of the {configured} MB configured"));
    let is_small = (configured - usable) as f64 <= configured as f64 * SMALL_SHORTFALL;
    let sentence = match (lost.is_empty(), is_small) {
        (false, _) => format!("{start}. It has lost hardware: unlike its peers, it lacks the modules in {lost}."),
        (true, true) => format!("{start}. No module is seen missing: the configured value is a little too high."),
        (true, false) => format!("{start}. That is more than a kernel reserves, so it has probably lost hardware."),
    };
    (sentence, !lost.is_empty() || !is_small)
}

/// Nodes with the same answer share a row.
fn folded(nodes: &[&Node], hardware: &[Hardware]) -> Table {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (node, own) in nodes.iter().zip(hardware) {
        let answers = [
            ("free", own.total_mb.clone().map(|mb| format!("{:.1} GB", mb as f64 / 1024.0))),
            ("dmidecode", own.modules.as_ref().map(memory::describe).map_err(Clone::clone)),
            ("lshw", own.banks.clone()),
        ];
        for (tool, answer) in answers {
            groups.entry((tool, answer.unwrap_or_else(|problem| problem.what))).or_default().push(&node.name);
        }
    }
    let rows = groups.into_iter().map(|((tool, answer), names)| Row::new([tool.into(), hostlist::fold(names), answer]));
    Table::new("Beside its peers", &["Tool", "Nodes", "Answer"], rows)
}
