//! Policies, rolling updates and alerts.

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::NoContent,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    auth::Actor,
    cluster::{IncidentId, RunId},
    engine::Progress,
    service::policies::{Policies, WhichPolicy},
    sweep::{self, Heard, Webhook},
    web::{App, bodies::Steering, error::Result},
};

type By = Extension<Actor>;
type Within = Path<(IncidentId, RunId)>;

pub async fn policies(State(app): State<App>) -> Result<Json<Policies>> {
    Ok(Json(app.policies().await?))
}

pub async fn stop_policies(State(app): State<App>, by: By) -> Result<NoContent> {
    Ok(app.stop_policies(&by).await.map(|()| NoContent)?)
}

pub async fn start_policy(State(app): State<App>, by: By, Json(which): Json<WhichPolicy>) -> Result<NoContent> {
    Ok(app.start_policy(&which, &by).await.map(|()| NoContent)?)
}

pub async fn progress(State(app): State<App>, Path((id, run)): Within) -> Result<Json<Progress>> {
    Ok(Json(app.progress(id, run).await?.1))
}

pub async fn steer(
    State(app): State<App>,
    by: By,
    Path((id, run)): Within,
    Json(typed): Json<Steering>,
) -> Result<NoContent> {
    Ok(app.steer(id, run, typed.state, &by).await.map(|()| NoContent)?)
}

#[derive(Serialize, JsonSchema)]
pub struct Alerts {
    alerts: Vec<Heard>,
}

pub async fn alerts(State(app): State<App>) -> Result<Json<Alerts>> {
    Ok(Json(Alerts { alerts: sweep::heard(&mut *app.db().await?).await? }))
}

pub async fn alertmanager(State(app): State<App>, Json(webhook): Json<Webhook>) -> Result<NoContent> {
    Ok(sweep::take_alerts(&app, &webhook).await.map(|()| NoContent)?)
}
