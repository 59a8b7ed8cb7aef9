use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, State},
    response::Redirect,
};
use sqlx::PgConnection;

use super::{App, error::Result, format, node_map::NodeMap, page::Page};
use crate::{
    engine::{Run, RunStatus},
    fleet::Cluster,
    incident::{Incident, Status},
    register,
    sweep::LastSweep,
};

const MAX_INCIDENTS: usize = 30;

#[derive(Template, WebTemplate)]
#[template(path = "overview.html")]
pub struct Overview {
    page: Page,
    clusters: Vec<ClusterView>,
    incidents: Vec<Incident>,
    more_incidents: usize,
    known: usize,
    waiting: Vec<Run>,
    register: Vec<register::Entry>,
}

struct ClusterView {
    name: String,
    scheduler: &'static str,
    read_only: bool,
    sweep: LastSweep,
    current: bool,
    map: NodeMap,
}

pub async fn show(State(app): State<App>, page: Page) -> Result<Overview> {
    let db = &mut *app.db().await?;
    let (mut clusters, mut incidents, mut register) = (Vec::new(), Vec::new(), Vec::new());
    for cluster in &app.fleet.clusters {
        clusters.push(cluster_view(db, cluster).await?);
        incidents.extend(Incident::unresolved(db, &cluster.name).await?);
        register.extend(register::in_force(db, &cluster.name).await?);
    }
    register.retain(register::Entry::overdue);
    let known = incidents.extract_if(.., |incident| incident.status() == Status::Known).count();
    incidents.sort_by_key(|incident| std::cmp::Reverse((incident.severity, incident.id)));
    let more_incidents = incidents.len().saturating_sub(MAX_INCIDENTS);
    incidents.truncate(MAX_INCIDENTS);
    Ok(Overview { page, clusters, incidents, more_incidents, known, waiting: Run::waiting(db).await?, register })
}

async fn cluster_view(db: &mut PgConnection, cluster: &Cluster) -> sqlx::Result<ClusterView> {
    let sweep = LastSweep::of(db, &cluster.name).await?;
    Ok(ClusterView {
        name: cluster.name.clone(),
        scheduler: cluster.scheduler.title(),
        read_only: !cluster.settings.allow_changes,
        current: sweep.is_current(cluster),
        sweep,
        map: NodeMap::of(db, &cluster.name).await?,
    })
}

impl Overview {
    fn waiting_in(&self, incident: &Incident) -> Option<&Run> {
        self.waiting.iter().find(|run| run.incident_id == incident.id)
    }
}

pub async fn sweep(State(app): State<App>, Path(cluster): Path<String>) -> Result<Redirect> {
    app.sweep_now(&cluster).await?;
    Ok(app.root.redirect("/"))
}
