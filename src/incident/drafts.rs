//! Mail that a runbook or a report has written for a person to send.

use sqlx::PgConnection;

use crate::config::USUAL_LIST;

#[derive(Clone, Debug, sqlx::FromRow, serde::Serialize, schemars::JsonSchema)]
pub struct Draft {
    pub id: i64,
    #[serde(skip)]
    pub incident_id: i64,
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
}

impl Draft {
    pub fn list_names(&self) -> Vec<String> {
        self.lists.clone().unwrap_or_else(|| Vec::from_iter(self.recipients.is_empty().then(|| USUAL_LIST.into())))
    }
}

pub async fn add(
    db: &mut PgConnection,
    incident: i64,
    recipients: &[String],
    subject: &str,
    body: &str,
) -> sqlx::Result<()> {
    let query = sqlx::query("INSERT INTO drafts (incident_id, recipients, subject, body) VALUES ($1, $2, $3, $4)");
    query.bind(incident).bind(recipients).bind(subject).bind(body).execute(db).await.map(drop)
}

pub async fn add_report(
    db: &mut PgConnection,
    incident: i64,
    lists: &[String],
    subject: &str,
    body: &str,
    private: bool,
) -> sqlx::Result<i64> {
    let query = sqlx::query_scalar(
        "INSERT INTO drafts (incident_id, recipients, lists, subject, body, private) VALUES ($1, '{}', $2, $3, $4, $5) RETURNING id",
    );
    query.bind(incident).bind(lists).bind(subject).bind(body).bind(private).fetch_one(db).await
}

pub async fn rewrite(db: &mut PgConnection, id: i64, lists: &[String], subject: &str, body: &str) -> sqlx::Result<()> {
    let query = sqlx::query("UPDATE drafts SET lists = $2, subject = $3, body = $4 WHERE id = $1");
    query.bind(id).bind(lists).bind(subject).bind(body).execute(db).await.map(drop)
}

pub async fn discard(db: &mut PgConnection, id: i64) -> sqlx::Result<()> {
    sqlx::query("DELETE FROM drafts WHERE id = $1").bind(id).execute(db).await.map(drop)
}

pub async fn of(db: &mut PgConnection, incident: i64) -> sqlx::Result<Vec<Draft>> {
    sqlx::query_as("SELECT * FROM drafts WHERE incident_id = $1 ORDER BY id").bind(incident).fetch_all(db).await
}
