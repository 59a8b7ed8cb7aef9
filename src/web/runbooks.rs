//! The catalogue, and the forms that start a runbook.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Path, Query, State},
    response::Redirect,
};

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Actor,
    cluster::{Effect, IncidentId, RegisterId},
    engine::TypedParams,
    incident::Incident,
    runbook::{LeftOut, Param, ParamKind, Runbook, Warning},
};

#[derive(Template, WebTemplate)]
#[template(path = "runbooks.html")]
pub struct CataloguePage {
    page: Page,
    wanted: Wanted,
    books: Vec<Listed>,
    left_out: Vec<LeftOut>,
    warnings: Vec<Warning>,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub struct Wanted {
    q: String,
    /// Also those that no configured cluster can use.
    all: Option<String>,
}

struct Listed {
    runbook: Runbook,
    effects: Vec<Effect>,
    schedulers: Vec<&'static str>,
    clusters: Vec<String>,
}

pub async fn catalogue(State(app): State<App>, page: Page, Query(wanted): Query<Wanted>) -> CataloguePage {
    let mut books = std::collections::BTreeMap::new();
    for (scheduler, book) in app.catalogue.books() {
        let runbook = book.runbook();
        let own = &runbook.site_file;
        let key = (own.is_none(), runbook.scheduler.clone(), runbook.title.clone(), own.clone());
        let listed = books.entry(key).or_insert_with(|| Listed {
            runbook: runbook.clone(),
            effects: runbook
                .steps
                .iter()
                .map(|step| book.effect_of(step, scheduler, &app.site.runbooks.vouched))
                .collect(),
            schedulers: Vec::new(),
            clusters: Vec::new(),
        });
        listed.schedulers.push(scheduler.title());
        let suited = app.fleet.clusters.iter().filter(|cluster| cluster.scheduler.name() == scheduler.name());
        let suited = suited.filter(|own| own.can_use(&runbook.id));
        listed.clusters.extend(suited.map(|cluster| cluster.name.clone()));
    }
    let (left_out, warnings) = (app.catalogue.left_out().to_vec(), app.catalogue.warnings().to_vec());
    books.retain(|_, Listed { runbook, clusters, .. }| {
        let text =
            format!("{} {} {} {}", runbook.id, runbook.title, runbook.guide, runbook.kinds.join(" ")).to_lowercase();
        let is_of_use = !clusters.is_empty() || app.fleet.clusters.is_empty() || runbook.site_file.is_some();
        (is_of_use || wanted.all.is_some())
            && wanted.q.to_lowercase().split_whitespace().all(|word| text.contains(word))
    });
    CataloguePage { page, wanted, books: books.into_values().collect(), left_out, warnings }
}

#[derive(Template, WebTemplate)]
#[template(path = "start.html")]
pub struct StartPage {
    page: Page,
    runbook: Runbook,
    cluster: String,
    incident: Option<Incident>,
    given: TypedParams,
}

impl StartPage {
    fn value(&self, param: &Param) -> String {
        self.page.value(&self.runbook.id, &param.name, self.given.get(&param.name).map_or("", String::as_str))
    }
}

pub async fn form_for_cluster(
    State(app): State<App>,
    page: Page,
    Path((cluster, runbook)): Path<(String, String)>,
    Query(given): Query<TypedParams>,
) -> Result<StartPage> {
    let cluster = app.fleet.get(&cluster)?;
    let runbook = app.catalogue.book(cluster.scheduler.name(), &runbook)?.runbook().clone();
    Ok(StartPage { page, runbook, cluster: cluster.name.clone(), incident: None, given })
}

pub async fn form_for_incident(
    State(app): State<App>,
    page: Page,
    Path((id, runbook)): Path<(IncidentId, String)>,
) -> Result<StartPage> {
    let incident = Incident::get(&mut *app.db().await?, id).await?;
    let runbook = app.catalogue.book(&incident.scheduler, &runbook)?.runbook().clone();
    let given = incident.default_params(&runbook);
    Ok(StartPage { page, runbook, cluster: incident.cluster.clone(), incident: Some(incident), given })
}

pub async fn start_on_cluster(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path((cluster, runbook)): Path<(String, String)>,
    Form(typed): Form<TypedParams>,
) -> Result<Redirect> {
    app.check_task(&cluster, &runbook, &typed).await?;
    let (incident, run) = app.start_task(&cluster, &runbook, &typed, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{incident}?run={run}")))
}

pub async fn start_in_incident(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path((incident, runbook)): Path<(IncidentId, String)>,
    Form(typed): Form<TypedParams>,
) -> Result<Redirect> {
    app.check_run(incident, &runbook, &typed).await?;
    let run = app.start_run(incident, &runbook, &typed, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{incident}?run={run}")))
}

pub async fn undo(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path(entry): Path<RegisterId>,
) -> Result<Redirect> {
    Ok(app.root.back_to(app.undo(entry, &by).await?))
}
