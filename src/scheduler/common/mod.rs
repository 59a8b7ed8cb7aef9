//! Operations written once, on top of what each scheduler supplies.

pub mod appended;
mod change_jobs;
mod downtime;
pub mod drain;
mod failures;
mod hold_tasks;
mod job_evidence;
mod jobs;
mod leftovers;
mod mended;
mod nodes;
mod occupancy;
mod post_mortem;
mod progress;
mod reason;
pub mod reboot;
pub mod stuck;
pub mod tasks;

pub use job_evidence::needs as job_needs;
pub use jobs::table as job_table;
pub use mended::Mended;

use crate::cluster::Operation::{self, Change, Probe};

pub const OPERATIONS: &[Operation] = &[
    Probe(&nodes::Nodes),
    Probe(&reason::Reason),
    Probe(&Mended),
    Probe(&nodes::Emptied),
    Probe(&jobs::JobsOn),
    Probe(&occupancy::Where),
    Probe(&occupancy::Occupancy),
    Probe(&job_evidence::Record),
    Probe(&job_evidence::Processes),
    Probe(&job_evidence::Output),
    Change(&downtime::Reserve),
    Probe(&downtime::Window),
    Probe(&downtime::Returned),
    Change(&drain::Drain),
    Change(&drain::Resume),
    Probe(&progress::Progress),
    Probe(&leftovers::Classify),
    Probe(&post_mortem::WhyEnded),
    Probe(&failures::Failures),
    Change(&hold_tasks::HOLD),
    Change(&hold_tasks::RELEASE),
    Change(&change_jobs::END),
    Change(&change_jobs::ADJUST),
    Change(&leftovers::Kill),
];
