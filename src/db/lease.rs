//! Work is claimed for a short time and the claim is renewed, so a crash costs at most one lease.

use std::time::Duration;

use sqlx::{PgPool, Postgres, postgres::PgArguments, query::Query};
use tokio_util::task::AbortOnDropHandle;

pub const LEASE: Duration = Duration::from_secs(12);
const RENEW_EVERY: Duration = Duration::from_secs(3);

/// Returns once `renewal` finds no row, which means that the work has passed to someone else.
pub async fn renew_until_lost(
    pool: &PgPool,
    renewal: impl Fn() -> Query<'static, Postgres, PgArguments> + Send + 'static,
) {
    let pool = pool.clone();
    repeat_until(RENEW_EVERY, move || {
        let (query, pool) = (renewal(), pool.clone());
        async move { query.execute(&pool).await.is_ok_and(|renewed| renewed.rows_affected() == 0) }
    })
    .await;
}

/// In a task of its own. Parsing a huge answer could otherwise outlast the lease, on every try.
async fn repeat_until<F: Future<Output = bool> + Send>(pause: Duration, done: impl Fn() -> F + Send + 'static) {
    let task = tokio::spawn(async move {
        loop {
            tokio::time::sleep(pause).await;
            if done().await {
                return;
            }
        }
    });
    let _ = AbortOnDropHandle::new(task).await;
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    /// On one thread, which the work would hold if it were not apart.
    #[tokio::test]
    async fn renewal_goes_on_while_the_work_never_yields_and_stops_with_it() {
        let (renewed, renewals) = mpsc::channel();
        let work = crate::blocking::apart(async move {
            let busy = async move {
                tokio::time::sleep(Duration::from_millis(1)).await;
                (0..3).for_each(|_| renewals.recv_timeout(Duration::from_mins(1)).unwrap());
                renewals
            };
            let renew = move || std::future::ready(renewed.send(()).is_err());
            tokio::select! {
                biased;
                () = repeat_until(Duration::from_millis(20), renew) => unreachable!("the lease is never lost"),
                renewals = busy => renewals,
            }
        });
        let renewals = work.await;
        assert!(crate::blocking::apart(async move { renewals.iter().take(1000).count() }).await < 1000);
    }
}
