//! Knows a form that opens an incident when it comes again, as after a double click.

use sqlx::PgConnection;

use crate::cluster::{IncidentId, words};

pub struct SentForm {
    hash: String,
}

impl SentForm {
    /// `fields` name the form, and hold all that it sent.
    pub fn new(sender: &str, fields: &[&str]) -> Self {
        Self { hash: words::sha256(serde_json::json!([sender, fields]).to_string().as_bytes()) }
    }

    /// The incident that it has just opened, if that is still open. The same form in another
    /// transaction waits here until this one has ended.
    pub async fn has_opened(&self, db: &mut PgConnection) -> sqlx::Result<Option<IncidentId>> {
        sqlx::query!("SELECT pg_advisory_xact_lock(16, hashtext($1))", &self.hash).execute(&mut *db).await?;
        let query = sqlx::query_scalar!(
            "SELECT id FROM incidents WHERE form_hash = $1 AND resolved_at IS NULL AND opened_at > now() - interval '10 min'",
            &self.hash,
        );
        query.fetch_optional(db).await
    }

    pub async fn record(&self, db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
        let query = sqlx::query!("UPDATE incidents SET form_hash = $2 WHERE id = $1", incident.0, &self.hash);
        query.execute(db).await.map(drop)
    }
}
