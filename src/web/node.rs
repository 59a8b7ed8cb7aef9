use askama::Template;
use askama_web::WebTemplate;
use axum::extract::{Path, State};

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Role,
    cluster::{Job, Node, Settings},
    incident::{
        self, Filter, Incident,
        locks::{self, Holder},
    },
    inventory,
    inventory::LastSweep,
    register,
};

#[derive(Template, WebTemplate)]
#[template(path = "node.html")]
pub struct NodePage {
    page: Page,
    cluster: String,
    settings: Settings,
    sweep: LastSweep,
    current: bool,
    node: Node,
    jobs: Vec<Job>,
    holder: Option<Holder>,
    incidents: Vec<Incident>,
    register: Vec<register::Entry>,
    /// The id and title of each other runbook that works on nodes.
    runbooks: Vec<(String, String)>,
}

pub async fn show(
    State(app): State<App>,
    page: Page,
    Path((cluster, name)): Path<(String, String)>,
) -> Result<NodePage> {
    let (cluster, db) = (app.fleet.get(&cluster)?, &mut *app.db().await?);
    let (node, jobs) = inventory::node(db, &cluster.name, &name).await?;
    let filter = Filter { cluster: cluster.name.clone(), node: name.clone(), ..Filter::default() };
    let mut register = register::in_force(db, &cluster.name).await?;
    register.retain(|entry| entry.node == name);
    let sweep = LastSweep::of(db, &cluster.name).await?;
    let others = app.catalogue.runbooks(cluster.scheduler.name()).filter(|runbook| {
        !["drain", "resume", "safe-reboot", "fan-out"].contains(&runbook.id.as_str())
            && runbook.params.first().is_some_and(|param| param.kind.names_nodes())
    });
    Ok(NodePage {
        page,
        cluster: cluster.name.clone(),
        settings: cluster.settings.clone(),
        current: sweep.is_current(&cluster.settings),
        sweep,
        node,
        jobs,
        holder: locks::holders(db, &cluster.name, &[name]).await?.pop(),
        incidents: incident::search(db, &filter, Role::Viewer).await?.0,
        register,
        runbooks: others.map(|runbook| (runbook.id.clone(), runbook.title.clone())).collect(),
    })
}
