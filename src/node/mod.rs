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

use crate::cluster::{Block, Operation, Outcome, hostlist};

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
