//! Operations written once, on top of what each scheduler supplies.

mod drain;
mod end_jobs;
mod job_evidence;
mod jobs;
mod nodes;

pub use nodes::Mended;

use crate::cluster::Operation::{self, Change, Probe};

pub const OPERATIONS: &[Operation] = &[
    Probe(&nodes::Nodes),
    Probe(&Mended),
    Probe(&jobs::JobsOn),
    Probe(&job_evidence::Record),
    Probe(&job_evidence::Processes),
    Probe(&job_evidence::Output),
    Change(&drain::Drain),
    Change(&drain::Resume),
    Change(&end_jobs::EndJobs),
];
