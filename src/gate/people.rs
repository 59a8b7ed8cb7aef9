//! What a person can do to a change. The caller holds the incident's lock.

use std::collections::BTreeMap;

use serde::Deserialize;
use sqlx::PgConnection;

use super::{ChangeRecord, State, approval, limits, preview};
use crate::{
    auth::{Actor, Role},
    cluster::{Effect, Need, StepId, hostlist, words},
    error::{Error, Result},
    fleet::Cluster,
    incident::{
        Cause, Incident, locks,
        timeline::{self, Kind, NewEntry},
    },
    input,
};

/// No worker follows a change of a cluster that has left the configuration.
const UNATTENDED_AFTER: std::time::Duration = std::time::Duration::from_mins(10);

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["plan_hash"]))]
pub struct Confirmation {
    pub plan_hash: String,
    /// The reason to go on without the evidence that could not be had.
    pub waiver: String,
    /// The reason to take nodes from another incident.
    pub takeover: String,
    /// Of the targets that have `other_reasons`, those that go back in service all the same. The rest stay out.
    pub put_back: Vec<String>,
    #[serde(flatten)]
    pub cause: Cause,
}

/// The caller also holds the cluster's turn.
pub async fn confirm(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: &mut Incident,
    step: StepId,
    by: &Actor,
    typed: &Confirmation,
) -> Result<()> {
    let mut record = ChangeRecord::in_state(db, step, &[State::Proposed]).await?;
    if typed.plan_hash.trim() != record.plan_hash {
        return Err(Error::conflict("The plan has changed since you saw it. Read the new one and confirm that."));
    }
    if typed.cause.cause.is_some() {
        incident.record_cause(db, by, &typed.cause).await?;
    }
    leave_unticked(db, &mut record, &typed.put_back).await?;
    accept(db, cluster, incident, &record, Authority::Person(by, typed)).await
}

async fn leave_unticked(db: &mut PgConnection, record: &mut ChangeRecord, ticked: &[String]) -> Result<()> {
    let is_ticked = |node: &String| ticked.iter().any(|typed| typed.trim().eq_ignore_ascii_case(node));
    let needing = record.plan.needing_ticks().into_iter().map(|target| target.key.clone());
    let unticked: Vec<_> = needing.filter(|node| !is_ticked(node)).collect();
    if unticked.is_empty() {
        return Ok(());
    }
    record.plan.leave_unticked(&unticked);
    if record.plan.targets.is_empty() && !record.plan.may_stay_out {
        return Err(Error::invalid(format!(
            "There is another reason to keep {} out of service. Tick each node that goes back all the same \
             (`put_back` in the API), or abandon the run.",
            hostlist::fold(&unticked)
        )));
    }
    Ok(record.store_plan(db).await?)
}

#[derive(Clone, Copy)]
pub(super) enum Authority<'a> {
    Person(&'a Actor, &'a Confirmation),
    InAdvance(&'a Actor),
    /// Its name and its owner.
    Policy(&'a str, &'a Actor),
}

pub(super) async fn confirm_in_advance(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: &Incident,
    step: StepId,
    authority: Authority<'_>,
) -> Result<()> {
    let record = ChangeRecord::in_state(db, step, &[State::Proposed]).await?;
    accept(db, cluster, incident, &record, authority).await
}

