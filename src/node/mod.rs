//! What can be read on any Linux node. Which job owns what comes in as data.

pub mod boot;
mod fan_out;
mod file_systems;
pub mod files;
pub mod kill;
pub mod memory;
mod pasted;
mod previous_boot;
pub mod processes;
mod vitals;

pub use pasted::FORMATS;

use crate::cluster::{Block, Operation, Outcome, Problem, hostlist};

pub const OPERATIONS: &[Operation] = &[
    Operation::Probe(&vitals::Vitals),
    Operation::Probe(&previous_boot::PreviousBoot),
    Operation::Probe(&file_systems::FileSystems),
    Operation::Probe(&fan_out::FanOut),
    Operation::Probe(&kill::Details),
    Operation::Probe(&kill::Survivors),
];

/// One cause on many nodes looks the same on each, and a storm must not become a storm of SSH.
const SAMPLE: usize = 20;

/// The nodes that a probe should visit. Says so in `outcome` if that is not all of them.
pub fn sample<'a>(nodes: &'a [String], outcome: &mut Outcome) -> &'a [String] {
    let (visited, rest) = nodes.split_at(nodes.len().min(SAMPLE));
    if !rest.is_empty() {
        outcome
            .blocks
            .push(Block::Warning(format!("Read on {SAMPLE} nodes only. Not read: {}.", hostlist::fold(rest))));
    }
    visited
}

/// As `Outcome::summarise`, for a probe that took a `sample` of `nodes`. What it found there is
/// found, but finding nothing says nothing about the rest.
pub fn summarise(nodes: &[String], outcome: &mut Outcome, found: Option<String>, nothing: &str, unread: &str) {
    if found.is_none() && nodes.len() > SAMPLE {
        let what = format!("Only the first {SAMPLE} of {} nodes were looked at.", nodes.len());
        outcome.doubt(Problem::new(what, format!("Run this for the others, {SAMPLE} at a time.")));
    }
    outcome.summarise(found, nothing, unread);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Certainty;

    #[test]
    fn finding_nothing_on_some_nodes_is_not_finding_nothing() {
        let certainty = |nodes: &str, found: Option<&str>| {
            let mut outcome = Outcome::none("");
            summarise(&hostlist::expand(nodes).unwrap(), &mut outcome, found.map(Into::into), "", "");
            outcome.certainty
        };
        assert_eq!(certainty("n[1-20]", None), Certainty::None);
        assert_eq!(certainty("n[1-21]", None), Certainty::Unknown);
        assert_eq!(certainty("n[1-21]", Some("/ is full")), Certainty::Found);
    }
}
