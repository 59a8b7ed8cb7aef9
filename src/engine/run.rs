//! Runs and steps as they are stored.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use sqlx::{PgConnection, types::Json};

use crate::{
    auth::SERVICE,
    cluster::{Args, IncidentId, Outcome, ReadingId, RegisterId, RunId, StepId, Time},
    error::{Error, Result},
    gate::{Advance, Tenure},
    incident::timeline::{self, Kind, NewEntry},
    runbook::{Book, Param, ParamKind, Runbook, Step, expression::Scope, results::EveryStep},
};

/// A key of a run's parameters. No runbook can declare it, because of the dash.
pub(super) const UNDOES: &str = "register-entry";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, sqlx::Type, schemars::JsonSchema)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum RunStatus {
    Active,
    /// For an answer or a confirmation.
    Waiting,
    /// At a step that failed.
    Paused,
    Succeeded,
    Failed,
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, sqlx::Type, schemars::JsonSchema)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum StepStatus {
    Running,
    /// For a person.
    Waiting,
    Done,
    Failed,
    Skipped,
    /// Its `when` did not hold.
    NotNeeded,
    Abandoned,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub incident_id: IncidentId,
    pub parent_step_id: Option<StepId>,
    pub book: Json<Book>,
    pub params: Json<Args>,
    pub status: RunStatus,
    pub position: i32,
    pub(super) started_by: String,
    pub ended_at: Option<Time>,
    pub(super) wake_at: Option<Time>,
    pub assignee: Option<String>,
    pub background: bool,
    pub epoch: i64,
    pub advance: Option<Json<Advance>>,
}

#[derive(Clone, Debug)]
pub struct StepRecord {
    pub id: StepId,
    pub position: i32,
    pub status: StepStatus,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub ended_by: Option<String>,
    reading_id: Option<ReadingId>,
    pub result: Option<Json<Outcome>>,
    /// The database's clock when the row was read.
    pub now: Time,
}

/// A statement that gives runs. The `*` between its two parts stands for their columns.
macro_rules! runs {
    ($before:literal * $after:literal $($args:tt)*) => {
        sqlx::query_as!(
            Run,
            $before
                + " runs.id, runs.incident_id, runs.parent_step_id, runs.book, runs.params, runs.status,
                   runs.position, runs.started_by, runs.ended_at, runs.wake_at, runs.assignee, runs.background,
                   runs.epoch, runs.advance "
                + $after
            $($args)*
        )
    };
}
pub(super) use runs;

impl Run {
    pub async fn get(db: &mut PgConnection, id: RunId) -> Result<Self> {
        runs!("SELECT" * "FROM runs WHERE id = $1", id.0).fetch_optional(db).await?.ok_or(Error::NotFound("run"))
    }