/// In advance nothing is typed, so whatever needs a waiver or a takeover is refused.
async fn accept(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: &Incident,
    record: &ChangeRecord,
    authority: Authority<'_>,
) -> Result<()> {
    let (by, how, typed, policy) = match authority {
        Authority::Person(by, typed) => (by.clone(), "Confirmed".into(), Some(typed), None),
        Authority::InAdvance(by) => (by.clone(), "Confirmed in advance".into(), None, None),
        Authority::Policy(name, owner) => {
            let by = Actor { name: crate::cluster::policy::Policy::byline(name), role: Role::Operator };
            (by, format!("Confirmed on the authority of {}", owner.name), None, Some(name))
        }
    };
    let by = &by;
    let (waiver, takeover) = typed.map_or(("", ""), |typed| (&typed.waiver, &typed.takeover));
    if record.lacks_cause(incident) {
        return Err(Error::invalid("Record the cause first: once this has run, the evidence for it is gone."));
    }
    if let Some(problem) = limits::exceeded(db, cluster, incident.id, record.step_id, &record.plan).await? {
        return Err(Error::conflict(problem.to_string()));
    }
    let waiver = waive(db, cluster, record, by, waiver).await?;
    hold_nodes(db, record, incident, by, takeover).await?;
    sqlx::query!(
        "UPDATE changes SET confirmed_by = $2, confirmed_at = now(), waiver_reason = $3, policy = $4 WHERE id = $1",
        record.id.0,
        &by.name,
        waiver,
        policy,
    )
    .execute(&mut *db)
    .await?;
    if record.needs_approval(&cluster.settings) {
        approval::ask(db, record, by).await?;
    } else {
        record.move_to(db, State::Confirmed, None).await?;
    }
    let weighed = record.plan.targets.iter().flat_map(|target| target.warnings.iter().chain(&target.other_reasons));
    let warnings =
        String::from_iter(weighed.map(|sentence| format!(" {sentence}"))) + &super::record::still_out(&record.plan);
    let summary = format!("{how}: {} (plan {}).{warnings}", record.plan.title, &record.plan_hash[..12]);
    Ok(timeline::add(db, incident.id, NewEntry::new(&by.name, Kind::Confirmation, summary)).await?)
}

impl ChangeRecord {
    pub fn lacks_cause(&self, incident: &Incident) -> bool {
        self.effect == Effect::Destroy && incident.cause.is_none() && self.plan.reason.is_none()
    }
}

async fn waive(
    db: &mut PgConnection,
    cluster: &Cluster,
    record: &ChangeRecord,
    by: &Actor,
    typed: &str,
) -> Result<Option<String>> {
    if record.unmet.is_empty() {
        return Ok(None);
    }
    let missing = describe(&record.unmet);
    let reason = input::optional_text("waiver", typed)?.ok_or_else(|| {
        Error::invalid(format!("Evidence is missing ({missing}). Check again, or give a reason to go on without it."))
    })?;
    if cluster.settings.waivers_need_lead && by.role < Role::Lead {
        return Err(Error::Forbidden("On this cluster, only a lead may go on without evidence.".into()));
    }
    let summary = format!("Went on without evidence ({missing}): {reason}");
    timeline::add(db, record.incident_id, NewEntry::new(&by.name, Kind::Waiver, summary)).await?;
    Ok(Some(reason))
}

fn describe(needs: &[Need]) -> String {
    let needs: Vec<_> = needs.iter().map(|need| format!("{} of {}", need.label.to_lowercase(), need.item)).collect();
    words::shorten(&needs.join(", "), 1000)
}

async fn hold_nodes(
    db: &mut PgConnection,
    record: &ChangeRecord,
    incident: &Incident,
    by: &Actor,
    typed: &str,
) -> Result<()> {
    let nodes = record.plan.resources();
    let under_way = sqlx::query!(
        r#"SELECT incident_id, plan->>'title' AS "title!" FROM changes JOIN incidents ON incidents.id = incident_id
         WHERE settled_at IS NULL AND cluster = $1 AND changes.nodes && $2
           AND state <> 'proposed' AND (state <> 'checking' OR incident_id <> $3)"#,
        &incident.cluster,
        &nodes,
        incident.id.0,
    )
    .map(|row| (row.incident_id, row.title))
    .fetch_optional(&mut *db)
    .await?;
    if let Some((other, title)) = under_way {
        return Err(Error::conflict(format!(
            "“{title}” in incident {other} is not settled yet. That must come first."
        )));
    }
    let mut taken = BTreeMap::<_, Vec<_>>::new();
    for holder in preview::other_holders(db, incident, &nodes).await? {
        taken.entry(holder.incident_id).or_default().push(holder.node);
    }
    for (other, nodes) in taken {
        let nodes = hostlist::fold(nodes);
        let reason = input::optional_text("takeover", typed)?
            .ok_or_else(|| Error::conflict(format!("Incident {other} holds {nodes}. Give a reason to take over.")))?;
        let summary = format!("Incident {} took {nodes} over from incident {other}: {reason}", incident.id);
        for id in [incident.id, other] {
            timeline::add(db, id, NewEntry::new(&by.name, Kind::Takeover, &summary)).await?;
        }
    }
    Ok(locks::hold(db, &incident.cluster, &nodes, incident.id).await?)
}

