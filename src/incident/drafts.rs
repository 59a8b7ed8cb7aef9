//! Mail that a runbook has written for a person to send.

use sqlx::PgConnection;

#[derive(Clone, Debug, sqlx::FromRow, serde::Serialize)]
pub struct Draft {
    pub id: i64,
    /// Account names. None means the site's list.
    pub recipients: Vec<String>,
    pub subject: String,
    pub body: String,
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

pub async fn of(db: &mut PgConnection, incident: i64) -> sqlx::Result<Vec<Draft>> {
    sqlx::query_as("SELECT * FROM drafts WHERE incident_id = $1 ORDER BY id").bind(incident).fetch_all(db).await
}
