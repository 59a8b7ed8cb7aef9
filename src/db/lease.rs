//! Work is claimed for a short time and the claim is renewed, so a crash costs at most one lease.

use std::time::Duration;

use sqlx::{PgPool, Postgres, postgres::PgArguments, query::Query};

pub const LEASE: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(3);

/// Returns once `renewal` finds no row, which means that the work has passed to someone else. Its
/// last parameter is left unbound, for the lease's length.
pub async fn renew_until_lost<'q>(pool: &PgPool, renewal: impl Fn() -> Query<'q, Postgres, PgArguments>) {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        if renewal().bind(LEASE).execute(pool).await.is_ok_and(|renewed| renewed.rows_affected() == 0) {
            return;
        }
    }
}
