//! Follow-ups and mail.

use axum::{
    Extension, Json,
    extract::{Path, State},
    response::NoContent,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::write::Created;
use crate::{
    auth::{Actor, Role},
    cluster::{DraftId, FollowUpId, IncidentId, words},
    incident::review::{self, FollowUp, TypedFollowUp},
    report::{Choices, Edit},
    web::{App, error::Result},
};

type By = Extension<Actor>;
type Within<T> = Path<(IncidentId, T)>;

#[derive(Serialize, JsonSchema)]
pub struct FollowUps {
    follow_ups: Vec<FollowUp>,
}

pub async fn follow_ups(State(app): State<App>, by: By) -> Result<Json<FollowUps>> {
    let mut follow_ups = review::open_follow_ups(&mut *app.db().await?).await?;
    follow_ups.retain(|one| by.role >= Role::Lead || one.owner == by.name);
    Ok(Json(FollowUps { follow_ups }))
}

pub async fn add_follow_up(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Json(typed): Json<TypedFollowUp>,
) -> Result<NoContent> {
    Ok(app.add_follow_up(id, &typed, &by).await.map(|()| NoContent)?)
}

pub async fn close_follow_up(State(app): State<App>, by: By, Path((id, own)): Within<FollowUpId>) -> Result<NoContent> {
    Ok(app.close_follow_up(id, own, &by).await.map(|()| NoContent)?)
}

#[derive(Serialize, JsonSchema)]
pub struct Mail {
    draft: DraftId,
    /// With its headers.
    message: String,
    hash: String,
    has_gone: bool,
}

pub async fn mail(State(app): State<App>, by: By, Path((id, draft)): Within<DraftId>) -> Result<Json<Mail>> {
    let mail = app.mail(id, draft, &by).await?;
    let message = words::text(&mail.letter.eml(&app.site));
    Ok(Json(Mail { draft, message, hash: mail.letter.hash(), has_gone: mail.has_gone() }))
}

pub async fn write_mail(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Json(choices): Json<Choices>,
) -> Result<Created<Mail>> {
    let draft = app.write_mail(id, &choices, &by).await?;
    Ok(Created(mail(State(app), by, Path((id, draft))).await?.0))
}

#[derive(Deserialize, JsonSchema)]
pub struct Sending {
    hash: String,
}

pub async fn send_mail(
    State(app): State<App>,
    by: By,
    Path((id, draft)): Within<DraftId>,
    Json(typed): Json<Sending>,
) -> Result<NoContent> {
    let stored = app.mail(id, draft, &by).await?.draft;
    let edit =
        Edit { list: stored.list_names(), subject: stored.subject, body: stored.body, hash: typed.hash, seen: None };
    Ok(app.send_mail(id, draft, &edit, &by).await.map(|()| NoContent)?)
}