    pub async fn of_incident(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Self>> {
        runs!("SELECT" * "FROM runs WHERE incident_id = $1 ORDER BY id", incident.0).fetch_all(db).await
    }

    pub async fn unfinished(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Self>> {
        let query = runs!("SELECT" * "FROM runs WHERE incident_id = $1 AND ended_at IS NULL ORDER BY id", incident.0);
        query.fetch_all(db).await
    }

    /// The run that no other started, at or above this one.
    pub async fn top(mut self, db: &mut PgConnection) -> sqlx::Result<Self> {
        while let Some(parent) = self.parent(db).await? {
            self = parent;
        }
        Ok(self)
    }

    pub(super) async fn parent(&self, db: &mut PgConnection) -> sqlx::Result<Option<Self>> {
        let Some(step) = self.parent_step_id else { return Ok(None) };
        let query = runs!("SELECT" * "FROM runs JOIN steps ON run_id = runs.id WHERE steps.id = $1", step.0);
        query.fetch_optional(db).await
    }

    /// A person now waits for this run, and so for those above and below it. A probe under way is dropped
    /// and begun again, which is safe because a background run sends nothing.
    pub(super) async fn bring_forward(db: &mut PgConnection, id: RunId) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "WITH RECURSIVE line (id) AS (
                 SELECT $1::bigint
                 UNION SELECT run_id FROM line JOIN runs USING (id) JOIN steps ON steps.id = parent_step_id),
             below (id) AS (
                 SELECT $1::bigint
                 UNION SELECT runs.id FROM below JOIN steps ON run_id = below.id JOIN runs ON parent_step_id = steps.id)
             UPDATE runs SET background = false, epoch = epoch + 1, lease_until = NULL
             WHERE background AND id IN (SELECT id FROM line UNION SELECT id FROM below)",
            id.0,
        );
        query.execute(db).await.map(drop)
    }

    pub fn runbook(&self) -> &Runbook {
        self.book.runbook()
    }

    pub fn nodes(&self) -> Vec<String> {
        self.runbook().values(&self.params, [ParamKind::Node, ParamKind::Nodes])
    }

    /// A sweep has started it, so it follows the incident's nodes or jobs until its question is answered.
    pub(super) fn leads(&self) -> bool {
        self.parent_step_id.is_none() && self.started_by == SERVICE
    }

    fn subject_param(&self) -> Option<(&Param, Vec<String>)> {
        let is_meant =
            |param: &&Param| param.kind.names_nodes() || matches!(param.kind, ParamKind::Job | ParamKind::Jobs);
        let mut params = self.runbook().params.iter().filter(is_meant);
        params.find_map(|param| Some((param, self.params.list(&param.name).ok()?)))
    }

    /// The nodes or jobs that it is about.
    pub(super) fn subjects(&self) -> Vec<String> {
        self.subject_param().map(|(_, subjects)| subjects).unwrap_or_default()
    }

    /// Only for a run that is about a list of them.
    pub(super) fn with_subjects(&self, subjects: &[String]) -> Self {
        let named = self.subject_param().map(|(param, _)| self.params.0.clone().with(&param.name, subjects));
        Self { params: named.map_or(self.params.clone(), Json), ..self.clone() }
    }

    pub(super) async fn store_params(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        let query = sqlx::query!("UPDATE runs SET params = $2 WHERE id = $1", self.id.0, &self.params as _);
        query.execute(db).await.map(drop)
    }

    pub(super) async fn set_advance(&self, db: &mut PgConnection, advance: Option<Advance>) -> sqlx::Result<()> {
        let query = sqlx::query!("UPDATE runs SET advance = $2 WHERE id = $1", self.id.0, advance.map(Json) as _);
        query.execute(db).await.map(drop)
    }

    /// Adds to the timeline.
    pub(super) async fn tell(&self, db: &mut PgConnection, by: &str, summary: impl Into<String>) -> sqlx::Result<()> {
        timeline::add(db, self.incident_id, NewEntry::new(by, Kind::Run, summary.into())).await
    }

    /// Whether a worker has it, or is about to take it. `record` gives the time.
    pub fn is_due(&self, record: &StepRecord) -> bool {
        self.wake_at.is_some_and(|at| at <= record.now)
    }

    /// The entry of the register whose undo it is.
    pub(super) fn undoes(&self) -> Option<RegisterId> {
        self.params.0.0.get(UNDOES)?.as_i64().map(RegisterId)
    }

    /// Nobody watches a wait, or a run that was confirmed in advance.
    pub fn is_unwatched(&self) -> bool {
        self.advance.is_some() || self.current_step().is_some_and(|step| step.wait.is_some())
    }

    pub fn current_step(&self) -> Option<&Step> {
        self.runbook().steps.get(self.position as usize).filter(|_| self.ended_at.is_none())
    }

    pub(super) fn tenure(&self) -> Tenure {
        Tenure { incident: self.incident_id, run: self.id, epoch: self.epoch }
    }

    /// The latest try of each step that has begun, in order. Going back to a step voids the tries that lay after it.
    pub async fn steps(&self, db: &mut PgConnection) -> sqlx::Result<Vec<StepRecord>> {
        let query = sqlx::query_as!(
            StepRecord,
            r#"SELECT DISTINCT ON (position) steps.id AS "id!", position AS "position!", status AS "status!",
                    started_at AS "started_at!", ended_at, ended_by, reading_id,
                    coalesce(steps.outcome, readings.outcome) AS "result: Json<Outcome>", now() AS "now!"
             FROM steps LEFT JOIN readings ON readings.id = reading_id WHERE run_id = $1
               AND NOT EXISTS (SELECT FROM steps again WHERE run_id = $1 AND id > steps.id AND position < steps.position)
             ORDER BY position, steps.id DESC"#,
            self.id.0,
        );
        query.fetch_all(db).await
    }

    pub(super) fn scope(&self, steps: &[StepRecord]) -> Scope {
        let mut scope = Scope::from_iter([("params".into(), json!(self.params))]);
        for record in steps.iter().filter(|record| record.position < self.position) {
            let outcome = record.outcome();
            let own = if record.status == StepStatus::Skipped { Scope::new() } else { outcome.data };
            let done = record.status == StepStatus::Done;
            let (ok, ran) = (done && own.get("ok") != Some(&json!(false)), done || record.status == StepStatus::Failed);
            let result =
                Outcome { data: own, ..Outcome::default() }.giving(EveryStep { ok, ran, summary: outcome.summary });
            scope.insert(self.runbook().steps[record.position as usize].id.clone(), result.data.into());
        }
        scope
    }

    /// Also ends the lease, and takes the run from any worker that has it.
    pub(super) async fn set(
        &self,
        db: &mut PgConnection,
        status: RunStatus,
        wake_in: Option<Duration>,
    ) -> sqlx::Result<()> {
        // An INTERVAL cannot hold nanoseconds.
        let wake_in = wake_in.map(|pause| Duration::new(pause.as_secs(), pause.subsec_millis() * 1_000_000));
        let query = sqlx::query!(
            "UPDATE runs SET status = $2, wake_at = now() + $3::interval, lease_until = NULL, epoch = epoch + 1,
                 ended_at = CASE WHEN $2 IN ('succeeded', 'failed', 'abandoned') THEN now() END
             WHERE id = $1",
            self.id.0,
            status as _,
            wake_in as _,
        );
        query.execute(db).await.map(drop)
    }

    pub(super) async fn wake(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        self.set(db, RunStatus::Active, Some(Duration::ZERO)).await
    }

    /// Has a worker attend to it at that time or before. It goes on waiting, and a worker that has it keeps it.
    pub(super) async fn wake_by(&self, db: &mut PgConnection, time: Time) -> sqlx::Result<()> {
        let query = sqlx::query!("UPDATE runs SET wake_at = least(wake_at, $2) WHERE id = $1", self.id.0, time);
        query.execute(db).await.map(drop)
    }

    pub(super) async fn go_on(&self, db: &mut PgConnection) -> sqlx::Result<()> {
        sqlx::query!("UPDATE runs SET position = position + 1 WHERE id = $1", self.id.0).execute(&mut *db).await?;
        self.wake(db).await
    }

    /// Begins a new try of the step at `position`.
    pub(super) async fn try_again_from(&self, db: &mut PgConnection, position: usize) -> sqlx::Result<()> {
        let query = runs!("UPDATE runs SET position = $2 WHERE id = $1 RETURNING" * "", self.id.0, position as i32);
        let run: Self = query.fetch_one(&mut *db).await?;
        run.begin_step(db).await?;
        run.wake(db).await
    }

    pub(super) async fn begin_step(&self, db: &mut PgConnection) -> sqlx::Result<StepRecord> {
        let query = sqlx::query_as!(
            StepRecord,
            r#"INSERT INTO steps (run_id, position, status) VALUES ($1, $2, 'running')
             RETURNING id, position, status, started_at, ended_at, ended_by, reading_id, outcome AS result, now() AS "now!""#,
            self.id.0,
            self.position,
        );
        query.fetch_one(db).await
    }
}

