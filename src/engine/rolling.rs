//! A `run` step with `max_failures`: a rolling update, which picks its next node as it goes.

use std::{collections::HashMap, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;
use sqlx::PgConnection;

use super::{
    Engine, Run, RunStatus, control, start,
    tick::{Next, Stop, Tick},
};
use crate::{
    auth::{Actor, SERVICE},
    cluster::{Args, IncidentId, Job, Node, Outcome, Problem, RunId, Time, hostlist, words},
    error::{Error, Result},
    incident::Incident,
    notice,
    runbook::expression,
};

/// A child that ends wakes its parent, but one that stops at a failed step does not.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const MAX_AT_ONCE: usize = 256;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema, sqlx::Type, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Rollout {
    #[default]
    Running,
    /// No node begins, and none that has emptied goes on.
    Paused,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Stage {
    NotBegun,
    /// It is not in service, so it is passed over for as long as that lasts.
    OutOfService,
    Draining,
    Updating,
    /// For a person.
    Waiting,
    Failed,
    Abandoned,
    Done,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RollingUpdate")]
pub struct Progress {
    pub state: Rollout,
    /// Why it is paused or stopped.
    pub why: String,
    pub has_ended: bool,
    pub nodes: Vec<OnNode>,
    /// The failed runs that a person has gone on from.
    #[serde(skip)]
    seen: Vec<i64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "NodeOfAnUpdate")]
pub struct OnNode {
    pub name: String,
    pub stage: Stage,
    pub run: Option<RunId>,
    /// The jobs that hold it up, as of the last sweep.
    pub jobs: Vec<Holding>,
    #[serde(skip)]
    is_under_way: bool,
    /// Its run has begun, and has not got past the wait for its jobs.
    #[serde(skip)]
    drains: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "JobInTheWay")]
pub struct Holding {
    pub id: String,
    pub owner: String,
    /// When its time limit ends it.
    pub ends_by: Option<Time>,
}

impl Run {
    pub fn is_rolling(&self) -> bool {
        self.runbook().steps.iter().any(|step| step.max_failures.is_some())
    }
}

