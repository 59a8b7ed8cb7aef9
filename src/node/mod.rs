//! What can be read on any Linux node. Which job owns what comes in as data.

pub mod boot;
mod fan_out;
pub mod file_systems;
pub mod files;
pub mod health;
pub mod kill;
pub mod memory;
mod pasted;
mod previous_boot;
pub mod processes;
mod vitals;

pub use pasted::FORMATS;

use crate::cluster::Operation;

pub const OPERATIONS: &[Operation] = &[
    Operation::Probe(&vitals::Vitals),
    Operation::Probe(&previous_boot::PreviousBoot),
    Operation::Probe(&file_systems::FileSystems),
    Operation::Probe(&health::Health),
    Operation::Probe(&health::Parts),
    Operation::Probe(&health::HealthCheck),
    Operation::Probe(&fan_out::FanOut),
    Operation::Probe(&kill::Details),
    Operation::Probe(&kill::Survivors),
];
