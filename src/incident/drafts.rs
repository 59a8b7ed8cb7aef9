//! Mail that a runbook or a report has written for a person to send.

use sqlx::PgConnection;

use super::{
    Incident,
    edit::MEETING_ENTRIES,
    timeline::{Entry, select_entries},
};
use crate::{
    cluster::{DraftId, IncidentId},
    config::USUAL_LIST,
};

#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Draft {
    pub id: DraftId,
    #[serde(skip)]
    pub incident_id: IncidentId,
    /// Account names.
    pub recipients: Vec<String>,
    /// `None` as a runbook wrote it: its subject then lacks the site's name.
    #[serde(skip)]
    pub lists: Option<Vec<String>>,
    pub subject: String,
    pub body: String,
    /// It quotes raw evidence, so only operators may read it.
    #[serde(skip)]
    pub private: bool,
    /// The length of the timeline when it was written.
    #[serde(skip)]
    written_after: i32,
}

impl Draft {
    pub fn list_names(&self) -> Vec<String> {
        self.lists.clone().unwrap_or_else(|| Vec::from_iter(self.recipients.is_empty().then(|| USUAL_LIST.into())))
    }

    /// What has happened since it was written that could make it untrue, oldest first.
    pub async fn news(&self, db: &mut PgConnection) -> sqlx::Result<Vec<Entry>> {
        let query = select_entries!(
            "WHERE incident_id = $1 AND position > greatest($2, 1)
               AND kind IN ('status', 'cause', 'change') AND summary <> ALL($3) ORDER BY position",
            self.incident_id.0,
            self.written_after,
            MEETING_ENTRIES as _,
        );
        query.fetch_all(db).await
    }
}

pub async fn add(
    db: &mut PgConnection,
    incident: IncidentId,
    origin: &str,
    recipients: &[String],
    subject: &str,
    body: &str,
) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO drafts (incident_id, recipients, subject, body, written_after, origin)
         SELECT id, $2, $3, $4, chain_length, $5 FROM incidents WHERE id = $1",
        incident.0,
        recipients,
        subject,
        body,
        origin,
    );
    query.execute(db).await.map(drop)
}

/// Those that a runbook's step wrote for these readers, unless a person has saved or sent them. Returns how many.
pub async fn discard_untouched(
    db: &mut PgConnection,
    incident: IncidentId,
    origin: &str,
    recipients: &[String],
) -> sqlx::Result<u64> {
    let query = sqlx::query!(
        "DELETE FROM drafts WHERE incident_id = $1 AND origin = $2 AND recipients = $3 AND lists IS NULL",
        incident.0,
        origin,
        recipients,
    );
    Ok(query.execute(db).await?.rows_affected())
}

/// `incident` is as the report saw it.
pub async fn add_report(
    db: &mut PgConnection,
    incident: &Incident,
    lists: &[String],
    subject: &str,
    body: &str,
    private: bool,
) -> sqlx::Result<DraftId> {
    let query = sqlx::query_scalar!(
        "INSERT INTO drafts (incident_id, recipients, lists, subject, body, private, written_after)
         VALUES ($1, '{}', $2, $3, $4, $5, $6) RETURNING id",
        incident.id.0,
        lists,
        subject,
        body,
        private,
        incident.chain_length,
    );
    query.fetch_one(db).await
}

pub async fn rewrite(
    db: &mut PgConnection,
    id: DraftId,
    lists: &[String],
    subject: &str,
    body: &str,
) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE drafts SET lists = $2, subject = $3, body = $4 WHERE id = $1",
        id.0,
        lists,
        subject,
        body,
    );
    query.execute(db).await.map(drop)
}

pub async fn discard(db: &mut PgConnection, id: DraftId) -> sqlx::Result<()> {
    sqlx::query!("DELETE FROM drafts WHERE id = $1", id.0).execute(db).await.map(drop)
}

pub async fn of(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Draft>> {
    sqlx::query_as!(
        Draft,
        "SELECT id, incident_id, recipients, lists, subject, body, private, written_after
         FROM drafts WHERE incident_id = $1 ORDER BY id",
        incident.0
    )
    .fetch_all(db)
    .await
}
