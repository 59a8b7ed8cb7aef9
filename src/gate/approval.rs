//! The second person, on a cluster that wants one for destructive steps. The caller holds the incident's lock.

use serde::Deserialize;
use sqlx::PgConnection;

use super::{ChangeRecord, State};
use crate::{
    auth::{Actor, Role, accounts},
    cluster::{Effect, Settings, StepId},
    error::{Error, Result},
    incident::timeline::{self, Kind, NewEntry},
    input, notice,
};

/// Begins the timeline's entry for a refusal.
const REFUSED: &str = "Refused";

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["plan_hash"]))]
pub struct Approval {
    pub plan_hash: String,
}

impl ChangeRecord {
    pub fn needs_approval(&self, settings: &Settings) -> bool {
        settings.destroy_needs_approval && self.effect == Effect::Destroy
    }

    /// Whether the person who confirmed it could still do so.
    pub(super) async fn is_still_confirmed(&self, db: &mut PgConnection, settings: &Settings) -> sqlx::Result<bool> {
        let least =
            if settings.waivers_need_lead && self.waiver_reason.is_some() { Role::Lead } else { Role::Operator };
        let confirmer = accounts::active(db, self.confirmed_by.as_deref().unwrap_or_default()).await?;
        Ok(confirmer.is_some_and(|confirmer| confirmer.role >= least))
    }

    /// Whether someone else, who may still act, has approved this very plan.
    pub(super) async fn is_approved(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let Some(name) = &self.approved_by else { return Ok(false) };
        let able = accounts::active(db, name).await?.is_some_and(|approver| approver.role >= Role::Operator);
        Ok(able && self.approved_by != self.confirmed_by && self.approved_hash.as_ref() == Some(&self.plan_hash))
    }
}

pub async fn is_awaited(db: &mut PgConnection, step: StepId) -> sqlx::Result<bool> {
    Ok(ChangeRecord::of_step(db, step).await?.is_some_and(|record| record.state == State::AwaitingApproval))
}

pub(super) async fn ask(db: &mut PgConnection, record: &ChangeRecord, by: &Actor) -> Result<()> {
    record.move_to(db, State::AwaitingApproval, None).await?;
    let text = format!("{} asks for a second person to approve: {}", by.name, record.plan.title);
    Ok(notice::add_for_step(db, record.step_id, notice::Kind::Approval, &text).await?)
}

/// A token acts under its account's name, so one comparison covers the page and the API.
pub async fn approve(db: &mut PgConnection, step: StepId, by: &Actor, typed: &Approval) -> Result<()> {
    let record = ChangeRecord::in_state(db, step, &[State::AwaitingApproval]).await?;
    if record.confirmed_by.as_ref() == Some(&by.name) {
        return Err(Error::Forbidden("You confirmed this plan, so someone else must approve it.".into()));
    }
    if typed.plan_hash.trim() != record.plan_hash {
        return Err(Error::conflict("The plan has changed since you saw it. Read the new one and approve that."));
    }
    let query = sqlx::query!(
        "UPDATE changes SET approved_by = $2, approved_hash = plan_hash WHERE id = $1",
        record.id.0,
        &by.name,
    );
    query.execute(&mut *db).await?;
    record.move_to(db, State::Confirmed, None).await?;
    let summary = format!("Approved: {} (plan {}).", record.plan.title, &record.plan_hash[..12]);
    Ok(timeline::add(db, record.incident_id, NewEntry::new(&by.name, Kind::Confirmation, summary)).await?)
}

/// Voids the confirmation. The step does not fail, because a runbook may go on past a failure.
pub async fn refuse(db: &mut PgConnection, step: StepId, by: &Actor, reason: &str) -> Result<()> {
    let record = ChangeRecord::in_state(db, step, &[State::AwaitingApproval]).await?;
    let reason = input::text("reason", reason)?;
    let own = record.confirmed_by.as_ref() == Some(&by.name);
    let (did, noun) = if own { ("withdrew", "Withdrawn") } else { ("refused", REFUSED) };
    let text = format!("{} {did} “{}”: {reason}", by.name, record.plan.title);
    record.move_to(db, State::Proposed, Some(&format!("Nothing was sent. {text}"))).await?;
    if !own {
        notice::add_for_step(db, record.step_id, notice::Kind::Stopped, &text).await?;
    }
    let summary = format!("{noun}: {} (plan {}): {reason}", record.plan.title, &record.plan_hash[..12]);
    Ok(timeline::add(db, record.incident_id, NewEntry::new(&by.name, Kind::Confirmation, summary)).await?)
}

/// Those of the whole incident, because starting the run again must not hide one.
pub(super) async fn refusals(db: &mut PgConnection, change: &ChangeRecord) -> sqlx::Result<Vec<String>> {
    if change.effect != Effect::Destroy {
        return Ok(Vec::new());
    }
    let query = sqlx::query_scalar!(
        r#"SELECT actor || ' has refused ' || substr(summary, length($3) + 1) AS "refusal!" FROM entries
         WHERE incident_id = $1 AND kind = $2 AND starts_with(summary, $3) ORDER BY position"#,
        change.incident_id.0,
        Kind::Confirmation as _,
        format!("{REFUSED}: "),
    );
    query.fetch_all(db).await
}
