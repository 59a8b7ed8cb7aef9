use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};

use super::{App, bodies::Reason, error::Result, format, page::Page};
use crate::{
    auth::Actor,
    cluster::RegisterId,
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
    Path(entry): Path<RegisterId>,
    Form(typed): Form<Reason>,
) -> Result<Redirect> {
    Ok(app.root.back_to(app.dismiss(entry, &typed.reason, &by).await?))
}
