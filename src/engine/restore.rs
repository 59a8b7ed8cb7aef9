//! Notices a restore from a dump, and voids all that was confirmed in it, singly or in advance.

use std::collections::BTreeSet;

use sqlx::PgPool;

use crate::{
    auth::SERVICE,
    error::Result,
    gate,
    incident::timeline::{self, Kind, NewEntry},
};

/// Call before any worker starts. It does nothing unless the database was restored from a dump.
pub async fn void_restored_confirmations(pool: &PgPool) -> Result<()> {
    let mut db = pool.begin().await?;
    let mark = sqlx::query!(
        "UPDATE restore_mark SET written_in = pg_current_xact_id()::xid::text WHERE written_in <> xmin::text"
    );
    if mark.execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(());
    }
    let why = "The database was restored from a backup, which does not know what they have done since.";
    crate::policies::stop(&mut db, ("", ""), why, SERVICE).await?;
    let mut incidents = BTreeSet::from_iter(gate::void_confirmations(&mut db).await?);
    // An advance for no node covers nothing, and its run still tells people when it stops.
    let ahead = sqlx::query_scalar!(
        "UPDATE runs SET advance = jsonb_set(advance, '{nodes}', '[]')
         WHERE ended_at IS NULL AND advance->'nodes' <> '[]' RETURNING incident_id"
    );
    incidents.extend(ahead.fetch_all(&mut *db).await?);
    for &incident in &incidents {
        let summary = "The database was restored from a backup. What was confirmed before it may have run since, \
                       so each change must be confirmed again.";
        timeline::add(&mut db, incident, NewEntry::new(SERVICE, Kind::Confirmation, summary)).await?;
    }
    let incidents = Vec::from_iter(incidents);
    tracing::warn!(?incidents, "the database was restored, so confirmations that had not been used are void");
    Ok(db.commit().await?)
}
