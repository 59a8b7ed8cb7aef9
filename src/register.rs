//! Temporary changes that are still in force, such as a drain of ours.

use std::time::Duration;

use sqlx::{PgConnection, types::Json};

use crate::{
    auth::SERVICE,
    cluster::{Args, Plan, Time},
    error::{Error, Result},
    incident::timeline::{self, Kind, NewEntry},
    notice,
};

/// The kind of entry that keeps a node out of service.
pub const DRAIN: &str = "drain";
pub const DUMMY_JOB: &str = "dummy-job";
pub const FENCE: &str = "fence";
pub const MEMORY_OVERRIDE: &str = "memory-override";
pub const QUEUE_ACCESS: &str = "queue-access";
pub const RESERVATION: &str = "reservation";
pub const SUSPENSION: &str = "suspension";

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Entry {
    pub id: i64,
    pub incident_id: i64,
    pub cluster: String,
    pub node: String,
    /// The node again, or the job on it.
    pub subject: String,
    pub kind: String,
    pub why: String,
    pub earlier: String,
    pub undo: String,
    pub undo_args: Json<Args>,
    pub owner: String,
    pub made_at: Time,
    pub review_at: Time,
    pub closed_at: Option<Time>,
}

/// How a memory override records the value that it replaced.
pub fn memory_setting(megabytes: impl std::fmt::Display) -> String {
    format!("RealMemory={megabytes}")
}

impl Entry {
    pub fn overdue(&self) -> bool {
        self.review_at < chrono::Utc::now()
    }
}

/// Call in the transaction that commits the intent, so that no change is in force unlisted.
pub async fn enter(db: &mut PgConnection, change: i64, plan: &Plan, review_after: Duration) -> sqlx::Result<()> {
    for target in &plan.targets {
        let Some(temporary) = &target.temporary else { continue };
        sqlx::query(
            "INSERT INTO register (incident_id, change_id, cluster, node, kind, why, earlier, undo, undo_args, owner, review_at, subject)
             SELECT incident_id, changes.id, cluster, $2, $3, $4, $5, $6, $7, confirmed_by, now() + $8, $9
             FROM changes JOIN incidents ON incidents.id = incident_id WHERE changes.id = $1",
        )
        .bind(change)
        .bind(target.nodes.first().unwrap_or(&target.key))
        .bind(&temporary.kind)
        .bind(&temporary.why)
        .bind(&temporary.earlier)
        .bind(&temporary.undo)
        .bind(Json(&temporary.undo_args))
        .bind(review_after).bind(&target.key)
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// For targets on which the change is known not to have run.
pub async fn withdraw(db: &mut PgConnection, change: i64, subjects: &[String]) -> sqlx::Result<()> {
    let query = sqlx::query(
        "UPDATE register SET closed_at = now(), closed_how = 'never made'
         WHERE change_id = $1 AND subject = ANY($2) AND closed_at IS NULL",
    );
    query.bind(change).bind(subjects).execute(db).await.map(drop)
}

pub async fn close(db: &mut PgConnection, cluster: &str, subject: &str, kind: &str) -> sqlx::Result<()> {
    let query = sqlx::query(
        "UPDATE register SET closed_at = now(), closed_how = 'undone'
         WHERE cluster = $1 AND subject = $2 AND kind = $3 AND closed_at IS NULL",
    );
    query.bind(cluster).bind(subject).bind(kind).execute(db).await.map(drop)
}

pub async fn in_force(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<Entry>> {
    let query =
        sqlx::query_as("SELECT * FROM register WHERE cluster = $1 AND closed_at IS NULL ORDER BY review_at, id");
    query.bind(cluster).fetch_all(db).await
}

pub async fn everywhere(db: &mut PgConnection) -> sqlx::Result<Vec<Entry>> {
    sqlx::query_as("SELECT * FROM register WHERE closed_at IS NULL ORDER BY review_at, id").fetch_all(db).await
}

pub async fn left_by(db: &mut PgConnection, incident: i64) -> sqlx::Result<Vec<Entry>> {
    let query = sqlx::query_as("SELECT * FROM register WHERE incident_id = $1 AND closed_at IS NULL ORDER BY id");
    query.bind(incident).fetch_all(db).await
}

/// The entry, or an earlier one of its kind that is still in force on the same subject. Only the
/// first knows the state from before any of them.
pub async fn first_like(db: &mut PgConnection, id: i64) -> Result<Entry> {
    let query = sqlx::query_as("SELECT first.* FROM register asked JOIN register first USING (cluster, subject, kind)
         WHERE asked.id = $1 AND (first.id = $1 OR (first.closed_at IS NULL AND asked.closed_at IS NULL)) ORDER BY first.id").bind(id);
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

/// What any try of one step of a run has left in force.
pub async fn made_at_step(db: &mut PgConnection, run: i64, position: i32) -> sqlx::Result<Vec<Entry>> {
    let query = sqlx::query_as(
        "SELECT register.* FROM register JOIN changes ON changes.id = change_id JOIN steps ON steps.id = step_id
         WHERE run_id = $1 AND position = $2 AND closed_at IS NULL ORDER BY register.id",
    );
    query.bind(run).bind(position).fetch_all(db).await
}

/// Closes the entries that a read, begun at `read_at`, shows not to be in force on `subjects`.
pub async fn close_undone(
    db: &mut PgConnection,
    cluster: &str,
    kind: &str,
    subjects: &[&str],
    read_at: Time,
) -> sqlx::Result<()> {
    let undone: Vec<Entry> = sqlx::query_as(
        "SELECT register.* FROM register JOIN changes ON changes.id = change_id
         WHERE cluster = $1 AND kind = $2 AND subject = ANY($3) AND closed_at IS NULL AND settled_at < $4
           AND (state = 'succeeded' OR kind <> $5)
           AND NOT EXISTS (SELECT FROM changes ours WHERE ours.settled_at IS NULL AND ours.sent_at IS NOT NULL AND node = ANY(ours.nodes))",
    )
    .bind(cluster)
    .bind(kind)
    .bind(subjects)
    .bind(read_at)
// After a failed reconfigure the file may hold the override, though the controller does not.
.bind(MEMORY_OVERRIDE)
    .fetch_all(&mut *db)
    .await?;
    for entry in undone {
        let summary = format!("The {kind} of {} is no longer in force, so it has left the register.", entry.subject);
        timeline::add(db, entry.incident_id, NewEntry::new(SERVICE, Kind::Finding, summary)).await?;
        let query = sqlx::query("UPDATE register SET closed_at = now(), closed_how = 'undone outside' WHERE id = $1");
        query.bind(entry.id).execute(&mut *db).await?;
    }
    Ok(())
}

/// Posts one notice for each incident whose entries have passed their review date.
pub async fn tell_overdue(db: &mut PgConnection) -> sqlx::Result<()> {
    let query = sqlx::query_as(
        "WITH due AS (UPDATE register SET overdue_told = true WHERE closed_at IS NULL AND review_at < now() AND NOT overdue_told RETURNING *)
         SELECT incident_id, kind, array_agg(subject) FROM due GROUP BY 1, 2 ORDER BY 1, 2",
    );
    let overdue: Vec<(i64, String, Vec<String>)> = query.fetch_all(&mut *db).await?;
    for (incident, kind, subjects) in overdue {
        let text = format!(
            "The {} of {} is past its review date.",
            kind.replace('-', " "),
            crate::cluster::hostlist::fold(subjects)
        );
        notice::add(db, incident, notice::Kind::Overdue, &text).await?;
    }
    Ok(())
}
