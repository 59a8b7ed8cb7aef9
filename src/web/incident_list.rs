//! The list of incidents, and opening one by hand.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Query, State},
    response::Redirect,
};
use axum_extra::extract::Form;
use serde::Deserialize;

use super::{App, error::Result, format, incident::back_to, page::Page};
use crate::{
    auth::Actor,
    cluster::Severity,
    engine::incidents::Opening,
    error::Error,
    incident::{self, Filter, Incident},
};

#[derive(Template, WebTemplate)]
#[template(path = "incident_list.html")]
pub struct ListPage {
    page: Page,
    filter: Filter,
    clusters: Vec<String>,
    incidents: Vec<Incident>,
    older: Option<String>,
}

pub async fn show(State(app): State<App>, page: Page, Query(mut filter): Query<Filter>) -> Result<ListPage> {
    if filter.status.is_empty() {
        filter.status = "open".into();
    }
    let (incidents, before) = incident::search(&mut *app.db().await?, &filter).await?;
    Ok(ListPage {
        page,
        older: next_page("/incidents", &filter, before),
        filter,
        clusters: app.fleet.names(),
        incidents,
    })
}

pub fn next_page(path: &str, filter: &Filter, before: Option<i64>) -> Option<String> {
    let query = serde_html_form::to_string(Filter { before: Some(before?), ..filter.clone() }).ok()?;
    Some(format!("{path}?{query}"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    id: Vec<i64>,
    resolution: String,
}

/// One that cannot be resolved does not hold up the others.
pub async fn resolve(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(selection): Form<Selection>,
) -> Result<Redirect> {
    if selection.id.is_empty() || selection.id.len() > incident::PAGE_SIZE {
        return Err(Error::invalid(format!("Tick between 1 and {} incidents to resolve.", incident::PAGE_SIZE)).into());
    }
    let mut refusals = Vec::new();
    for id in selection.id {
        match app.resolve(id, &selection.resolution, &by).await {
            Err(error @ (Error::Conflict(_) | Error::NotFound(_))) => {
                refusals.push(format!("Incident {id} was not resolved: {error}"))
            }
            other => other?,
        }
    }
    if refusals.is_empty() { Ok(Redirect::to("/incidents")) } else { Err(Error::conflict(refusals.join(" ")).into()) }
}

#[derive(Template, WebTemplate)]
#[template(path = "incident_new.html")]
pub struct NewPage {
    page: Page,
    clusters: Vec<String>,
    given: Opening,
}

pub async fn form(State(app): State<App>, page: Page, Query(given): Query<Opening>) -> NewPage {
    NewPage { page, clusters: app.fleet.names(), given }
}

pub async fn open(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(typed): Form<Opening>,
) -> Result<Redirect> {
    Ok(back_to(app.open_incident(&typed, &by).await?))
}
