//! Incidents and their timelines.
//!
//! Every transaction that touches an incident's rows first calls `lock`. That one rule orders the
//! hash chain and rules out deadlocks between workers and people.

pub mod audit;
pub mod chain;
pub mod drafts;
mod edit;
pub mod episodes;
mod filter;
pub mod jobs;
pub mod locks;
mod measures;
pub mod repeats;
pub mod review;
mod search;
mod sent_form;
pub mod timeline;
pub mod trends;
mod words;

use chrono::{NaiveDate, Utc};
pub use edit::{Category, Cause, Details, Fault};
pub use filter::Filter;
pub use measures::Measure;
pub use search::{PAGE_SIZE, clusters, export, search, total};
pub use sent_form::SentForm;
use sqlx::PgConnection;
use timeline::{Kind, NewEntry};

use crate::{
    cluster::{Diagnosis, IncidentId, Severity, Time},
    error::{Error, Result},
};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Incident {
    pub id: IncidentId,
    pub cluster: String,
    pub scheduler: String,
    pub kind: String,
    pub signature: Option<String>,
    pub title: String,
    /// A person wrote the title.
    pub retitled: bool,
    pub severity: Severity,
    pub nodes: Vec<String>,
    pub jobs: Vec<String>,
    pub owner: Option<String>,
    pub ticket: Option<String>,
    pub diagnosis: Option<String>,
    pub diagnosed_at: Option<Time>,
    pub suggested_cause: Option<String>,
    pub cause_category: Option<Category>,
    pub cause: Option<String>,
    pub fault: Fault,
    pub known_until: Option<NaiveDate>,
    pub resolution: Option<String>,
    pub opened_by: String,
    pub opened_at: Time,
    pub resolved_at: Option<Time>,
    pub reopened_at: Option<Time>,
    /// Set while the last sweep found all of its trouble gone.
    pub cleared_at: Option<Time>,
    /// The incident that called for this one.
    pub follows: Option<IncidentId>,
    /// For the next meeting.
    pub flagged: bool,
    pub version: i64,
    pub chain_length: i32,
    pub chain_head: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, serde::Serialize, schemars::JsonSchema)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Open,
    /// Open, but silenced until a date.
    Known,
    Resolved,
}

pub struct NewIncident<'a> {
    pub cluster: &'a str,
    pub scheduler: &'a str,
    pub kind: &'a str,
    pub signature: Option<&'a str>,
    pub title: &'a str,
    pub severity: Severity,
    pub nodes: &'a [String],
    pub jobs: &'a [String],
}

/// A statement that gives incidents. The `*` between its two parts stands for their columns.
macro_rules! incidents {
    ($before:literal * $after:literal $($args:tt)*) => {
        sqlx::query_as!(
            Incident,
            $before
                + " id, cluster, scheduler, kind, signature, title, retitled, severity, nodes, jobs, owner, ticket,
                   diagnosis, diagnosed_at, suggested_cause, cause_category, cause, fault, known_until, resolution,
                   opened_by, opened_at, resolved_at, reopened_at, cleared_at, follows, flagged, version,
                   chain_length, chain_head "
                + $after
            $($args)*
        )
    };
}

impl Incident {
    pub async fn open(db: &mut PgConnection, new: NewIncident<'_>, by: &str) -> sqlx::Result<Self> {
        let incident: Self = incidents!(
            "INSERT INTO incidents (cluster, scheduler, kind, signature, title, severity, nodes, jobs, opened_by)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING"
                * "",
            new.cluster,
            new.scheduler,
            new.kind,
            new.signature,
            new.title,
            new.severity as _,
            new.nodes,
            new.jobs,
            by,
        )
        .fetch_one(&mut *db)
        .await?;
        timeline::add(db, incident.id, NewEntry::new(by, Kind::Status, format!("Opened: {}", new.title))).await?;
        Ok(incident)
    }

    pub async fn get(db: &mut PgConnection, id: IncidentId) -> Result<Self> {
        let query = incidents!("SELECT" * "FROM incidents WHERE id = $1", id.0);
        query.fetch_optional(db).await?.ok_or(Error::NotFound("incident"))
    }

