//! Asks each cluster a fixed number of questions, on a timer and on demand.

mod failure;
mod fates;
mod findings;
#[cfg(test)]
mod histories;
mod life_cycle;
mod matching;
mod opening;
mod undone;

use std::sync::Arc;

use sqlx::types::Json;
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{JobState, Time},
    db::lease::{self, LEASE},
    engine::{Engine, Wakeups},
    error::Result,
    evidence::Recorder,
    fleet::Cluster,
    incident::locks,
    inventory, register,
};

/// One sweep, while its result is being stored.
struct Sweep<'a> {
    engine: &'a Engine,
    cluster: &'a Cluster,
    began: Time,
    /// When the last one that succeeded began.
    previous: Option<Time>,
}

/// A restart often follows a change to the configuration, so each cluster's first sweep is due at once.
pub async fn schedule_first(engine: &Engine) -> sqlx::Result<()> {
    let query = sqlx::query(
        "INSERT INTO sweeps (cluster) SELECT unnest($1::text[]) ON CONFLICT (cluster) DO UPDATE SET due_at = now()",
    );
    query.bind(engine.fleet.names()).execute(&engine.pool).await.map(drop)
}

pub async fn keep_sweeping(engine: Arc<Engine>, cluster: String, mut wakeups: Wakeups, stop: CancellationToken) {
    let Ok(cluster) = engine.fleet.get(&cluster) else { return };
    let sweeping = async {
        loop {
            if let Err(error) = sweep_if_due(&engine, cluster).await {
                tracing::warn!(cluster = cluster.name, %error, "the sweep was interrupted");
            }
            cluster.ssh.close_idle().await;
            wakeups.next().await;
        }
    };
    stop.run_until_cancelled(sweeping).await;
}

async fn sweep_if_due(engine: &Engine, cluster: &Cluster) -> Result<()> {
    // A lease that has run out marks a sweep that was never stored.
    let claim = sqlx::query_as(
        "UPDATE sweeps SET lease_until = now() + $2, due_at = now() + $3, epoch = epoch + 1
         WHERE cluster = $1 AND coalesce(lease_until < now(), due_at <= now()) RETURNING epoch, now(), succeeded_at",
    );
    let claim = claim.bind(&cluster.name).bind(LEASE).bind(cluster.settings.sweep_every);
    let Some((epoch, began, previous)): Option<(i64, Time, Option<Time>)> = claim.fetch_optional(&engine.pool).await?
    else {
        return Ok(());
    };
    let name = cluster.name.clone();
    let renewal = move || {
        let query = sqlx::query(
            "UPDATE sweeps SET lease_until = now() + $3 WHERE cluster = $1 AND epoch = $2 AND lease_until IS NOT NULL",
        );
        query.bind(name.clone()).bind(epoch)
    };
    let sweep = Sweep { engine, cluster, began, previous };
    tokio::select! {
        result = sweep.run(epoch) => result,
        () = lease::renew_until_lost(&engine.pool, renewal) => Ok(()),
    }
}

impl Sweep<'_> {
    async fn run(&self, epoch: i64) -> Result<()> {
        let recorder = Recorder::new(&self.engine.pool, self.cluster, None);
        let digests = inventory::Digests::of(&self.engine.pool, &self.cluster.name);
        let (survey, digests) = tokio::join!(self.cluster.scheduler.survey(recorder.context()), digests);
        let (attempts, digests) = (recorder.finish()?, digests?);
        let lapsed = if survey.is_ok() { self.lapsed_reservations().await? } else { Vec::new() };
        let inquiry = if let Ok(survey) = &survey { self.inquire(survey).await? } else { Default::default() };

        let mut db = self.engine.pool.begin().await?;
        locks::take_turn(&mut db, &self.cluster.name).await?;
        match &survey {
            Ok(survey) => {
                let keeps_unlisted = !self.cluster.scheduler.lists_dead_nodes();
                inventory::replace(&mut db, &self.cluster.name, survey, digests, keeps_unlisted).await?;
                self.close_undone(&mut db, survey).await?;
                let lapsed = Vec::from_iter(lapsed.iter().map(String::as_str));
                register::close_undone(&mut db, &self.cluster.name, register::RESERVATION, &lapsed, self.began).await?;
                self.reconcile(&mut db, survey).await?;
                self.follow_jobs(&mut db, survey, &inquiry).await?;
                self.engine.heed_sweep(&mut db, &self.cluster.name, survey, self.began).await?;
            }
            Err(problem) => self.report_failure(&mut db, problem, attempts).await?,
        }
        self.tend_incidents(&mut db, survey.is_ok()).await?;
        let count = |wanted: fn(JobState) -> bool| {
            survey.as_ref().ok().map(|survey| survey.jobs.iter().filter(|job| wanted(job.state)).count() as i32)
        };
        // Last, because a worker may hold an incident while it waits to ask for a sweep.
        let stored = sqlx::query(
            "UPDATE sweeps SET lease_until = NULL, problem = $3, succeeded_at = CASE WHEN $3 IS NULL THEN $4 ELSE succeeded_at END,
                 jobs_running = coalesce($5, jobs_running), jobs_waiting = coalesce($6, jobs_waiting)
             WHERE cluster = $1 AND epoch = $2",
        )
        .bind(&self.cluster.name)
        .bind(epoch)
        .bind(survey.as_ref().err().map(Json))
        .bind(self.began)
        .bind(count(JobState::has_processes))
        .bind(count(|state| !state.has_processes()))
        .execute(&mut *db)
        .await?;
        // Otherwise a newer sweep has begun, and this one's view is stale.
        if stored.rows_affected() == 1 {
            db.commit().await?;
            let (nodes, jobs) = survey.as_ref().map_or((0, 0), |survey| (survey.nodes.len(), survey.jobs.len()));
            tracing::debug!(cluster = self.cluster.name, nodes, jobs, "stored a sweep");
        }
        Ok(())
    }
}
