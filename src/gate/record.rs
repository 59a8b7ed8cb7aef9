//! A change as it is stored.

use sqlx::{PgConnection, types::Json};

use super::{State, Verdict, state};
use crate::{
    cluster::{
        Args, Block, Certainty, ChangeId, Effect, IncidentId, Need, Outcome, Plan, ReadBack, Sent, StepId, Time, words,
    },
    error::{Error, Result},
    incident::timeline::{self, Kind, NewEntry},
    runbook::results::Exited,
};

#[derive(Clone, Debug)]
pub struct ChangeRecord {
    pub id: ChangeId,
    pub incident_id: IncidentId,
    pub step_id: StepId,
    pub operation: String,
    pub args: Json<Args>,
    pub effect: Effect,
    pub state: State,
    pub plan: Json<Plan>,
    pub unmet: Json<Vec<Need>>,
    pub plan_hash: String,
    pub notice: Option<String>,
    pub confirmed_by: Option<String>,
    /// Set if `confirmed_by` is a policy.
    pub(super) policy: Option<String>,
    pub approved_by: Option<String>,
    pub approved_hash: Option<String>,
    pub waiver_reason: Option<String>,
    pub sent_at: Option<Time>,
    pub settled_at: Option<Time>,
    pub checking_since: Option<Time>,
    pub reached_since: Option<Time>,
    pub read_back: Json<Vec<ReadBack>>,
    pub skipped: Vec<String>,
    pub errored: Vec<String>,
    /// The database's clock when the row was read.
    pub now: Time,
}

/// Selects changes. Takes the rest of the statement, and its arguments.
macro_rules! changes {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            ChangeRecord,
            r#"SELECT changes.id, incident_id, step_id, operation, args, effect, state, plan, unmet, plan_hash, notice,
                      confirmed_by, policy, approved_by, approved_hash, waiver_reason, sent_at, checking_since, reached_since,
                      settled_at, read_back, skipped, errored, now() AS "now!"
               FROM changes "# + $rest
            $($args)*
        )
    };
}

impl ChangeRecord {
    pub async fn of_step(db: &mut PgConnection, step: StepId) -> sqlx::Result<Option<Self>> {
        changes!("WHERE step_id = $1", step.0).fetch_optional(db).await
    }

    pub async fn sent_in(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Vec<Self>> {
        let query = changes!("WHERE incident_id = ANY($1) AND sent_at IS NOT NULL ORDER BY sent_at", incidents as _);
        query.fetch_all(db).await
    }

    /// From the beginning, if `from` is `None`.
    pub async fn settled_between(
        db: &mut PgConnection,
        cluster: &str,
        from: Option<Time>,
        to: Time,
    ) -> sqlx::Result<Vec<Self>> {
        let query = changes!(
            "JOIN incidents ON incidents.id = incident_id
             WHERE cluster = $1 AND settled_at > coalesce($2::timestamptz, '-infinity') AND settled_at <= $3 ORDER BY changes.id",
            cluster,
            from,
            to,
        );
        query.fetch_all(db).await
    }

    /// What it does to jobs, if it is one of the operations on jobs.
    pub fn job_action(&self) -> Option<crate::cluster::JobAction> {
        let how = self.args.0.0.get("how").filter(|_| self.plan.script.is_none())?;
        how.as_str()?.parse().ok()
    }

    pub(super) async fn in_state(db: &mut PgConnection, step: StepId, states: &[State]) -> Result<Self> {
        let record = Self::of_step(db, step).await?.filter(|record| states.contains(&record.state));
        record.ok_or_else(|| Error::conflict("This step is not waiting for that any more. Nothing more was sent."))
    }

    pub fn is_settled(&self) -> bool {
        self.state.is_settled()
    }

    /// Whether a person may have its plan made afresh.
    pub fn can_be_replanned(&self) -> bool {
        // A temporary change is in the register by now, so only a read-back may settle it.
        let temporary = self.plan.targets.iter().any(|target| target.temporary.is_some());
        self.state == State::Proposed || (self.state == State::ByHand && !temporary)
    }

    pub(super) fn age(&self, since: Option<Time>) -> std::time::Duration {
        since.and_then(|since| (self.now - since).to_std().ok()).unwrap_or_default()
    }

    pub(super) async fn move_to(&self, db: &mut PgConnection, to: State, notice: Option<&str>) -> Result<()> {
        state::transition(db, self.id, to, notice).await
    }

    pub(super) async fn settle(&self, db: &mut PgConnection, state: State, by: &str, notice: &str) -> Result<()> {
        self.move_to(db, state, Some(notice)).await?;
        let summary = format!("{}: {state}. {notice}", self.plan.title);
        Ok(timeline::add(db, self.incident_id, NewEntry::new(by, Kind::Change, summary)).await?)
    }

    pub(super) async fn store_plan(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE changes SET plan = $2, nodes = $3 WHERE id = $1",
            self.id.0,
            &self.plan as _,
            &self.plan.resources(),
        );
        query.execute(db).await.map(drop)
    }

    /// Of a change that is settled.
    pub(super) fn verdict(&self) -> Verdict {
        let is_moot = self.sent_at.is_some() && self.plan.targets.is_empty();
        let mut outcome = Outcome::found(self.notice.clone().unwrap_or_default());
        outcome = outcome.giving(Sent { sent: self.sent_at.is_some() && !is_moot });
        if self.state != State::Succeeded {
            outcome.certainty = if is_moot { Certainty::None } else { Certainty::Unknown };
        }
        if let Some(problem) = &self.plan.refusal {
            outcome.doubt(problem.clone());
        }
        if self.plan.script.is_some() && self.plan.is_sent() {
            let failed = [&self.errored[..], &self.skipped].concat();
            outcome = outcome.giving(Exited { passed: self.state == State::Succeeded && failed.is_empty(), failed });
        }
        outcome.blocks.extend(left_out(&self.plan));
        if outcome.certainty == Certainty::Unknown { Verdict::Failed(outcome) } else { Verdict::Succeeded(outcome) }
    }
}

pub(super) fn left_out(plan: &Plan) -> Option<Block> {
    (!plan.left_out.is_empty())
        .then(|| Block::Warning(format!("Left out: {}", words::shorten(&plan.left_out.join(" "), 4000))))
}

/// A sentence with a space before it, or nothing.
pub(super) fn still_out(plan: &Plan) -> String {
    let nodes = words::shorten(&crate::cluster::hostlist::fold(&plan.unticked), 300);
    if nodes.is_empty() { nodes } else { format!(" Still out of service for another reason: {nodes}.") }
}
