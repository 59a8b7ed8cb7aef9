//! Claims runs that are due. Each cluster has its own worker, so a hung one delays no other.

use std::{sync::Arc, time::Duration};

use sqlx::{PgPool, postgres::PgListener};
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{Engine, Run, run::runs, tick::tick};
use crate::{
    blocking::apart,
    db::lease::{self, LEASE},
    error::Error,
    ssh,
};

const POLL_EVERY: Duration = Duration::from_secs(1);
/// Runs that nobody watches have slots of their own, so an operator never queues behind them.
const BACKGROUND_SLOTS: usize = 4;
const FOREGROUND_SLOTS: usize = 16;
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Tells when some work may be due.
#[derive(Clone)]
pub struct Wakeups(watch::Receiver<()>);

impl Wakeups {
    pub fn listen(pool: PgPool, stop: CancellationToken) -> Self {
        let (sender, receiver) = watch::channel(());
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            loop {
                let error = Self::relay(&pool, &sender).await;
                tracing::debug!(?error, "not listening for notifications");
                tokio::time::sleep(POLL_EVERY).await;
            }
        }));
        Self(receiver)
    }

    async fn relay(pool: &PgPool, sender: &watch::Sender<()>) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen("nodetriage").await?;
        loop {
            listener.recv().await?;
            sender.send_replace(());
        }
    }

    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.0.changed() => {}
            () = tokio::time::sleep(POLL_EVERY) => {}
        }
    }
}

pub async fn work(engine: Arc<Engine>, cluster: String, mut wakeups: Wakeups, stop: CancellationToken) {
    let (mut foreground, mut background) = (JoinSet::new(), JoinSet::new());
    while !stop.is_cancelled() {
        for (ticks, slots, is_background) in
            [(&mut foreground, FOREGROUND_SLOTS, false), (&mut background, BACKGROUND_SLOTS, true)]
        {
            match claim(&engine.pool, &cluster, is_background, slots - ticks.len()).await {
                Ok(runs) => runs
                    .into_iter()
                    .for_each(|run| drop(ticks.spawn(apart(attend(engine.clone(), cluster.clone(), run))))),
                Err(error) => tracing::warn!(cluster, %error, "cannot look for work"),
            }
        }
        tokio::select! {
            Some(_) = foreground.join_next() => {}
            Some(_) = background.join_next() => {}
            () = wakeups.next() => {}
            () = stop.cancelled() => {}
        }
    }
    // What is still at work then is dropped, and taken up again like after a crash.
    let finish = async { while foreground.join_next().await.is_some() || background.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, finish).await;
}

async fn claim(pool: &PgPool, cluster: &str, background: bool, room: usize) -> sqlx::Result<Vec<Run>> {
    runs!(
        "WITH due AS MATERIALIZED (
             SELECT runs.id FROM runs JOIN incidents ON incidents.id = incident_id
             WHERE cluster = $1 AND background = $2 AND wake_at <= now() AND coalesce(lease_until < now(), true)
             ORDER BY wake_at LIMIT $3 FOR NO KEY UPDATE OF runs SKIP LOCKED)
         UPDATE runs SET lease_until = now() + $4::interval, epoch = epoch + 1 FROM due WHERE runs.id = due.id RETURNING" * "",
        cluster,
        background,
        room as i64,
        LEASE as _,
    )
    .fetch_all(pool)
    .await
}

async fn attend(engine: Arc<Engine>, cluster: String, run: Run) {
    let Ok(cluster) = engine.fleet.get(&cluster) else { return };
    let (id, epoch) = (run.id, run.epoch);
    let renewal = move || {
        sqlx::query!(
            "UPDATE runs SET lease_until = now() + $3::interval WHERE id = $1 AND epoch = $2",
            id.0,
            epoch,
            LEASE as _,
        )
    };
    let mut work = Box::pin(tick(&engine, cluster, &run));
    let lost = lease::renew_until_lost(&engine.pool, renewal);
    let result = if run.background {
        // A probe of a storm takes minutes. Once a person has ended its run, it frees its slot.
        tokio::select! {
            result = ssh::in_background(work) => result,
            () = lost => return tracing::info!(run = run.id.0, "dropped a probe whose run has passed to someone else"),
        }
    } else {
        // It may be between the intent and the fire, so it goes on until the tenure stops it.
        tokio::select! {
            result = &mut work => result,
            () = lost => work.await,
        }
    };
    match result {
        // The service is stopping.
        Ok(()) | Err(Error::Database(sqlx::Error::PoolClosed)) => {}
        Err(Error::Conflict(why)) => tracing::debug!(run = run.id.0, why, "left a run"),
        Err(error) => tracing::warn!(run = run.id.0, %error, "a step was interrupted, and will be taken up again"),
    }
}
