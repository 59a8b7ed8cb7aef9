//! What people should hear about without watching the incident.

use std::time::Duration;

use sqlx::PgConnection;

use crate::cluster::{IncidentId, NoticeId, RunId, StepId, Time, words};

const PAGE_SIZE: i64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, sqlx::Type)]
#[strum(serialize_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Kind {
    /// A sweep has opened one. The overview lists those anyway, so it never counts as unread.
    Incident,
    /// An open incident has grown, its trouble has come back, or it has cost jobs.
    Worse,
    /// A temporary change is past its review date, or a change is still running long after it was sent.
    Overdue,
    /// From a runbook's `notify` step, or the end of a reboot: a node is ready for work, say.
    Ready,
    /// A run that nobody is watching has stopped for a person, its node was resumed by hand, or an approval was refused.
    Stopped,
    /// A destructive step waits for a second person.
    Approval,
}

#[derive(Clone, Debug)]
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
    let query = sqlx::query!(
        "INSERT INTO notices (incident_id, kind, text) VALUES ($1, $2, $3)",
        incident.0,
        kind as _,
        words::shorten(text, 500),
    );
    query.execute(db).await.map(drop)
}

/// For a notice that asks a person to look at one step.
pub async fn add_for_step(db: &mut PgConnection, step: StepId, kind: Kind, text: &str) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO notices (incident_id, step_id, kind, text)
         SELECT incident_id, $1, $2, $3 FROM steps JOIN runs ON runs.id = run_id WHERE steps.id = $1",
        step.0,
        kind as _,
        words::shorten(text, 500),
    );
    query.execute(db).await.map(drop)
}

/// A person has acted on this run, or on the whole incident. A notice about another run's step stays new.
pub async fn answer(db: &mut PgConnection, incident: IncidentId, run: Option<RunId>) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE notices SET answered = true WHERE incident_id = $1 AND NOT answered AND kind <> 'incident' AND kind <> 'overdue'
           AND (step_id IS NULL OR $2::bigint IS NULL OR step_id IN (SELECT id FROM steps WHERE run_id = $2))",
        incident.0,
        run as _,
    );
    query.execute(db).await.map(drop)
}

/// What they said is over.
pub async fn answer_kind(db: &mut PgConnection, incident: IncidentId, kind: Kind) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE notices SET answered = true WHERE incident_id = $1 AND NOT answered AND kind <> 'incident' AND kind = $2",
        incident.0,
        kind as _,
    );
    query.execute(db).await.map(drop)
}

/// One that came with the opening, about the jobs that were lost, does not count.
pub async fn has_told_worse(db: &mut PgConnection, incident: IncidentId, within: Duration) -> sqlx::Result<bool> {
    sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM notices WHERE incident_id = $1 AND kind = 'worse' AND at > now() - $2::interval
                                    AND at > (SELECT opened_at FROM incidents WHERE id = $1)) AS "told!""#,
        incident.0,
        within as _,
    )
    .fetch_one(db)
    .await
}

/// Newest first. A notice stays new until it is answered, or what it asks for is not needed any more.
pub async fn unread(db: &mut PgConnection, user: &str) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as!(
        Notice,
        // Every page asks, so it starts from the few that can be new and never passes over the history.
        "WITH live AS (SELECT id FROM incidents WHERE resolved_at IS NULL
                       UNION SELECT incident_id FROM register WHERE closed_at IS NULL
                       UNION SELECT incident_id FROM changes WHERE settled_at IS NULL AND state = 'sending')
         SELECT notices.id, incident_id, cluster, notices.kind, text, at
         FROM notices JOIN incidents ON incidents.id = incident_id
         WHERE notices.id = ANY(ARRAY(
                 SELECT id FROM notices WHERE incident_id = ANY(ARRAY(SELECT id FROM live))
                 UNION SELECT id FROM notices WHERE NOT answered AND kind <> 'incident' AND at > now() - interval '7 days'))
           AND NOT answered AND notices.kind <> 'incident' AND notices.id > (SELECT notices_read FROM users WHERE name = $1)
           AND CASE
               WHEN notices.kind = 'overdue' THEN
                   EXISTS (SELECT FROM register WHERE incident_id = incidents.id AND closed_at IS NULL AND review_at < now())
                   OR EXISTS (SELECT FROM changes WHERE incident_id = incidents.id AND state = 'sending')
               WHEN notices.kind = 'ready' OR step_id IS NULL THEN resolved_at IS NULL OR at > now() - interval '7 days'
               ELSE resolved_at IS NULL AND NOT EXISTS (
                   SELECT FROM steps JOIN runs ON runs.id = run_id
                   WHERE steps.id = step_id AND (runs.ended_at IS NOT NULL OR runs.position <> steps.position))
           END
         ORDER BY notices.id DESC LIMIT $2",
        user,
        PAGE_SIZE,
    );
    query.fetch_all(db).await
}

pub async fn latest(db: &mut PgConnection) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as!(
        Notice,
        "SELECT notices.id, incident_id, cluster, notices.kind, text, at
         FROM notices JOIN incidents ON incidents.id = incident_id ORDER BY notices.id DESC LIMIT $1",
        PAGE_SIZE,
    );
    query.fetch_all(db).await
}

/// Those that have not gone out by mail or webhook, oldest first, unless some went within `pause`.
pub async fn take_due(db: &mut PgConnection, pause: Duration) -> sqlx::Result<Vec<Notice>> {
    let query = sqlx::query_as!(
        Notice,
        "WITH taken AS (
             UPDATE notices SET dispatched_at = now() WHERE dispatched_at IS NULL
               AND coalesce((SELECT max(dispatched_at) FROM notices) <= now() - $1::interval, true) RETURNING *)
         SELECT taken.id, incident_id, cluster, taken.kind, text, at
         FROM taken JOIN incidents ON incidents.id = incident_id ORDER BY taken.id",
        pause as _,
    );
    query.fetch_all(db).await
}

/// Those of an incident that is open, or has a temporary change in force, stay.
pub async fn forget(db: &mut sqlx::PgConnection, before: crate::cluster::Time) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "DELETE FROM notices USING incidents WHERE incidents.id = incident_id AND at < $1 AND resolved_at < $1
           AND NOT EXISTS (SELECT FROM register WHERE incident_id = incidents.id AND closed_at IS NULL)",
        before
    );
    query.execute(db).await.map(drop)
}
