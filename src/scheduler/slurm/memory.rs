//! A node's memory beside slurm.conf and beside its peers.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ask, nodes};
use crate::{
    cluster::{
        Block, Context, Diagnosis, Node, NodeState, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View,
        arguments::OnNodes, hostlist, in_parallel,
    },
    node::memory::{self, Hardware},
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

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    nodes: Vec<Figures>,
    /// Of those nodes and of their peers.
    hardware: Vec<(String, Hardware)>,
}

/// In MB.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Figures {
    node: String,
    configured: u64,
    /// What the controller was told when it drained the node.
    registered: Option<u64>,
    usable: u64,
    /// The slots in which a peer has more.
    lacking: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// One for each node that has less memory than slurm.conf says.
    proposals: Vec<Proposal>,
    /// One of those lacks a module, or more memory than a kernel reserves.
    lost_hardware: bool,
    /// Those that lack a module which their peers have.
    missing_dimms: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Proposal {
    node: String,
    /// A safe RealMemory.
    megabytes: u64,
    /// Its RealMemory now.
    configured: u64,
}

impl Figures {
    /// A little under, so that the next kernel's reservation does not drain it again.
    fn safe(&self) -> u64 {
        self.usable.saturating_mul(99) / 100
    }

    fn is_short(&self) -> bool {
        self.usable < self.configured
    }

    fn is_far_short(&self) -> bool {
        self.configured.saturating_sub(self.usable) as f64 > self.configured as f64 * SMALL_SHORTFALL
    }
}

impl Facts {
    fn short(&self) -> impl Iterator<Item = &Figures> {
        self.nodes.iter().filter(|own| own.is_short())
    }
}

#[async_trait]
impl TypedProbe for Memory {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.memory"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Facts, Problem> {
        let (all, visited) = (nodes::all(cx).await?, notes.sample(&input.nodes));
        let (asked, others): (Vec<_>, Vec<_>) = all.iter().partition(|node| visited.contains(&node.name));
        let is_alike = |one: &Node, other: &Node| (one.cores, one.memory_mb) == (other.cores, other.memory_mb);
        let is_peer = |other: &&Node| {
            (other.state.in_service() || (other.closed && other.state != NodeState::NotResponding))
                && asked.iter().any(|own| is_alike(own, other))
        };
        let read: Vec<_> = asked.iter().copied().chain(others.into_iter().filter(is_peer).take(MAX_PEERS)).collect();
        let (hardware, usable) = tokio::join!(
            in_parallel(read.iter().map(|node| memory::hardware(cx, &node.name))),
            in_parallel(asked.iter().map(|node| usable(cx, &node.name))),
        );
        let mut nodes = Vec::new();
        for ((node, usable), own) in asked.iter().zip(usable).zip(&hardware) {
            let Ok(usable) = usable.map_err(|problem| notes.doubt(problem)) else { continue };
            let peers = read.iter().zip(&hardware).skip(asked.len()).filter(|(peer, _)| is_alike(node, peer));
            let registered = node.reason_text().split_once("reported:").and_then(|(_, rest)| rest.split(' ').next());
            nodes.push(Figures {
                node: node.name.clone(),
                configured: node.memory_mb.unwrap_or_default(),
                registered: registered.and_then(|figure| figure.parse().ok()),
                usable,
                lacking: lacking(own, peers.map(|(_, hardware)| hardware)),
            });
        }
        Ok(Facts { nodes, hardware: read.iter().map(|node| node.name.clone()).zip(hardware).collect() })
    }

    fn found(&self, facts: &Facts) -> bool {
        facts.short().next().is_some()
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        let propose =
            |own: &Figures| Proposal { node: own.node.clone(), megabytes: own.safe(), configured: own.configured };
        Results {
            proposals: facts.short().map(propose).collect(),
            lost_hardware: facts.short().any(|own| !own.lacking.is_empty() || own.is_far_short()),
            missing_dimms: facts.short().filter(|own| !own.lacking.is_empty()).map(|own| own.node.clone()).collect(),
        }
    }

    fn render(&self, facts: &Facts, view: View<'_>) -> Shown {
        let first = facts.short().next().map(explain);
        let found = first.clone().map(|first| match hostlist::fold(facts.short().skip(1).map(|own| &own.node)) {
            none if none.is_empty() => first,
            others => format!("{first} Also short of memory: {others}."),
        });
        let columns = ["Node", "Configured", "Registered", "Real", "Safe value"];
        view.summarise(found, "It has all the memory that slurm.conf says.", "The memory was not read on every node.")
            .diagnose(first.map(Diagnosis::plain))
            .show(Block::Table(Table::new("In MB", &columns, facts.nodes.iter().map(row))))
            .show(Block::Table(folded(&facts.hardware)))
    }
}

fn lacking<'a>(own: &Hardware, peers: impl Iterator<Item = &'a Hardware>) -> Vec<String> {
    let fullest = peers.filter_map(|peer| peer.modules.as_ref().ok()).max_by_key(|all| all.values().sum::<u64>());
    let Some((peer, own)) = fullest.zip(own.modules.as_ref().ok()) else { return Vec::new() };
    peer.iter()
        .filter(|(slot, size)| own.get(*slot).is_none_or(|own| own < size))
        .map(|(slot, _)| slot.clone())
        .collect()
}

fn explain(own: &Figures) -> String {
    let start = format!("{} has {} MB of the {} MB configured", own.node, own.usable, own.configured);
    let lost = own.lacking.join(", ");
    match (lost.is_empty(), own.is_far_short()) {
        (false, _) => format!("{start}. It has lost hardware: unlike its peers, it lacks the modules in {lost}."),
        (true, false) => format!("{start}. No module is seen missing: the configured value is a little too high."),
        (true, true) => format!("{start}. That is more than a kernel reserves, so it has probably lost hardware."),
    }
}

fn row(own: &Figures) -> Row {
    let figures = [Some(own.configured), own.registered, Some(own.usable), own.is_short().then(|| own.safe())];
    let figures = figures.map(|figure| figure.map_or("–".into(), |figure| figure.to_string()));
    Row::new([own.node.clone()].into_iter().chain(figures)).marked(own.is_short())
}

/// Nodes with the same answer share a row.
fn folded(hardware: &[(String, Hardware)]) -> Table {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (node, own) in hardware {
        let answers = [
            ("free", own.total_mb.clone().map(|mb| format!("{:.1} GB", mb as f64 / 1024.0))),
            ("dmidecode", own.modules.as_ref().map(memory::describe).map_err(Clone::clone)),
            ("lshw", own.banks.clone()),
        ];
        for (tool, answer) in answers {
            groups.entry((tool, answer.unwrap_or_else(|problem| problem.what))).or_default().push(node);
        }
    }
    let rows = groups.into_iter().map(|((tool, answer), names)| Row::new([tool.into(), hostlist::fold(names), answer]));
    Table::new("Beside its peers", &["Tool", "Nodes", "Answer"], rows)
}
