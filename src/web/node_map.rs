//! A cluster's nodes on the overview, in about the same space whatever their number.

use sqlx::PgConnection;
use strum::VariantArray;

use crate::{
    cluster::{Node, NodeState, hostlist, words},
    inventory,
};

/// Up to this many nodes are all drawn with their names.
const FEW_NODES: usize = 120;
/// Of a larger cluster, those in trouble are, up to this many.
const MAX_NAMED: usize = 16;
const MAX_DOTS: usize = 1000;
const WORST_FIRST: [NodeState; 6] = [
    NodeState::NotResponding,
    NodeState::Down,
    NodeState::Overloaded,
    NodeState::Draining,
    NodeState::Drained,
    NodeState::Unknown,
];

pub struct NodeMap {
    pub counts: Vec<(NodeState, usize)>,
    pub dots: Vec<Dot>,
    pub nodes_per_dot: usize,
    pub named: Vec<Node>,
    /// The host list of each troubled state, if those nodes are too many to name.
    pub troubled: Vec<(NodeState, String)>,
}

/// Neighbouring nodes, shown as the worst of them.
pub struct Dot {
    pub node: String,
    pub state: NodeState,
    pub title: String,
}

impl NodeMap {
    pub async fn of(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Self> {
        let nodes = inventory::states(db, cluster).await?;
        let names_in = |wanted| nodes.iter().filter(move |(_, state)| *state == wanted).map(|(name, _)| name.as_str());
        let counts = NodeState::VARIANTS.iter().map(|&state| (state, names_in(state).count()));
        let (few, nodes_per_dot) = (nodes.len() <= FEW_NODES, nodes.len().div_ceil(MAX_DOTS).max(1));
        let mut named: Vec<_> = match few {
            true => nodes.iter().map(|(name, _)| name.as_str()).collect(),
            false => WORST_FIRST.into_iter().flat_map(names_in).collect(),
        };
        let mut troubled = Vec::new();
        if !few && named.len() > MAX_NAMED {
            named.clear();
            troubled.extend(WORST_FIRST.map(|state| (state, hostlist::fold(names_in(state)))));
            troubled.retain(|(_, list)| !list.is_empty());
        }
        Ok(Self {
            counts: counts.filter(|(_, count)| *count > 0).collect(),
            dots: if few { Vec::new() } else { nodes.chunks(nodes_per_dot).filter_map(Dot::of).collect() },
            nodes_per_dot,
            named: inventory::named(db, cluster, &named).await?,
            troubled,
        })
    }
}

impl Dot {
    fn of(nodes: &[(String, NodeState)]) -> Option<Self> {
        let healthy = [NodeState::Busy, NodeState::Idle, NodeState::Off];
        let (node, state) =
            WORST_FIRST.iter().chain(&healthy).find_map(|worst| nodes.iter().find(|n| n.1 == *worst))?;
        let title = match nodes {
            [(first, _), .., (last, _)] => {
                let alike = nodes.iter().filter(|(_, other)| other == state).count();
                format!("{first} to {last}: {} {}", words::count(alike, "node"), state.label())
            }
            _ => format!("{node}: {}", state.label()),
        };
        Some(Self { node: node.clone(), state: *state, title })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_sick_node_hides_behind_its_neighbours() {
        for &state in NodeState::VARIANTS.iter().filter(|state| ![NodeState::Idle, NodeState::Off].contains(state)) {
            let nodes = [("a", NodeState::Idle), ("b", state), ("c", NodeState::Busy)];
            let dot = Dot::of(&nodes.map(|(name, state)| (name.to_owned(), state))).unwrap();
            assert_eq!((dot.node.as_str(), dot.state), ("b", state));
        }
    }
}
