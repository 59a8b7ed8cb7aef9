//! What is forgotten in time. Incidents, their timelines and their evidence never are.

use std::time::Duration;

use sqlx::PgPool;

use crate::{auth::sessions, config::Site, inventory::listing, notice, outbox, outcomes, sweep};

/// A year, and time to look back on it.
const USUAL: Duration = Duration::from_hours(24 * 400);
/// The limits on sign-ins and the guards against sending twice rest on these records.
const LEAST: Duration = Duration::from_hours(24 * 7);

pub async fn prune(pool: &PgPool, site: &Site) -> sqlx::Result<()> {
    let age = site.keep_records_for.unwrap_or(USUAL).clamp(LEAST, USUAL * 100);
    let (db, before) = (&mut *pool.acquire().await?, chrono::Utc::now() - age);
    sessions::forget_sign_ins(db, before).await?;
    notice::forget(db, before).await?;
    outbox::forget(db, before).await?;
    outcomes::forget(db, before).await?;
    sweep::forget_alerts(db, before).await?;
    listing::forget_states(db, before).await
}
