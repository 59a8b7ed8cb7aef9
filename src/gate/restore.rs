//! A backup does not know what was sent after it was taken, so its confirmations must not send.

use sqlx::PgConnection;

use super::{State, state};
use crate::{cluster::IncidentId, error::Result};

/// Voids each confirmation that has not been used, and returns its incident.
pub async fn void_confirmations(db: &mut PgConnection) -> Result<Vec<IncidentId>> {
    let query = sqlx::query!(
        "SELECT id, incident_id FROM changes WHERE state IN ('confirmed', 'awaiting-approval') FOR NO KEY UPDATE"
    );
    let unused = query.fetch_all(&mut *db).await?;
    for change in &unused {
        state::transition(db, change.id, State::Proposed, None).await?;
    }
    Ok(unused.iter().map(|change| change.incident_id).collect())
}
