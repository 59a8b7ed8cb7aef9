//! When each cluster is swept, which instance does it, and how the last one went.

use std::time::Duration;

use sqlx::{PgConnection, PgPool, types::Json};

use crate::{
    cluster::{IncidentId, JobState, Problem, Settings, Survey, Time},
    db::lease::{self, LEASE},
};

#[derive(Debug, Default)]
pub struct LastSweep {
    pub succeeded_at: Option<Time>,
    /// Set if the latest sweep failed.
    pub problem: Option<Json<Problem>>,
    pub jobs_running: i32,
    pub jobs_waiting: i32,
    pub is_partial: bool,
}

impl LastSweep {
    pub async fn of(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Self> {
        let query = sqlx::query_as!(
            Self,
            "SELECT succeeded_at, problem, jobs_running, jobs_waiting, is_partial FROM sweeps WHERE cluster = $1",
            cluster,
        );
        Ok(query.fetch_optional(db).await?.unwrap_or_default())
    }

    /// Whether what it saw may still be shown as the present state.
    pub fn is_current(&self, settings: &Settings) -> bool {
        let allowed = settings.sweep_every * 2 + settings.read_timeout * 2;
        self.problem.is_none() && self.succeeded_at.is_some_and(|at| at + allowed > chrono::Utc::now())
    }
}

/// A restart often follows a change to the configuration, so each cluster's first sweep is due at once.
pub async fn ask_for_first_sweeps(pool: &PgPool, clusters: &[String]) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "INSERT INTO sweeps (cluster) SELECT unnest($1::text[]) ON CONFLICT (cluster) DO UPDATE SET due_at = now()",
        clusters,
    );
    query.execute(pool).await.map(drop)
}

/// Brings the cluster's next sweep forward to now.
pub async fn ask_for_sweep(db: &mut PgConnection, cluster: &str) -> sqlx::Result<()> {
    sqlx::query!("UPDATE sweeps SET due_at = now() WHERE cluster = $1", cluster).execute(db).await.map(drop)
}

/// A run's end is told once a sweep has seen what it left. One that changed nothing can wait for the next.
pub async fn ask_for_sweep_after_changes(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE sweeps SET due_at = now() WHERE cluster = (SELECT cluster FROM incidents WHERE id = $1)
           AND EXISTS (SELECT FROM changes WHERE incident_id = $1 AND sent_at IS NOT NULL)",
        incident.0,
    );
    query.execute(db).await.map(drop)
}

/// One instance's right to store a sweep.
pub struct ClaimedSweep {
    cluster: String,
    epoch: i64,
    pub began: Time,
    /// When the last one that succeeded began.
    pub previous: Option<Time>,
}

impl ClaimedSweep {
    pub async fn if_due(pool: &PgPool, cluster: &str, every: Duration) -> sqlx::Result<Option<Self>> {
        // A lease that has run out marks a sweep that was never stored.
        let query = sqlx::query_as!(
            Self,
            r#"UPDATE sweeps SET lease_until = now() + $2::interval, due_at = now() + $3::interval, epoch = epoch + 1
               WHERE cluster = $1 AND coalesce(lease_until < now(), due_at <= now())
               RETURNING cluster, epoch, now() AS "began!", succeeded_at AS previous"#,
            cluster,
            LEASE as _,
            every as _,
        );
        query.fetch_optional(pool).await
    }

    pub async fn renew_until_lost(&self, pool: &PgPool) {
        let (cluster, epoch) = (self.cluster.clone(), self.epoch);
        let renewal = move || {
            sqlx::query!(
                "UPDATE sweeps SET lease_until = now() + $3::interval
                 WHERE cluster = $1 AND epoch = $2 AND lease_until IS NOT NULL",
                cluster.as_str(),
                epoch,
                LEASE as _,
            )
        };
        lease::renew_until_lost(pool, renewal).await;
    }

    /// False if a newer sweep has begun, so that this one's view is stale.
    pub async fn store(&self, db: &mut PgConnection, survey: &Result<Survey, Problem>) -> sqlx::Result<bool> {
        let count = |wanted: fn(JobState) -> bool| {
            survey.as_ref().ok().map(|survey| survey.jobs.iter().filter(|job| wanted(job.state)).count() as i32)
        };
        let query = sqlx::query!(
            "UPDATE sweeps SET lease_until = NULL, problem = $3,
                 succeeded_at = CASE WHEN $3::jsonb IS NULL THEN $4 ELSE succeeded_at END,
                 jobs_running = coalesce($5, jobs_running), jobs_waiting = coalesce($6, jobs_waiting),
                 is_partial = coalesce($7, is_partial)
             WHERE cluster = $1 AND epoch = $2",
            self.cluster,
            self.epoch,
            survey.as_ref().err().map(Json) as _,
            self.began,
            count(JobState::has_processes),
            count(|state| !state.has_processes()),
            survey.as_ref().ok().map(|survey| survey.partial),
        );
        Ok(query.execute(db).await?.rows_affected() == 1)
    }
}
