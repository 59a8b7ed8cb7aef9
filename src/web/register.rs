use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form, Json,
    extract::{Path, State},
    response::{NoContent, Redirect},
};

use super::{App, error::Result, format, incident::forms::Reason, page::Page};
use crate::{
    auth::Actor,
    register::{self, Entry},
};

#[derive(Template, WebTemplate)]
#[template(path = "register.html")]
pub struct RegisterPage {
    page: Page,
    entries: Vec<Entry>,
}

pub async fn show(State(app): State<App>, page: Page) -> Result<RegisterPage> {
    Ok(RegisterPage { page, entries: register::everywhere(&mut *app.db().await?).await? })
}

type By = Extension<Actor>;

pub async fn dismiss(
    State(app): State<App>,
    by: By,
    Path(entry): Path<i64>,
    Form(typed): Form<Reason>,
) -> Result<Redirect> {
    Ok(app.root.back_to(dismissed(&app, entry, &typed, &by).await?))
}

pub async fn dismiss_by_api(
    State(app): State<App>,
    by: By,
    Path(entry): Path<i64>,
    Json(typed): Json<Reason>,
) -> Result<NoContent> {
    dismissed(&app, entry, &typed, &by).await.map(|_| NoContent)
}

async fn dismissed(app: &App, entry: i64, typed: &Reason, by: &Actor) -> Result<i64> {
    let mut db = app.pool.begin().await?;
    let incident = register::dismiss(&mut db, entry, &typed.reason, by).await?;
    db.commit().await?;
    Ok(incident)
}
