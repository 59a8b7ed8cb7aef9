//! Runs of runbooks. All of their state is in PostgreSQL, so any instance can take up any run.

mod answer;
mod back;
mod batches;
mod children;
mod control;
pub mod incidents;
mod line;
mod look_up;
mod paperwork;
mod pasted;
mod policy;
mod premise;
mod question;
mod reread;
mod restore;
mod rolling;
mod run;
mod start;
mod swept;
mod tick;
mod watch;
mod worker;

pub use answer::Decision;
pub use back::WayBack;
pub use control::StepAction;
pub use incidents::resolve_unattended;
pub use paperwork::heed_fault;
pub use pasted::PasteOpening;
pub use premise::Lapsed;
pub use question::{Question, Recommendation, purge_questions};
pub use restore::void_restored_confirmations;
pub use rolling::{Progress, Rollout, Stage};
pub use run::{Run, RunStatus, StepRecord, StepStatus};
use sqlx::PgPool;
use start::start_leading_steps;
pub use start::{TypedParams, read_params};
pub use watch::Watch;
pub use worker::{Wakeups, work};

use crate::{fleet::Fleet, runbook::Catalogue};

pub struct Engine {
    pub pool: PgPool,
    pub fleet: Fleet,
    pub catalogue: Catalogue,
}
