//! Clusters, their nodes as last swept, and the register.

use axum::{
    Json,
    extract::{Path, State},
    http::header,
    response::IntoResponse,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cluster::{IncidentId, Job, Node, Problem, RegisterId, Time},
    fleet::Cluster,
    incident::locks,
    inventory,
    inventory::LastSweep,
    register,
    report::metrics,
    web::{App, error::Result},
};

#[derive(Serialize, JsonSchema)]
pub struct Clusters {
    clusters: Vec<ClusterSummary>,
}

#[derive(Serialize, JsonSchema)]
struct ClusterSummary {
    name: String,
    scheduler: &'static str,
    allow_changes: bool,
    sweep: Sweep,
}

#[derive(Serialize, JsonSchema)]
struct Sweep {
    succeeded_at: Option<Time>,
    /// Set if the latest sweep failed.
    problem: Option<Problem>,
    /// False if what it saw may no longer be the present state.
    current: bool,
    jobs_running: i32,
    jobs_waiting: i32,
    /// Some queue could not be read, so there may be more jobs.
    partial: bool,
}

impl Sweep {
    async fn of(db: &mut sqlx::PgConnection, cluster: &Cluster) -> sqlx::Result<Self> {
        let last = LastSweep::of(db, &cluster.name).await?;
        Ok(Self {
            current: last.is_current(&cluster.settings),
            succeeded_at: last.succeeded_at,
            problem: last.problem.map(|problem| problem.0),
            jobs_running: last.jobs_running,
            jobs_waiting: last.jobs_waiting,
            partial: last.is_partial,
        })
    }
}

pub async fn list(State(app): State<App>) -> Result<Json<Clusters>> {
    let (db, mut clusters) = (&mut *app.db().await?, Vec::new());
    for cluster in &app.fleet.clusters {
        clusters.push(ClusterSummary {
            name: cluster.name.clone(),
            scheduler: cluster.scheduler.name(),
            allow_changes: cluster.settings.allow_changes,
            sweep: Sweep::of(db, cluster).await?,
        });
    }
    Ok(Json(Clusters { clusters }))
}

#[derive(Serialize, JsonSchema)]
pub struct Nodes {
    sweep: Sweep,
    nodes: Vec<Node>,
}

pub async fn nodes(State(app): State<App>, Path(cluster): Path<String>) -> Result<Json<Nodes>> {
    let (cluster, db) = (app.fleet.get(&cluster)?, &mut *app.db().await?);
    let states = inventory::states(db, &cluster.name).await?;
    let names: Vec<_> = states.iter().map(|(name, _)| name.as_str()).collect();
    Ok(Json(Nodes { sweep: Sweep::of(db, cluster).await?, nodes: inventory::named(db, &cluster.name, &names).await? }))
}

#[derive(Serialize, JsonSchema)]
pub struct NodeInFull {
    sweep: Sweep,
    node: Node,
    /// Their own `nodes` and `grid_identity` are left empty.
    jobs: Vec<Job>,
    /// The incident that holds it.
    held_by: Option<IncidentId>,
}

pub async fn node(State(app): State<App>, Path((cluster, name)): Path<(String, String)>) -> Result<Json<NodeInFull>> {
    let (cluster, db) = (app.fleet.get(&cluster)?, &mut *app.db().await?);
    let (node, jobs) = inventory::node(db, &cluster.name, &name).await?;
    let jobs = jobs.into_iter().map(|job| Job { grid_identity: None, ..job }).collect();
    let held_by = locks::holders(db, &cluster.name, &[name]).await?.pop().map(|holder| holder.incident_id);
    Ok(Json(NodeInFull { sweep: Sweep::of(db, cluster).await?, node, jobs, held_by }))
}

#[derive(Serialize, JsonSchema)]
pub struct Register {
    temporary_changes: Vec<TemporaryChange>,
}

#[derive(Serialize, JsonSchema)]
pub struct TemporaryChange {
    id: RegisterId,
    incident: IncidentId,
    cluster: String,
    kind: String,
    node: String,
    /// The node again, or the job or reservation on it.
    subject: String,
    why: String,
    /// The state before the change.
    earlier: String,
    owner: String,
    made_at: Time,
    review_at: Time,
    overdue: bool,
}

impl From<register::Entry> for TemporaryChange {
    fn from(entry: register::Entry) -> Self {
        let overdue = entry.overdue();
        let register::Entry {
            id,
            incident_id,
            cluster,
            kind,
            node,
            subject,
            why,
            earlier,
            owner,
            made_at,
            review_at,
            ..
        } = entry;
        Self {
            id,
            incident: incident_id,
            cluster,
            kind,
            node,
            subject,
            why,
            earlier,
            owner,
            made_at,
            review_at,
            overdue,
        }
    }
}

pub async fn register(State(app): State<App>) -> Result<Json<Register>> {
    let entries = register::everywhere(&mut *app.db().await?).await?;
    Ok(Json(Register { temporary_changes: entries.into_iter().map(TemporaryChange::from).collect() }))
}

pub async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let text = metrics::text(&app.pool, &app.fleet.names()).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
