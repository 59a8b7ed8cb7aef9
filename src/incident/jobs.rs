//! The jobs that an incident has seen, and what became of them.

use sqlx::{PgConnection, types::Json};

use crate::cluster::{IncidentId, Job, JobSeen, JobState, Time};

/// How a job left, as far as the scheduler tells. What we did to it is in the changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Fate {
    /// The scheduler remembers its end, and does not blame a node for it.
    Ended,
    /// It has left the queue, and the scheduler does not say how.
    Left,
    Requeued,
    LostWithNode,
}

#[derive(Clone, Debug)]
pub struct KnownJob {
    pub incident_id: IncidentId,
    pub job: String,
    pub owner: String,
    pub name: String,
    pub nodes: Vec<String>,
    pub cores: i32,
    pub started: Option<Time>,
    /// `None` for one that is known from a table of an earlier release. It is not followed.
    pub state: Option<JobState>,
    pub verdict: Option<String>,
    pub seen_at: Time,
    pub fate: Option<Fate>,
    /// When its fate was seen.
    pub fate_at: Option<Time>,
    /// One of its nodes that was down by then.
    pub down_node: Option<String>,
    /// A notice has told its fate, or none is due.
    pub told: bool,
}

impl KnownJob {
    pub fn new(incident_id: IncidentId, job: &Job, seen_at: Time) -> Self {
        Self {
            incident_id,
            job: job.id.to_string(),
            owner: job.owner.clone(),
            name: crate::cluster::words::shorten(&job.name, 300),
            nodes: job.nodes.clone(),
            cores: job.cores.try_into().unwrap_or(i32::MAX),
            started: job.started,
            state: Some(job.state),
            verdict: None,
            seen_at,
            fate: None,
            fate_at: None,
            down_node: None,
            told: false,
        }
    }

    fn json(&self) -> serde_json::Value {
        let Self { incident_id, job, owner, name, nodes, cores, started, state, verdict, seen_at, .. } = self;
        serde_json::json!({
            "incident_id": incident_id, "job": job, "owner": owner, "name": name, "nodes": nodes, "cores": cores,
            "started": started, "state": state, "verdict": verdict, "seen_at": seen_at, "told": false,
        })
    }
}

/// Selects jobs. Takes the rest of the statement, and its arguments.
macro_rules! jobs {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            KnownJob,
            "SELECT incident_id, job, owner, name, nodes, cores, started, state, verdict, seen_at, fate, fate_at,
                    down_node, told
             FROM incident_jobs " + $rest
            $($args)*
        )
    };
}

pub async fn of(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Vec<KnownJob>> {
    let query = jobs!("WHERE incident_id = ANY($1) ORDER BY length(job), job", incidents as _);
    query.fetch_all(db).await
}

/// Those of open incidents that were last seen in the queue.
pub async fn followed(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<KnownJob>> {
    let query = jobs!(
        "WHERE fate IS NULL AND state IS NOT NULL
           AND incident_id = ANY(ARRAY(SELECT id FROM incidents WHERE cluster = $1 AND resolved_at IS NULL))",
        cluster,
    );
    query.fetch_all(db).await
}

pub async fn saw(db: &mut PgConnection, incident: IncidentId, seen: &[JobSeen], at: Time) -> sqlx::Result<()> {
    let known = |seen: &JobSeen| KnownJob {
        verdict: seen.verdict.map(|verdict| verdict.to_string()),
        ..KnownJob::new(incident, &seen.job, at)
    };
    store(db, &Vec::from_iter(seen.iter().map(known))).await
}

/// A start that is known stays until it has its fate, so that a requeue is never overlooked.
pub async fn store(db: &mut PgConnection, jobs: &[KnownJob]) -> sqlx::Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let query = sqlx::query!(
        "INSERT INTO incident_jobs AS known
         SELECT DISTINCT ON (incident_id, job) * FROM jsonb_populate_recordset(NULL::incident_jobs, $1)
         ON CONFLICT (incident_id, job) DO UPDATE SET (nodes, cores, started, state, verdict, seen_at)
             = (excluded.nodes, excluded.cores, excluded.started, excluded.state, coalesce(excluded.verdict, known.verdict), excluded.seen_at)
         WHERE known.fate IS NULL AND known.seen_at <= excluded.seen_at AND (known.started IS NULL OR known.started = excluded.started)",
        Json(Vec::from_iter(jobs.iter().map(KnownJob::json))) as _,
    );
    query.execute(db).await.map(drop)
}

pub async fn store_fates(db: &mut PgConnection, jobs: &[KnownJob]) -> sqlx::Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    sqlx::query!(
        "UPDATE incident_jobs known SET (fate, fate_at, down_node) = (new.fate, new.at, new.down_node)
         FROM unnest($1::bigint[], $2::text[], $3::text[], $4::timestamptz[], $5::text[]) AS new (incident, job, fate, at, down_node)
         WHERE (known.incident_id, known.job) = (new.incident, new.job) AND known.fate IS NULL",
        Vec::from_iter(jobs.iter().map(|job| job.incident_id)) as _,
        Vec::from_iter(jobs.iter().map(|job| job.job.as_str())) as _,
        Vec::from_iter(jobs.iter().map(|job| job.fate)) as _,
        Vec::from_iter(jobs.iter().map(|job| job.fate_at)) as _,
        Vec::from_iter(jobs.iter().map(|job| job.down_node.as_deref())) as _,
    )
    .execute(db)
    .await
    .map(drop)
}

pub async fn mark_told(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE incident_jobs SET told = true WHERE incident_id = $1 AND fate IS NOT NULL AND NOT told",
        incident.0,
    );
    query.execute(db).await.map(drop)
}

/// A user chooses a job's name, so it may hold what a purge is meant to remove.
pub async fn forget_names(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<()> {
    let query = sqlx::query!("UPDATE incident_jobs SET name = '' WHERE incident_id = $1", incident.0);
    query.execute(db).await.map(drop)
}
