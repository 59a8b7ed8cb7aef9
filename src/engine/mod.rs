//! Runs of runbooks. All of their state is in PostgreSQL, so any instance can take up any run.

mod answer;
mod batches;
mod children;
mod control;
pub mod incidents;
mod look_up;
mod paperwork;
mod pasted;
mod run;
mod start;
mod tick;
mod worker;

pub use answer::{Decision, offered};
pub use control::StepAction;
pub use incidents::resolve_unattended;
pub use pasted::PasteOpening;
pub use run::{Run, RunStatus, StepRecord, StepStatus};
use sqlx::PgPool;
pub use start::{TypedParams, start_leading_steps};
pub use worker::{Wakeups, work};

use crate::{fleet::Fleet, runbook::Catalogue};

pub struct Engine {
    pub pool: PgPool,
    pub fleet: Fleet,
    pub catalogue: Catalogue,
}
