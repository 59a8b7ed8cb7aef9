//! Temporary changes that are still in force, such as a drain of ours.

mod reasons;

use std::time::Duration;

pub use reasons::{Claim, add_reason, claims, putting_back};
use sqlx::{PgConnection, types::Json};

use crate::{
    auth::{Actor, SERVICE},
    cluster::{Args, ChangeId, IncidentId, Plan, RegisterId, RunId, Time},
    error::{Error, Result},
    incident::{
        Incident,
        timeline::{self, Kind, NewEntry},
    },
    input, notice,
};

/// The kind of entry that keeps a node out of service.
pub const DRAIN: &str = "drain";
pub const DUMMY_JOB: &str = "dummy-job";
pub const FENCE: &str = "fence";
/// Of the waiting tasks of an array, which is its subject.
pub const HOLD: &str = "hold";
pub const MEMORY_OVERRIDE: &str = "memory-override";
pub const QUEUE_ACCESS: &str = "queue-access";
pub const RESERVATION: &str = "reservation";
pub const SUSPENSION: &str = "suspension";

#[derive(Clone, Debug)]
pub struct Entry {
    pub id: RegisterId,
    pub incident_id: IncidentId,
    pub cluster: String,
    pub node: String,
    /// The node again, or the job on it.
    pub subject: String,
    pub kind: String,
    pub why: String,
    /// That of its incident.
    pub cause: Option<String>,
    pub earlier: String,
    pub undo: String,
    pub undo_args: Json<Args>,
    pub owner: String,
    pub made_at: Time,
    pub review_at: Time,
    pub closed_at: Option<Time>,
}

/// Selects entries. Takes the rest of the statement, and its arguments.
macro_rules! entries {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            Entry,
            "SELECT register.id, incident_id, cluster, node, subject, kind, why, earlier, undo, undo_args, owner, made_at,
                    review_at, closed_at, (SELECT cause FROM incidents WHERE incidents.id = register.incident_id) AS cause
             FROM register " + $rest
            $($args)*
        )
    };
}

/// A kind of entry, as people say it.
pub fn in_words(kind: &str) -> String {
    if kind == FENCE { "reservation for test jobs".into() } else { kind.replace('-', " ") }
}

impl Entry {
    /// A reservation can hold several.
    pub fn nodes(&self) -> Vec<String> {
        let held =
            self.undo_args.0.0.get("held").and_then(|held| crate::cluster::hostlist::expand(held.as_str()?).ok());
        held.filter(|held| !held.is_empty()).unwrap_or_else(|| vec![self.node.clone()])
    }

    pub fn overdue(&self) -> bool {
        self.review_at < chrono::Utc::now()
    }

    pub fn in_force(self) -> Result<Self> {
        match self.closed_at {
            None => Ok(self),
            Some(_) => Err(Error::conflict("This temporary change is no longer in force.")),
        }
    }

    /// Whether each entry of its kind replaces the setting that the one before it made.
    pub fn is_layered(&self) -> bool {
        [MEMORY_OVERRIDE, QUEUE_ACCESS].contains(&self.kind.as_str())
    }

    /// Whether its undo also ends that entry of the same kind and subject.
    pub fn takes_along(&self, other: RegisterId) -> bool {
        !self.is_layered() || other >= self.id
    }
}

/// Call in the transaction that commits the intent, so that no change is in force unlisted.
pub async fn enter(db: &mut PgConnection, change: ChangeId, plan: &Plan, review_after: Duration) -> sqlx::Result<()> {
    for target in &plan.targets {
        let Some(temporary) = &target.temporary else { continue };
        sqlx::query!(
            "INSERT INTO register (incident_id, change_id, cluster, node, kind, why, earlier, undo, undo_args, owner, review_at, subject)
             SELECT incident_id, changes.id, cluster, $2, $3, $4, $5, $6, $7, confirmed_by, greatest(now(), $10) + $8::interval, $9
             FROM changes JOIN incidents ON incidents.id = incident_id WHERE changes.id = $1",
            change.0,
            target.nodes.first().unwrap_or(&target.key),
            &temporary.kind,
            &temporary.why,
            &temporary.earlier,
            &temporary.undo,
            Json(&temporary.undo_args) as _,
            review_after as _,
            &target.key,
            temporary.planned_until,
        )
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// For targets on which the change is known not to have run.
pub async fn withdraw(db: &mut PgConnection, change: ChangeId, subjects: &[String]) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE register SET closed_at = now(), closed_how = 'never made'
         WHERE change_id = $1 AND subject = ANY($2) AND closed_at IS NULL",
        change.0,
        subjects as _,
    );
    query.execute(db).await.map(drop)
}

/// Closes what a change has lifted, but nothing that was entered after it was sent. `undone` is the entry that
/// it was asked to undo.
pub async fn close(
    db: &mut PgConnection,
    cluster: &str,
    (subject, kind): (&str, &str),
    undone: Option<&Entry>,
    sent_at: Option<Time>,
) -> sqlx::Result<()> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM register WHERE cluster = $1 AND subject = $2 AND kind = $3 AND closed_at IS NULL AND made_at <= $4",
        cluster,
        subject,
        kind,
        sent_at,
    );
    let mut ids: Vec<RegisterId> = query.fetch_all(&mut *db).await?;
    ids.retain(|&id| undone.is_none_or(|undone| undone.takes_along(id)));
    close_as(db, &ids, "undone").await
}

pub async fn close_as(db: &mut PgConnection, ids: &[RegisterId], how: &str) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE register SET closed_at = now(), closed_how = $2 WHERE id = ANY($1) AND closed_at IS NULL",
        ids as _,
        how,
    );
    query.execute(db).await.map(drop)
}

