//! One folder for each scheduler, and `common` for the operations that all of them share.

pub mod common;
mod slurm;

use crate::cluster::Scheduler;

pub const ALL: &[&dyn Scheduler] = &[&slurm::Slurm];

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|scheduler| scheduler.name()).collect()
}
