//! Listing and searching incidents, and opening one by hand.

use std::collections::BTreeSet;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Query, State},
    response::Redirect,
};
use axum_extra::extract::Form;
use serde::Deserialize;
use sqlx::PgConnection;

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Actor,
    cluster::{IncidentId, Severity},
    engine::incidents::Opening,
    error::Error,
    incident::{self, Fault, Filter, Incident, Measure},
};

#[derive(Template, WebTemplate)]
#[template(path = "incident_list.html")]
pub struct ListPage {
    page: Page,
    filter: Filter,
    clusters: Vec<String>,
    incidents: Vec<Incident>,
    older: Option<String>,
    total: Option<String>,
    has_chosen_status: bool,
    refusal: Option<String>,
}

pub async fn show(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    page: Page,
    Query(mut filter): Query<Filter>,
) -> Result<ListPage> {
    let has_chosen_status = !filter.status.is_empty();
    if !has_chosen_status {
        filter.status = if filter.q.trim().is_empty() { "open" } else { "all" }.into();
    }
    let db = &mut *app.db().await?;
    let ((incidents, before), refusal) = refusal_apart(incident::search(db, &app.with_zone(&filter), by.role).await)?;
    let has_pages = refusal.is_none() && before.or(filter.before).is_some();
    Ok(ListPage {
        total: if has_pages { incident::total(db, &app.with_zone(&filter)).await? } else { None },
        has_chosen_status,
        page,
        older: filter.next_page("/incidents", before),
        clusters: cluster_choices(db, &app, &mut filter).await?,
        filter,
        incidents,
        refusal,
    })
}

impl ListPage {
    /// A URL may name others, or several.
    fn kinds(&self, chosen: &str) -> Vec<String> {
        let all = crate::cluster::kind::ALL.into_iter().chain([chosen]).filter(|kind| !kind.is_empty());
        BTreeSet::from_iter(all).into_iter().map(String::from).collect()
    }

    fn link(&self, path: &str, status: &str) -> String {
        Filter { status: status.into(), before: None, ..self.filter.clone() }.url(path)
    }

    fn has_more_filters(&self) -> bool {
        let Filter { kind, not_kind, job, job_owner, fault, assignee, with, from, to, zone, .. } = &self.filter;
        [kind, not_kind, job, job_owner, fault, assignee, with, from, to, zone].iter().any(|field| !field.is_empty())
    }
}

/// Includes the filter's own cluster, which it respells as the list does.
pub async fn cluster_choices(db: &mut PgConnection, app: &App, filter: &mut Filter) -> sqlx::Result<Vec<String>> {
    let mut names = BTreeSet::from_iter(app.fleet.names().into_iter().chain(incident::clusters(db).await?));
    match names.iter().find(|name| name.eq_ignore_ascii_case(filter.cluster.trim())) {
        Some(name) => filter.cluster.clone_from(name),
        None => names.extend(Some(filter.cluster.clone()).filter(|name| !name.trim().is_empty())),
    }
    Ok(Vec::from_iter(names))
}

/// A filter that cannot be read comes back on its own page, with all that was typed.
pub fn refusal_apart<T: Default>(result: crate::error::Result<T>) -> Result<(T, Option<String>)> {
    match result {
        Err(Error::Invalid(why)) => Ok((T::default(), Some(why))),
        other => Ok((other?, None)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Selection {
    id: Vec<IncidentId>,
    resolution: String,
}

pub async fn resolve(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(selection): Form<Selection>,
) -> Result<Redirect> {
    app.resolve_all(&selection.id, &selection.resolution, &by).await?;
    Ok(app.root.redirect("/incidents"))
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

#[derive(Deserialize)]
pub struct NewIncident {
    #[serde(flatten)]
    opening: Opening,
    jobs_have_left: Option<String>,
}

pub async fn open(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(typed): Form<NewIncident>,
) -> Result<Redirect> {
    app.check_opening(&typed.opening, typed.jobs_have_left.is_some()).await?;
    Ok(app.root.back_to(app.open_from_form(&typed.opening, &by).await?))
}
