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
    let mut entries = register::everywhere(&mut *app.db().await?).await?;
    let incidents = indexmap::IndexSet::<_>::from_iter(entries.iter().map(|entry| entry.incident_id));
    // An incident's later changes rest on its earlier ones, so they are undone first.
    entries.sort_by_key(|entry| (incidents.get_index_of(&entry.incident_id), std::cmp::Reverse(entry.id)));
    Ok(RegisterPage { page, entries })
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