impl StepRecord {
    pub fn outcome(&self) -> Outcome {
        self.result.clone().map(|outcome| outcome.0).unwrap_or_default()
    }

    pub(super) async fn set(
        &self,
        db: &mut PgConnection,
        status: StepStatus,
        outcome: Option<&Outcome>,
        by: Option<&str>,
    ) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "UPDATE steps SET status = $2, outcome = coalesce($3, outcome), ended_by = $4,
                 ended_at = CASE WHEN $2 NOT IN ('running', 'waiting') THEN now() END
             WHERE id = $1",
            self.id.0,
            status as _,
            outcome.map(Json) as _,
            by,
        );
        query.execute(db).await.map(drop)
    }

    /// The try of a question that `self` has replaced by reading again, if nobody has answered since.
    pub(super) async fn earlier_version(&self, db: &mut PgConnection, id: StepId) -> sqlx::Result<Option<Self>> {
        let query = sqlx::query_as!(
            Self,
            r#"SELECT old.id, old.position, old.status, old.started_at, old.ended_at, old.ended_by, old.reading_id,
                    old.outcome AS result, now() AS "now!"
             FROM steps old JOIN steps new USING (run_id, position)
             WHERE old.id = $1 AND new.id = $2 AND NOT EXISTS (
                 SELECT FROM steps WHERE (run_id, position) = (old.run_id, old.position)
                   AND id >= $1 AND id < $2 AND status <> 'abandoned')"#,
            id.0,
            self.id.0,
        );
        query.fetch_optional(db).await
    }

    pub(super) fn has_reading(&self) -> bool {
        self.reading_id.is_some()
    }

    pub(super) fn repeated(self, status: StepStatus, outcome: Option<Outcome>, started_at: Time) -> Self {
        Self { status, started_at, result: outcome.map(Json), ended_by: None, ..self }
    }

    pub(super) async fn store_repeated(&self, db: &mut PgConnection, reading: Option<ReadingId>) -> sqlx::Result<()> {
        let outcome = self.result.as_ref().filter(|_| reading.is_none());
        let query = sqlx::query!(
            "UPDATE steps SET status = $2, started_at = $3, ended_at = now(), ended_by = NULL, reading_id = $4, outcome = $5
             WHERE id = $1",
            self.id.0,
            self.status as _,
            self.started_at,
            reading as _,
            outcome as _,
        );
        query.execute(db).await.map(drop)
    }

    pub(super) async fn replace_outcome(&self, db: &mut PgConnection, outcome: &Outcome) -> sqlx::Result<()> {
        sqlx::query!("UPDATE steps SET outcome = $2 WHERE id = $1", self.id.0, Json(outcome) as _)
            .execute(db)
            .await
            .map(drop)
    }

    pub(super) async fn show_reading(&self, db: &mut PgConnection, reading: ReadingId) -> sqlx::Result<()> {
        sqlx::query!("UPDATE steps SET reading_id = $2, outcome = NULL WHERE id = $1", self.id.0, reading.0)
            .execute(db)
            .await
            .map(drop)
    }
}