impl Progress {
    pub async fn of(db: &mut PgConnection, cluster: &str, run: &Run) -> Result<Self> {
        let position = run.runbook().steps.iter().position(|step| step.max_failures.is_some());
        let position = position.ok_or(Error::NotFound("rolling update"))? as i32;
        // Not whole runs, each of which holds a copy of the runbooks.
        let children = sqlx::query!(
            r#"WITH RECURSIVE below (child, id, status) AS (
                   SELECT runs.id, runs.id, runs.status FROM runs JOIN steps ON steps.id = parent_step_id
                   WHERE run_id = $1 AND steps.position = $2 AND runs.ended_at IS NULL
                   UNION SELECT child, runs.id, runs.status FROM below JOIN steps ON run_id = below.id JOIN runs ON parent_step_id = steps.id)
               SELECT runs.id, runs.params, runs.status, steps.status IN ('running', 'waiting') OR runs.status = 'succeeded'
                          OR steps.id = (SELECT max(id) FROM steps WHERE run_id = $1 AND position = $2) AS "counts!",
                      runs.id IN (SELECT child FROM below WHERE status = 'paused') AS "is_paused!",
                      runs.id IN (SELECT child FROM below WHERE status = 'waiting') AS "waits!",
                      CASE WHEN runs.ended_at IS NULL THEN EXISTS (
                          SELECT FROM jsonb_array_elements(book->'runbooks'->(book->>'main')->'steps') WITH ORDINALITY AS own (step, number)
                          WHERE number > runs.position AND step->'wait'->>'probe' = 'scheduler.emptied') ELSE false END AS "drains!"
               FROM runs JOIN steps ON steps.id = parent_step_id WHERE run_id = $1 AND steps.position = $2 ORDER BY runs.id"#,
            run.id.0,
            position,
        );
        let children = children.fetch_all(&mut *db).await?;
        let children =
            HashMap::<_, _>::from_iter(children.iter().filter(|row| row.counts).map(|row| (node_of(&row.params), row)));
        let names = run.nodes();
        let listed =
            sqlx::query!("SELECT name, node, jobs FROM nodes WHERE cluster = $1 AND name = ANY($2)", cluster, &names);
        let listed = listed.map(|row| (row.name, (row.node.0, row.jobs.0))).fetch_all(&mut *db).await?;
        let mut listed = HashMap::<String, (Node, Vec<Job>)>::from_iter(listed);
        let on_node = |name: String| {
            let ((node, jobs), child) = (listed.remove(&name).unwrap_or_default(), children.get(&name));
            let stage = match child {
                None if node.state.in_service() => Stage::NotBegun,
                None => Stage::OutOfService,
                Some(child) if child.status == RunStatus::Succeeded => Stage::Done,
                Some(child) if child.status == RunStatus::Abandoned => Stage::Abandoned,
                Some(child) if child.status == RunStatus::Failed || child.is_paused => Stage::Failed,
                Some(child) if child.waits => Stage::Waiting,
                Some(child) if child.drains => Stage::Draining,
                Some(_) => Stage::Updating,
            };
            let jobs = jobs.into_iter().filter(|_| matches!(stage, Stage::NotBegun | Stage::Draining));
            let jobs =
                jobs.map(|job| Holding { id: job.id.to_string(), owner: job.owner, ends_by: job.ends_by }).collect();
            let is_under_way = child
                .is_some_and(|own| matches!(own.status, RunStatus::Active | RunStatus::Waiting | RunStatus::Paused));
            OnNode {
                name,
                stage,
                run: child.map(|child| child.id),
                jobs,
                is_under_way,
                drains: child.is_some_and(|child| child.drains),
            }
        };
        let nodes = names.into_iter().map(on_node).collect();
        let held = sqlx::query!("SELECT state, why, seen FROM rollouts WHERE run_id = $1", run.id.0)
            .fetch_optional(db)
            .await?;
        let (state, why, seen) = held.map(|row| (row.state, row.why, row.seen)).unwrap_or_default();
        Ok(Self { state, why, has_ended: run.ended_at.is_some(), nodes, seen })
    }

    pub fn at(&self, stage: Stage) -> impl Iterator<Item = &OnNode> {
        self.nodes.iter().filter(move |node| node.stage == stage)
    }

    fn new_failures(&self) -> Vec<&OnNode> {
        self.at(Stage::Failed).filter(|node| node.run.is_some_and(|run| !self.seen.contains(&run.0))).collect()
    }

    /// The nodes that may begin now, the emptiest first. Until one is done, the first is a trial.
    fn next(&self, cap: usize) -> Vec<&OnNode> {
        let begun = [Stage::Draining, Stage::Updating, Stage::Waiting].into_iter().flat_map(|stage| self.at(stage));
        let cap = if self.at(Stage::Done).next().is_some() { cap } else { 1 };
        let room = cap.saturating_sub(begun.count() + self.new_failures().len());
        let mut waiting = Vec::from_iter(self.at(Stage::NotBegun));
        waiting.sort_by_key(|node| {
            (node.jobs.iter().map(|job| job.ends_by.unwrap_or(Time::MAX_UTC)).max(), node.jobs.len())
        });
        waiting.truncate(room);
        waiting
    }

    async fn store(&self, db: &mut PgConnection, run: RunId) -> sqlx::Result<()> {
        let query = sqlx::query!(
            "INSERT INTO rollouts VALUES ($1, $2, $3, $4) ON CONFLICT (run_id) DO UPDATE SET (state, why, seen) = ($2, $3, $4)",
            run.0,
            self.state as _,
            &self.why,
            &self.seen,
        );
        query.execute(db).await.map(drop)
    }

    pub fn summary(&self) -> String {
        let names = |stage| words::shorten(&hostlist::fold(self.at(stage).map(|node| &node.name)), 200);
        let rest = [
            ("Failed", Stage::Failed),
            ("Abandoned", Stage::Abandoned),
            ("Passed over, as out of service", Stage::OutOfService),
        ];
        let rest = rest.into_iter().filter(|(_, stage)| self.at(*stage).next().is_some());
        let rest = String::from_iter(rest.map(|(what, stage)| format!(" {what}: {}.", names(stage))));
        format!("{} of {} done.{rest}", self.at(Stage::Done).count(), words::count(self.nodes.len(), "node"))
    }
}

fn node_of(params: &Args) -> String {
    params.list("node").or_else(|_| params.list("nodes")).unwrap_or_default().concat()
}

