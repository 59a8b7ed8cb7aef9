//! A backup does not know what was sent after it was taken, so its confirmations must not send.

use sqlx::PgPool;

use crate::{
    auth::SERVICE,
    cluster::IncidentId,
    incident::timeline::{self, Kind, NewEntry},
};

/// Call before any worker starts. It does nothing unless the database was restored from a dump.
pub async fn void_restored_confirmations(pool: &PgPool) -> sqlx::Result<()> {
    let mut db = pool.begin().await?;
    let mark = "UPDATE restore_mark SET written_in = pg_current_xact_id()::xid::text WHERE written_in <> xmin::text";
    if sqlx::query(mark).execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(());
    }
    // An advance for no node covers nothing, and its run still tells people when it stops.
    let voided = sqlx::query_scalar(
        "WITH single AS (
             UPDATE changes SET state = 'proposed', confirmed_by = NULL, confirmed_at = NULL, waiver_reason = NULL,
                 approved_by = NULL, approved_hash = NULL
             WHERE state IN ('confirmed', 'awaiting-approval') RETURNING incident_id),
         ahead AS (
             UPDATE runs SET advance = jsonb_set(advance, '{nodes}', '[]')
             WHERE ended_at IS NULL AND advance->'nodes' <> '[]' RETURNING incident_id)
         SELECT * FROM single UNION SELECT * FROM ahead ORDER BY 1",
    );
    let incidents: Vec<IncidentId> = voided.fetch_all(&mut *db).await?;
    for &incident in &incidents {
        let summary = "The database was restored from a backup. What was confirmed before it may have run since, \
                       so each change must be confirmed again.";
        timeline::add(&mut db, incident, NewEntry::new(SERVICE, Kind::Confirmation, summary)).await?;
    }
    tracing::warn!(?incidents, "the database was restored, so confirmations that had not been used are void");
    db.commit().await
}