/// Voids the confirmation, if there is one.
pub async fn replan(db: &mut PgConnection, step: StepId) -> Result<()> {
    match ChangeRecord::of_step(db, step).await?.filter(ChangeRecord::can_be_replanned) {
        Some(record) => record.move_to(db, State::Proposed, None).await,
        None => Err(Error::conflict("This step has no plan that can be made afresh.")),
    }
}

/// For a change that was run by hand, or whose outcome is unknown: from here the read-back decides.
pub async fn read_back(db: &mut PgConnection, step: StepId, by: &Actor, is_judged: bool) -> Result<()> {
    let record = ChangeRecord::in_state(db, step, &[State::ByHand, State::Unknown]).await?;
    if is_judged && record.state == State::Unknown {
        return Err(Error::conflict("Nothing reads this step back. Look at the hosts, and judge whether it worked."));
    }
    record.move_to(db, State::Checking, None).await?;
    let did =
        if record.state == State::ByHand { "ran the commands by hand" } else { "left the outcome to a read-back" };
    let summary = format!("{}: {} {did}.", record.plan.title, by.name);
    Ok(timeline::add(db, record.incident_id, NewEntry::new(&by.name, Kind::Change, summary)).await?)
}

#[derive(Debug, Deserialize, schemars::JsonSchema)]
pub struct Judgement {
    pub worked: bool,
    /// What was seen.
    pub note: String,
}

/// The caller has made sure that the change has no read-back.
pub async fn judge(db: &mut PgConnection, step: StepId, by: &Actor, typed: &Judgement) -> Result<()> {
    let record = ChangeRecord::in_state(db, step, &[State::Unknown]).await?;
    let (state, verdict) = if typed.worked { (State::Succeeded, "worked") } else { (State::Failed, "did not work") };
    let notice = format!("Not read back. {} judged that it {verdict}: {}", by.name, input::text("note", &typed.note)?);
    record.settle(db, state, &by.name, &notice).await
}

/// Gives up the step's change, if it has one. It undoes nothing.
pub async fn dismiss(db: &mut PgConnection, step: StepId, by: &Actor, reason: Option<&str>) -> Result<()> {
    let Some(record) = ChangeRecord::of_step(db, step).await? else { return Ok(()) };
    let title = &record.plan.title;
    let notice = match (record.state, reason) {
        (State::Succeeded | State::Failed | State::Dismissed, _) => return Ok(()),
        (State::Proposed | State::AwaitingApproval | State::Confirmed, _) => "Nothing was sent.".into(),
        // Only an overdue change has a notice.
        (State::Sending, _) if record.notice.is_none() && record.age(record.sent_at) < UNATTENDED_AFTER => {
            return Err(Error::conflict(format!("“{title}” is being sent. Wait for its outcome.")));
        }
        (_, Some(reason)) => format!("It may have taken effect: {reason}"),
        (_, None) => {
            return Err(Error::conflict(format!(
                "“{title}” has no outcome yet. Wait for it, or abandon its run with a reason."
            )));
        }
    };
    record.settle(db, State::Dismissed, &by.name, &notice).await
}