/// For an entry that no undo can close, as when its node is gone. It sends nothing. Returns its incident.
pub async fn dismiss(db: &mut PgConnection, id: RegisterId, reason: &str, by: &Actor) -> Result<IncidentId> {
    let reason = input::text("reason", reason)?;
    let incident = get(db, id).await?.incident_id;
    Incident::lock(db, incident).await?;
    let entry = get(db, id).await?.in_force()?;
    close_as(db, &[id], "dismissed").await?;
    let summary = format!("Dismissed the {} of {} without undoing it: {reason}", in_words(&entry.kind), entry.subject);
    timeline::add(db, incident, NewEntry::new(&by.name, Kind::Change, summary)).await?;
    Ok(incident)
}

pub async fn in_force(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<Entry>> {
    let query = entries!("WHERE cluster = $1 AND closed_at IS NULL ORDER BY review_at, id", cluster);
    query.fetch_all(db).await
}

pub async fn everywhere(db: &mut PgConnection) -> sqlx::Result<Vec<Entry>> {
    entries!("WHERE closed_at IS NULL ORDER BY review_at, id").fetch_all(db).await
}

pub async fn left_by(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Entry>> {
    left_by_any(db, &[incident]).await
}

pub async fn left_by_any(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Vec<Entry>> {
    let query = entries!("WHERE incident_id = ANY($1) AND closed_at IS NULL ORDER BY id", incidents as _);
    query.fetch_all(db).await
}

pub async fn get(db: &mut PgConnection, id: RegisterId) -> Result<Entry> {
    let query = entries!("WHERE id = $1", id.0);
    query.fetch_optional(db).await?.ok_or(Error::NotFound("temporary change"))
}

/// One set of arguments that undoes all of `entries`: their lists are joined.
pub fn undo_args<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Args {
    let mut all = Args::default();
    for (name, value) in entries.into_iter().flat_map(|entry| &entry.undo_args.0.0) {
        match (all.0.get_mut(name).and_then(|known| known.as_array_mut()), value.as_array()) {
            (Some(known), Some(more)) => known.extend(more.iter().cloned()),
            _ => drop(all.0.insert(name.clone(), value.clone())),
        }
    }
    all
}

/// What any try of one step of a run has entered, in force or not.
pub async fn made_at_step(db: &mut PgConnection, run: RunId, position: i32) -> sqlx::Result<Vec<Entry>> {
    let query = entries!(
        "JOIN steps ON steps.id = step_id
         WHERE run_id = $1 AND position = $2 ORDER BY register.id",
        run.0,
        position,
    );
    query.fetch_all(db).await
}

/// Closes the entries that a read, begun at `read_at`, shows not to be in force on `subjects`.
pub async fn close_undone(
    db: &mut PgConnection,
    cluster: &str,
    kind: &str,
    subjects: &[&str],
    read_at: Time,
) -> sqlx::Result<()> {
    // After a failed reconfigure the file may hold the override, though the controller does not.
    let query = sqlx::query!(
        r#"SELECT register.id, register.incident_id, subject,
                change_id IS NULL OR (SELECT ended_at IS NULL FROM runs WHERE id = top_run(steps.run_id))
                    AS "was_unseen_or_needed!"
         FROM register JOIN steps ON steps.id = register.step_id LEFT JOIN changes ON changes.id = change_id
         WHERE cluster = $1 AND kind = $2 AND subject = ANY($3) AND closed_at IS NULL
           AND CASE WHEN change_id IS NULL THEN made_at ELSE settled_at END < $4 AND (state = 'succeeded' OR kind <> $5)
           AND NOT EXISTS (SELECT FROM changes ours WHERE ours.settled_at IS NULL AND ours.sent_at IS NOT NULL AND node = ANY(ours.nodes))"#,
        cluster,
        kind,
        subjects as _,
        read_at,
        MEMORY_OVERRIDE,
    );
    let undone = query.fetch_all(&mut *db).await?;
    let mut surprised = std::collections::BTreeMap::<_, Vec<_>>::new();
    for entry in undone {
        let (id, incident, subject) = (entry.id, entry.incident_id, entry.subject);
        let summary = format!("The {} of {subject} is no longer in force.", in_words(kind));
        timeline::add(db, incident, NewEntry::new(SERVICE, Kind::Finding, summary)).await?;
        close_as(db, &[id], "undone outside").await?;
        // Whoever resumed the node saw neither a run that relies on it, nor a reason that only the register had.
        if kind == DRAIN && entry.was_unseen_or_needed {
            surprised.entry(incident).or_default().push(subject);
        }
    }
    for (incident, nodes) in surprised {
        let nodes = crate::cluster::hostlist::fold(nodes);
        let text = format!("Someone has put {nodes} back in service by hand, against the drain of this incident.");
        notice::add(db, incident, notice::Kind::Stopped, &text).await?;
    }
    Ok(())
}

/// Posts one notice for each incident whose entries have passed their review date.
pub async fn tell_overdue(db: &mut PgConnection) -> sqlx::Result<()> {
    let query = sqlx::query!(
        r#"WITH due AS (UPDATE register SET overdue_told = true WHERE closed_at IS NULL AND review_at < now() AND NOT overdue_told RETURNING *)
         SELECT incident_id, kind, array_agg(subject) AS "subjects!" FROM due GROUP BY 1, 2 ORDER BY 1, 2"#,
    );
    for due in query.fetch_all(&mut *db).await? {
        let text = format!(
            "The {} of {} is past its review date.",
            in_words(&due.kind),
            crate::cluster::hostlist::fold(due.subjects)
        );
        notice::add(db, due.incident_id, notice::Kind::Overdue, &text).await?;
    }
    Ok(())
}
