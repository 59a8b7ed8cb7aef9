//! Each of these makes the same call as the matching form.

use std::collections::BTreeMap;

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, NoContent, Response},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    auth::Actor,
    cluster::{IncidentId, RegisterId, RunId, StepId},
    engine::{Decision, StepAction, TypedParams, incidents::Opening},
    gate::{
        approval::Approval,
        people::{Confirmation, Judgement},
    },
    incident::{Cause, Details},
    web::{
        App,
        bodies::{Colleague, Flag, Note, Pasted, Reason, Resolution},
        error::Result,
    },
};

type By = Extension<Actor>;
type Within<T = StepId> = Path<(IncidentId, T)>;
type Done = Result<NoContent>;

pub struct Created<T>(pub(super) T);

impl<T: Serialize> IntoResponse for Created<T> {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, Json(self.0)).into_response()
    }
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "IncidentId")]
pub struct WhichIncident {
    incident: IncidentId,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RunId")]
pub struct WhichRun {
    incident: IncidentId,
    run: RunId,
}

/// Text as in a form, a number, or a list.
#[derive(Default, Deserialize, JsonSchema)]
struct Typed(Value);

impl Typed {
    /// Lists and numbers become the text that a form would hold, so that one check serves both.
    fn text(self) -> String {
        match self.0 {
            Value::Null => String::new(),
            Value::String(text) => text,
            Value::Array(items) => items.into_iter().map(|item| Self(item).text()).collect::<Vec<_>>().join(","),
            other => other.to_string(),
        }
    }
}

/// It needs `nodes` or `jobs`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["cluster"]))]
pub struct NewIncident {
    cluster: Typed,
    title: Typed,
    nodes: Typed,
    jobs: Typed,
    severity: Typed,
    note: Typed,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    runbook: String,
    #[serde(default)]
    params: BTreeMap<String, Typed>,
}

fn as_typed(fields: BTreeMap<String, Typed>) -> TypedParams {
    fields.into_iter().map(|(name, value)| (name, value.text())).collect()
}

pub async fn open(State(app): State<App>, by: By, Json(new): Json<NewIncident>) -> Result<Created<WhichIncident>> {
    let [cluster, title, nodes, jobs, severity, note] =
        [new.cluster, new.title, new.nodes, new.jobs, new.severity, new.note].map(Typed::text);
    let typed = Opening { cluster, title, nodes, jobs, severity, note };
    Ok(Created(WhichIncident { incident: app.open_incident(&typed, &by).await? }))
}

pub async fn start_in_incident(
    State(app): State<App>,
    by: By,
    Path(incident): Path<IncidentId>,
    Json(start): Json<Start>,
) -> Result<Created<WhichRun>> {
    let run = app.start_run(incident, &start.runbook, &as_typed(start.params), &by).await?;
    Ok(Created(WhichRun { incident, run }))
}

pub async fn start_on_cluster(
    State(app): State<App>,
    by: By,
    Path(cluster): Path<String>,
    Json(start): Json<Start>,
) -> Result<Created<WhichRun>> {
    let (incident, run) = app.start_task(&cluster, &start.runbook, &as_typed(start.params), &by).await?;
    Ok(Created(WhichRun { incident, run }))
}

pub async fn undo(State(app): State<App>, by: By, Path(entry): Path<RegisterId>) -> Result<Created<WhichIncident>> {
    Ok(Created(WhichIncident { incident: app.undo(entry, &by).await? }))
}

pub async fn dismiss(State(app): State<App>, by: By, Path(entry): Path<RegisterId>, Json(typed): Json<Reason>) -> Done {
    done(app.dismiss(entry, &typed.reason, &by).await)
}

pub async fn sweep(State(app): State<App>, Path(cluster): Path<String>) -> Done {
    done(app.sweep_now(&cluster).await)
}

pub async fn details(State(app): State<App>, by: By, Path(id): Path<IncidentId>, Json(typed): Json<Details>) -> Done {
    done(app.edit(id, &typed, &by).await)
}

pub async fn cause(State(app): State<App>, by: By, Path(id): Path<IncidentId>, Json(typed): Json<Cause>) -> Done {
    done(app.record_cause(id, &typed, &by).await)
}

pub async fn flag(State(app): State<App>, by: By, Path(id): Path<IncidentId>, Json(typed): Json<Flag>) -> Done {
    done(app.flag(id, typed.flagged, &by).await)
}

pub async fn attach(State(app): State<App>, by: By, Path(id): Path<IncidentId>, Json(typed): Json<Pasted>) -> Done {
    done(app.attach_text(id, &typed.title, typed.text, &by).await)
}

pub async fn reopen(State(app): State<App>, by: By, Path(id): Path<IncidentId>) -> Done {
    done(app.reopen(id, &by).await)
}

pub async fn hand_over(
    State(app): State<App>,
    by: By,
    Path((id, run)): Within<RunId>,
    Json(typed): Json<Colleague>,
) -> Done {
    done(app.hand_over(id, run, &typed.to, &by).await)
}

pub async fn note(State(app): State<App>, by: By, Path(id): Path<IncidentId>, Json(typed): Json<Note>) -> Done {
    done(app.note(id, &typed.note, &by).await)
}

pub async fn resolve(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Json(typed): Json<Resolution>,
) -> Done {
    done(app.close(id, &typed.resolution, typed.fixed_outside, &by).await)
}

pub async fn abandon(
    State(app): State<App>,
    by: By,
    Path((id, run)): Within<RunId>,
    Json(typed): Json<Reason>,
) -> Done {
    done(app.abandon(id, run, &typed.reason, &by).await)
}

pub async fn answer(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Decision>) -> Done {
    done(app.act_on_step(id, step, StepAction::Answer(&typed), &by).await)
}

pub async fn confirm(
    State(app): State<App>,
    by: By,
    Path((id, step)): Within,
    Json(typed): Json<Confirmation>,
) -> Done {
    done(app.act_on_step(id, step, StepAction::Confirm(&typed), &by).await)
}

pub async fn approve(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Approval>) -> Done {
    done(app.act_on_step(id, step, StepAction::Approve(&typed), &by).await)
}

pub async fn refuse(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Reason>) -> Done {
    done(app.act_on_step(id, step, StepAction::Refuse(&typed.reason), &by).await)
}

pub async fn read_back(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::ReadBack, &by).await)
}

pub async fn judge(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Judgement>) -> Done {
    done(app.act_on_step(id, step, StepAction::Judge(&typed), &by).await)
}

pub async fn retry(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::Retry, &by).await)
}

pub async fn look_again(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::LookAgain(None), &by).await)
}

pub async fn back(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::GoBack, &by).await)
}

pub async fn skip(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Reason>) -> Done {
    done(app.act_on_step(id, step, StepAction::Skip(&typed.reason), &by).await)
}

fn done<T>(result: crate::error::Result<T>) -> Done {
    Ok(result.map(|_| NoContent)?)
}
