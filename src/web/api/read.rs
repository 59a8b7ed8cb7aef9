//! Runbooks and incidents.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::Serialize;

use super::{clusters::TemporaryChange, runs::RunView};
use crate::{
    auth::Actor,
    cluster::{Effect, IncidentId, Severity, Time},
    engine::Run,
    incident::{
        self, Category, Fault, Filter, Incident, Status,
        drafts::Draft,
        timeline::{self, Entry, Kind},
    },
    register,
    runbook::{LeftOut, Param},
    standing::{self, Standing, Told},
    web::{App, error::Result},
};

#[derive(Serialize, JsonSchema)]
pub struct Runbooks {
    /// One for each runbook and scheduler.
    runbooks: Vec<Runbook>,
    left_out: Vec<LeftOut>,
}

#[derive(Serialize, JsonSchema)]
struct Runbook {
    id: String,
    scheduler: &'static str,
    title: String,
    /// Whether it is the site's own.
    site: bool,
    params: Vec<Param>,
    steps: Vec<RunbookStep>,
}

#[derive(Serialize, JsonSchema)]
struct RunbookStep {
    id: String,
    title: String,
    /// For a step that runs another runbook, the worst of that one.
    effect: Effect,
}

pub async fn runbooks(State(app): State<App>) -> Json<Runbooks> {
    let runbooks = app.catalogue.books().map(|(scheduler, book)| {
        let runbook = book.runbook();
        let steps = runbook.steps.iter().map(|step| RunbookStep {
            id: step.id.clone(),
            title: step.title.clone(),
            effect: book.effect_of(step, scheduler, &app.site.runbooks.vouched),
        });
        Runbook {
            id: runbook.id.clone(),
            scheduler: scheduler.name(),
            title: runbook.title.clone(),
            site: runbook.site_file.is_some(),
            params: runbook.params.clone(),
            steps: steps.collect(),
        }
    });
    Json(Runbooks { runbooks: runbooks.collect(), left_out: app.catalogue.left_out().to_vec() })
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Incident")]
pub struct Summary {
    id: IncidentId,
    cluster: String,
    scheduler: String,
    kind: String,
    status: Status,
    title: String,
    nodes: Vec<String>,
    jobs: Vec<String>,
    severity: Severity,
    /// The assignee.
    owner: Option<String>,
    ticket: Option<String>,
    /// What the checks found when they last ran. `state` says how things are now.
    diagnosis: Option<String>,
    cause: Option<String>,
    category: Option<Category>,
    fault: Fault,
    known_until: Option<NaiveDate>,
    /// The incident that called for this one.
    follows: Option<IncidentId>,
    /// For the next meeting.
    flagged: bool,
    opened_at: Time,
    resolved_at: Option<Time>,
    /// The hash of the timeline's last entry.
    chain_head: String,
}

impl From<Incident> for Summary {
    fn from(incident: Incident) -> Self {
        Self {
            status: incident.status(),
            id: incident.id,
            cluster: incident.cluster,
            scheduler: incident.scheduler,
            kind: incident.kind,
            title: incident.title,
            nodes: incident.nodes,
            jobs: incident.jobs,
            severity: incident.severity,
            owner: incident.owner,
            ticket: incident.ticket,
            diagnosis: incident.diagnosis,
            cause: incident.cause,
            category: incident.cause_category,
            fault: incident.fault,
            known_until: incident.known_until,
            follows: incident.follows,
            flagged: incident.flagged,
            opened_at: incident.opened_at,
            resolved_at: incident.resolved_at,
            chain_head: incident.chain_head,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct IncidentWithState {
    #[serde(flatten)]
    summary: Summary,
    state: Told,
}

impl IncidentWithState {
    fn of(app: &App, incident: Incident, standing: &Standing) -> Self {
        Self { state: standing.tell(&app.settings(&incident.cluster)), summary: incident.into() }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Incidents {
    incidents: Vec<IncidentWithState>,
    /// The path of the next page.
    next: Option<String>,
}

pub async fn incidents(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Query(filter): Query<Filter>,
) -> Result<Json<Incidents>> {
    let db = &mut *app.db().await?;
    let (incidents, before) = incident::search(db, &app.with_zone(&filter), by.role).await?;
    let standings = standing::of_all(db, &app.fleet, &incidents).await?;
    let incidents = incidents
        .into_iter()
        .zip(&standings)
        .map(|(one, standing)| IncidentWithState::of(&app, one, standing))
        .collect();
    Ok(Json(Incidents { incidents, next: filter.next_page("/api/v1/incidents", before) }))
}

#[derive(Serialize, JsonSchema)]
pub struct IncidentInFull {
    #[serde(flatten)]
    summary: IncidentWithState,
    runs: Vec<RunView>,
    temporary_changes: Vec<TemporaryChange>,
    drafts: Vec<Draft>,
    timeline: Vec<Entry>,
}

pub async fn incident(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<Json<IncidentInFull>> {
    let db = &mut *app.pool.begin_with(crate::incident::chain::SNAPSHOT).await?;
    let (incident, mut runs) = (Incident::get(db, id).await?, Vec::new());
    for run in Run::of_incident(db, id).await? {
        runs.push(RunView::of(db, app.fleet.get(&incident.cluster).ok(), &incident, run).await?);
    }
    let standing = standing::of_one(db, &app.fleet, &incident).await?;
    Ok(Json(IncidentInFull {
        summary: IncidentWithState::of(&app, incident, &standing),
        runs,
        temporary_changes: register::left_by(db, id).await?.into_iter().map(TemporaryChange::from).collect(),
        drafts: crate::report::Mail::for_viewers(db, id).await?,
        timeline: timeline::entries(db, id).await?,
    }))
}

#[derive(Serialize, JsonSchema)]
pub struct Evidence {
    evidence: Vec<Entry>,
}

pub async fn evidence(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<Json<Evidence>> {
    let db = &mut *app.db().await?;
    Incident::get(db, id).await?;
    let mut evidence = timeline::entries(db, id).await?;
    evidence.retain(|entry| matches!(entry.kind, Kind::Evidence | Kind::Attachment));
    Ok(Json(Evidence { evidence }))
}
