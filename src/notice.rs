//! What people should hear about without watching the incident.

use sqlx::PgConnection;

use crate::cluster::{IncidentId, NoticeId, Time, words};

const PAGE_SIZE: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, sqlx::Type)]
#[strum(serialize_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Kind {
    /// A sweep has opened one. The overview lists those anyway, so it never counts as unread.
    Incident,
    /// A temporary change is past its review date, or a change is still running long after it was sent.
    Overdue,
    /// From a runbook's `notify` step: a node is drained and ready for work, say.
    Ready,
    /// A run that nobody is watching has stopped for a person, its node was resumed by hand, or an approval was refused.
    Stopped,
    /// A destructive step waits for a second person.
    Approval,
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Notice {
    pub id: NoticeId,
    pub incident_id: IncidentId,
    pub cluster: String,
    pub kind: Kind,
    pub text: String,
    pub at: Time,
}

/// Call in the transaction that stores its cause.
pub async fn add(db: &mut PgConnection, incident: IncidentId, kind: Kind, text: &str) -> sqlx::Result<()> {
    let query = sqlx::query("INSERT INTO notices (incident_id, kind, text) VALUES ($1, $2, $3)");
    query.bind(incident).bind(kind).bind(words::shorten(text, 500)).execute(db).await.map(drop)
}

/// Newest first. A notice lapses when its incident is resolved, unless it is about something left behind.
pub async fn unread(db: &mut PgConnection, user: &str) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as(
        "WITH read AS (SELECT notices_read FROM users WHERE name = $1),
              of_open AS MATERIALIZED (
                  SELECT * FROM notices WHERE incident_id = ANY(ARRAY(SELECT id FROM incidents WHERE resolved_at IS NULL)))
         SELECT *, (SELECT cluster FROM incidents WHERE id = incident_id) FROM (
             (SELECT * FROM notices WHERE kind = 'overdue' AND id > (TABLE read) ORDER BY id DESC LIMIT $2)
             UNION SELECT * FROM of_open WHERE kind <> 'incident' AND id > (TABLE read)) unread
         ORDER BY id DESC LIMIT $2",
    );
    query.bind(user).bind(PAGE_SIZE).fetch_all(db).await
}

pub async fn latest(db: &mut PgConnection) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as(
        "SELECT notices.*, cluster FROM notices JOIN incidents ON incidents.id = incident_id ORDER BY notices.id DESC LIMIT $1",
    );
    query.bind(PAGE_SIZE).fetch_all(db).await
}

pub async fn mark_read(db: &mut PgConnection, user: &str, up_to: NoticeId) -> sqlx::Result<()> {
    let query = sqlx::query(
        "UPDATE users SET notices_read = greatest(notices_read, least($2, (SELECT coalesce(max(id), 0) FROM notices)))
         WHERE name = $1",
    );
    query.bind(user).bind(up_to).execute(db).await.map(drop)
}

/// Those that have not gone out by mail or webhook, oldest first, unless some went within `pause`.
pub async fn take_due(db: &mut PgConnection, pause: std::time::Duration) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as(
        "WITH taken AS (
             UPDATE notices SET dispatched_at = now() WHERE dispatched_at IS NULL
               AND coalesce((SELECT max(dispatched_at) FROM notices) <= now() - $1, true) RETURNING *)
         SELECT taken.*, cluster FROM taken JOIN incidents ON incidents.id = incident_id ORDER BY taken.id",
    );
    query.bind(pause).fetch_all(db).await
}
