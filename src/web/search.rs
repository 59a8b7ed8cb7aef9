//! One box for a node, a job, a user or an incident.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Query, State},
};
use serde::Deserialize;

use super::{App, error::Result, format, incident_list::refusal_apart, page::Page};
use crate::{
    auth::Actor,
    cluster::{IncidentId, Job, JobId},
    incident::{self, Filter, Incident},
    input,
    inventory::listing,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Typed {
    q: String,
}

#[derive(Template, WebTemplate)]
#[template(path = "search.html")]
pub struct SearchPage {
    page: Page,
    text: String,
    nodes: Vec<(String, String)>,
    jobs: Vec<(String, String, Job)>,
    incidents: Vec<Incident>,
    /// The clusters that could be asked, if the text can be a job's id.
    clusters: Vec<String>,
}

pub async fn show(
    State(app): State<App>,
    by: Extension<Actor>,
    page: Page,
    Query(typed): Query<Typed>,
) -> Result<SearchPage> {
    let text = input::optional_line("search", &typed.q)?.unwrap_or_default();
    let (nodes, jobs, incidents, clusters) = Default::default();
    let mut found = SearchPage { page, text: text.clone(), nodes, jobs, incidents, clusters };
    if text.is_empty() {
        return Ok(found);
    }
    let (db, clusters) = (&mut *app.db().await?, app.fleet.names());
    found.nodes = listing::find_nodes(db, &clusters, &text).await?;
    found.jobs = listing::find_jobs(db, &clusters, &text).await?;
    if let Ok(id) = text.trim_start_matches('#').parse() {
        found.incidents.extend(Incident::get(db, IncidentId(id)).await.ok());
    }
    let none = Filter::default;
    for filter in [
        Filter { job: text.clone(), ..none() },
        Filter { job_owner: text.clone(), ..none() },
        Filter { q: text.clone(), ..none() },
    ] {
        let ((mut more, _), _) = refusal_apart(incident::search(db, &filter, by.role).await)?;
        more.retain(|one| found.incidents.iter().all(|known| known.id != one.id));
        found.incidents.extend(more);
    }
    let may_be_a_job = text.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<JobId>().is_ok();
    Ok(SearchPage { clusters: if may_be_a_job { clusters } else { Vec::new() }, ..found })
}