impl Tick<'_> {
    pub(super) async fn roll(&self, runbook: &str) -> Result<(), Stop> {
        let number = |written: &Option<String>| {
            let value = written.as_ref().map(|count| expression::value(count, &self.scope)).transpose()?;
            Ok::<_, Problem>(value.and_then(|count| count.as_u64()).unwrap_or(1).max(1) as usize)
        };
        let (cap, max_failures) = (number(&self.step.at_once)?.min(MAX_AT_ONCE), number(&self.step.max_failures)?);
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let mut progress = Progress::of(&mut db, &self.cluster.name, self.run).await?;
        let failed = Vec::from_iter(progress.new_failures().iter().map(|node| node.name.clone()));
        let is_moving = progress.nodes.iter().any(|node| node.is_under_way && node.stage != Stage::Failed);
        let has_more = progress.at(Stage::NotBegun).chain(progress.at(Stage::Draining)).next().is_some();
        let is_blocked = !is_moving && progress.next(cap).is_empty();
        if progress.state == Rollout::Running && has_more && (failed.len() >= max_failures || is_blocked) {
            (progress.state, progress.why) = (Rollout::Paused, format!("{} failed.", hostlist::fold(&failed)));
            progress.store(&mut db, self.run.id).await?;
            let text = format!("The rolling update has paused itself, because {} {}", progress.why, progress.summary());
            self.run.tell(&mut db, SERVICE, &text).await?;
            notice::add_for_step(&mut db, self.record.id, notice::Kind::Stopped, &text).await?;
        }
        let is_open = progress.nodes.iter().any(|node| node.is_under_way);
        if is_open && !is_moving && !has_more && progress.why.is_empty() {
            progress.why = "It ends when the failed steps have been tried again or skipped.".into();
            progress.store(&mut db, self.run.id).await?;
            let text = format!("The rolling update has no node left to begin. {} {}", progress.summary(), progress.why);
            notice::add_for_step(&mut db, self.record.id, notice::Kind::Stopped, &text).await?;
        }
        let next = if progress.state == Rollout::Running { progress.next(cap) } else { Vec::new() };
        if !next.is_empty() {
            let book = self.run.book.child(runbook);
            for params in
                self.children_params(&book)?.iter().filter(|own| next.iter().any(|node| node.name == node_of(own)))
            {
                start::insert(&mut db, incident.id, Some(self.record.id), &book, params, SERVICE).await?;
            }
        }
        let goes_on = is_open || (has_more && progress.state != Rollout::Stopped);
        let summary = format!("{} {}", progress.summary(), progress.why).trim().to_owned();
        let next = match progress.at(Stage::Failed).next() {
            _ if goes_on => Next::Later(LOOK_EVERY),
            Some(_) => {
                Next::Failed(Some(Problem::new(summary, "Look at the steps of the nodes that have failed.").into()))
            }
            None => Next::Done(Some(Outcome::found(summary))),
        };
        self.apply(&mut db, next).await?;
        Ok(db.commit().await?)
    }

    /// Whether this run is a node's part of a rolling update that is paused.
    pub(super) async fn is_held_back(&self) -> sqlx::Result<bool> {
        let query = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM rollouts WHERE run_id = top_run($1) AND state <> 'running') AS "is!""#,
            self.run.id.0
        );
        query.fetch_one(self.pool).await
    }
}

impl Engine {
    pub async fn progress(&self, incident: IncidentId, run: RunId) -> Result<(Incident, Progress)> {
        let db = &mut *self.pool.acquire().await?;
        let (incident, run) = (Incident::get(db, incident).await?, Run::get(db, run).await?);
        if run.incident_id != incident.id {
            return Err(Error::NotFound("run"));
        }
        let progress = Progress::of(db, &incident.cluster, &run).await?;
        Ok((incident, progress))
    }

    /// A stop lets the nodes that have emptied finish. Those that are still draining stay drained, with their undo.
    pub async fn steer(&self, incident: IncidentId, run: RunId, to: Rollout, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        let run = control::unfinished_run(&mut db, incident, run).await?;
        let cluster = Incident::get(&mut db, incident).await?.cluster;
        let mut progress = Progress::of(&mut db, &cluster, &run).await?;
        match progress.state {
            same if same == to => return Ok(()),
            Rollout::Stopped => {
                return Err(Error::conflict("This update has been stopped. Start a new one for the other nodes."));
            }
            _ => {}
        }
        let did = if to == Rollout::Running { "resumed".into() } else { to.to_string() };
        (progress.state, progress.why) =
            (to, if to == Rollout::Running { String::new() } else { format!("{} has {did} it.", by.name) });
        if to == Rollout::Running {
            progress.seen = progress.at(Stage::Failed).filter_map(|node| Some(node.run?.0)).collect();
        }
        for child in
            progress.nodes.iter().filter(|node| node.drains && to == Rollout::Stopped).filter_map(|node| node.run)
        {
            let child = Run::get(&mut db, child).await?;
            control::abandon_tree(&mut db, child, by, Some("the update was stopped")).await?;
        }
        progress.store(&mut db, run.id).await?;
        notice::answer(&mut db, incident, Some(run.id)).await?;
        run.tell(&mut db, &by.name, format!("Has {did} the rolling update. {}", progress.summary())).await?;
        Ok(db.commit().await?)
    }
}
