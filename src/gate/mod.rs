//! The only way by which a change reaches a cluster.
//!
//! ```text
//! proposed ─▶ confirmed ─▶ sending ─▶ checking ─▶ succeeded
//!     ▲           │  └────▶ by-hand ──▶ │  ▲  └──▶ failed
//!     └───────────┘         sending ─▶ unknown ◀─ checking
//! ```
//!
//! A worker moves a change with `advance`; a person moves it with the functions of `people`. Both end in
//! `state::transition`, which holds the whole table of moves. The races considered:
//!
//! - Two workers, or a worker and a person: every write is made under a `Tenure`, which fails once
//!   anyone else has touched the run.
//! - The cluster changes after the confirmation: the plan is made again and must lie within the
//!   confirmed one. What changes after that is caught on the host, by each target's guard.
//! - A crash after arming: no intent is stored, so the ticket is never fired. The change is still
//!   `confirmed`, and goes through every check again.
//! - A crash or a freeze after the intent: the next worker only asks the host what happened, and
//!   cancels the ticket if it is unused. No path leads from `sending` back to a fire.
//! - A confirmation in advance: it stands in for a person only on a step's first plan, in the transaction
//!   that proposes it. Any later plan of that step waits for a person.
//! - A policy: it is a confirmation in advance whose owner, stops and budgets the intent checks again.
//! - A second person: where one is wanted, `awaiting-approval` lies between `proposed` and `confirmed`.
//!   The approval names the plan's hash and lapses with the confirmation. The intent checks it again,
//!   so a change that was confirmed before the cluster wanted one is not sent either.
//! - A restore from a dump: it may hold a confirmation that was used later, so all of them lapse.
//! - Two incidents on one node: locks and limits are weighed under the cluster's turn, and a node
//!   cannot be taken over while a change to it is under way.
//! - A drain and a resume of one node: the intent and the register's reasons are stored under that turn too.
//! - A step that fails outside the gate, as when its operation is gone: `Tenure::strand` settles its change.

mod advance;
pub mod approval;
mod check;
mod follow;
mod limits;
mod mends;
pub mod people;
mod policy;
mod preview;
mod propose;
mod reasons;
mod record;
mod restore;
mod script;
mod send;
#[cfg(test)]
mod simulation;
mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use advance::Advance;
pub use preview::{HostScript, Preview};
pub use record::ChangeRecord;
pub use restore::void_confirmations;
use sqlx::{PgPool, Postgres, Transaction};
pub use state::State;

use crate::{
    cluster::{Args, Change, IncidentId, Outcome, Problem, RunId, StepId},
    error::{Error, Result},
    fleet::Cluster,
    incident::{Incident, locks},
    register,
};

/// A worker's right to write to a run.
#[derive(Clone, Copy, Debug)]
pub struct Tenure {
    pub incident: IncidentId,
    pub run: RunId,
    pub epoch: i64,
}

impl Tenure {
    pub async fn begin(&self, pool: &PgPool) -> Result<(Transaction<'static, Postgres>, Incident)> {
        self.hold(pool.begin().await?).await
    }

    async fn begin_in_turn(&self, pool: &PgPool, cluster: &str) -> Result<(Transaction<'static, Postgres>, Incident)> {
        let mut db = pool.begin().await?;
        locks::take_turn(&mut db, cluster).await?;
        self.hold(db).await
    }

    /// For a step that cannot go on. A change that it has sent waits for a person, and any other is given up.
    pub async fn strand(&self, pool: &PgPool, step: StepId, problem: Problem) -> Result<Verdict> {
        let (mut db, _) = self.begin(pool).await?;
        let mut is_unknown = false;
        if let Some(record) = ChangeRecord::of_step(&mut db, step).await?.filter(|record| !record.is_settled()) {
            is_unknown = !matches!(record.state, State::Proposed | State::AwaitingApproval | State::Confirmed);
            let (state, fate) = match is_unknown {
                true => (State::Unknown, "It may have taken effect, and cannot be read back."),
                false => (State::Dismissed, "Nothing was sent."),
            };
            record.settle(&mut db, state, crate::auth::SERVICE, &format!("{fate} {problem}")).await?;
        }
        db.commit().await?;
        Ok(if is_unknown { Verdict::NeedsPerson } else { Verdict::Failed(problem.into()) })
    }

    async fn hold(&self, mut db: Transaction<'static, Postgres>) -> Result<(Transaction<'static, Postgres>, Incident)> {
        let incident = Incident::lock(&mut db, self.incident).await?;
        let query =
            sqlx::query!("SELECT id FROM runs WHERE id = $1 AND epoch = $2 FOR NO KEY UPDATE", self.run.0, self.epoch);
        let held = query.fetch_optional(&mut *db).await?;
        held.map(|_| (db, incident)).ok_or_else(|| Error::conflict("The run has passed to someone else."))
    }
}

/// One `act` step on its way through the gate.
pub struct Passage<'a> {
    pub pool: &'a PgPool,
    pub cluster: &'a Cluster,
    pub tenure: Tenure,
    pub step: StepId,
    pub change: &'a dyn Change,
    pub args: &'a Args,
    pub advance: Option<&'a Advance>,
    /// The entries of the register that the step was asked to undo.
    pub undoes: &'a [register::Entry],
    /// What the run has to add to the plan's own warnings.
    pub warnings: &'a [String],
}

pub enum Verdict {
    NeedsPerson,
    AskAgainIn(Duration),
    Succeeded(Outcome),
    /// A person has left every node out of service.
    Declined(Outcome),
    Failed(Outcome),
}

impl Passage<'_> {
    /// Does the next piece of work. Safe to call again after any interruption.
    pub async fn advance(&self) -> Result<Verdict> {
        let Some(record) = ChangeRecord::of_step(&mut *self.pool.acquire().await?, self.step).await? else {
            return self.propose().await;
        };
        match record.state {
            State::Proposed => self.propose().await,
            State::Confirmed => self.send(record).await,
            State::Sending => self.follow(record).await,
            State::Checking => self.check(record).await,
            State::AwaitingApproval | State::ByHand | State::Unknown => Ok(Verdict::NeedsPerson),
            State::Succeeded | State::Failed | State::Dismissed => Ok(record.verdict()),
        }
    }

    /// Ends the passage before anything was sent.
    async fn refuse(&self, problem: Problem) -> Result<Verdict> {
        self.tenure.strand(self.pool, self.step, problem).await
    }
}