    /// In the order of `ids`. No incident is ever deleted, so an id that was just read is found.
    pub async fn each(db: &mut PgConnection, ids: &[IncidentId]) -> sqlx::Result<Vec<Self>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let query =
            incidents!("SELECT" * "FROM incidents WHERE id = ANY($1) ORDER BY array_position($1, id)", ids as _);
        query.fetch_all(db).await
    }

    /// Holds the incident until the transaction ends, and tells open pages that it changed.
    pub async fn lock(db: &mut PgConnection, id: IncidentId) -> Result<Self> {
        let query = incidents!("UPDATE incidents SET version = version + 1 WHERE id = $1 RETURNING" * "", id.0);
        query.fetch_optional(db).await?.ok_or(Error::NotFound("incident"))
    }

    /// As `lock`, for a change that may show on no page.
    pub async fn hold(db: &mut PgConnection, id: IncidentId) -> sqlx::Result<()> {
        sqlx::query!("SELECT id FROM incidents WHERE id = $1 FOR NO KEY UPDATE", id.0)
            .fetch_optional(db)
            .await
            .map(drop)
    }

    pub async fn unresolved(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<Self>> {
        let query =
            incidents!("SELECT" * "FROM incidents WHERE cluster = $1 AND resolved_at IS NULL ORDER BY id", cluster);
        query.fetch_all(db).await
    }

    /// Adds to the nodes and jobs that the incident is about.
    pub async fn involve(db: &mut PgConnection, id: IncidentId, nodes: &[String], jobs: &[String]) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET nodes = ARRAY(SELECT DISTINCT unnest(nodes || $2) ORDER BY 1),
                                  jobs = ARRAY(SELECT DISTINCT unnest(jobs || $3) ORDER BY 1) WHERE id = $1",
            id.0,
            nodes,
            jobs,
        );
        query.execute(db).await.map(drop)
    }

    pub async fn diagnose(db: &mut PgConnection, id: IncidentId, diagnosis: &Diagnosis) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET diagnosis = $2, suggested_cause = nullif($3, ''), diagnosed_at = now() WHERE id = $1",
            id.0,
            &diagnosis.sentence,
            &diagnosis.cause,
        );
        query.execute(db).await.map(drop)
    }

    /// Only if it is one of `sentences`.
    pub async fn forget_diagnosis(db: &mut PgConnection, id: IncidentId, sentences: &[String]) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE incidents SET diagnosis = NULL, suggested_cause = NULL WHERE id = $1 AND diagnosis = ANY($2)",
            id.0,
            sentences,
        );
        query.execute(db).await.map(drop)
    }

    /// A title that a person has written stays.
    pub async fn retitle(db: &mut PgConnection, id: IncidentId, title: &str) -> sqlx::Result<()> {
        let query = sqlx::query!("UPDATE incidents SET title = $2 WHERE id = $1 AND NOT retitled", id.0, title);
        query.execute(db).await.map(drop)
    }

    pub async fn set_cleared(db: &mut PgConnection, id: IncidentId, since: Option<Time>) -> sqlx::Result<()> {
        sqlx::query!("UPDATE incidents SET cleared_at = $2 WHERE id = $1", id.0, since).execute(db).await.map(drop)
    }

    pub async fn followers(&self, db: &mut PgConnection) -> sqlx::Result<Vec<IncidentId>> {
        sqlx::query_scalar!("SELECT id FROM incidents WHERE follows = $1 ORDER BY id", self.id.0).fetch_all(db).await
    }

    pub fn status(&self) -> Status {
        match (self.resolved_at, self.known_until) {
            (Some(_), _) => Status::Resolved,
            (None, Some(until)) if until >= Utc::now().date_naive() => Status::Known,
            _ => Status::Open,
        }
    }

    /// Its status, as a list shows it.
    pub fn status_label(&self) -> String {
        if self.cleared_at.is_some() && !self.is_resolved() { "cleared".into() } else { self.status().to_string() }
    }

    pub fn is_resolved(&self) -> bool {
        self.resolved_at.is_some()
    }
}
