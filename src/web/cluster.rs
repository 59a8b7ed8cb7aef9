//! All of a cluster's nodes, and what is done to several at once.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, Query, State},
    response::Redirect,
};
use axum_extra::extract::Form;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{App, error::Result, format, page::Page};
use crate::{
    cluster::{IncidentId, Settings, hostlist},
    error::Error,
    incident::Incident,
    inventory::{
        LastSweep,
        listing::{self, Listed},
    },
};

const MAX_ROWS: usize = 2000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    q: String,
    state: String,
    group: String,
    sort: String,
}

#[derive(Template, WebTemplate)]
#[template(path = "cluster.html")]
pub struct ClusterPage {
    page: Page,
    cluster: String,
    settings: Settings,
    sweep: LastSweep,
    view: View,
    total: usize,
    matches: usize,
    nodes: Vec<Listed>,
}

pub async fn show(
    State(app): State<App>,
    page: Page,
    Path(cluster): Path<String>,
    Query(view): Query<View>,
) -> Result<ClusterPage> {
    let (cluster, db) = (app.fleet.get(&cluster)?, &mut *app.db().await?);
    let [q, state, group, sort] = [view.q, view.state, view.group, view.sort].map(|typed| typed.trim().to_lowercase());
    let mut nodes = listing::of(db, &cluster.name, None).await?;
    let (total, named) =
        (nodes.len(), std::collections::HashSet::<_>::from_iter(hostlist::expand(&q).unwrap_or_default()));
    nodes.retain(|one| {
        let (node, name) = (&one.node, one.node.name.to_lowercase());
        let is_in_state = match state.as_str() {
            "" => true,
            "out-of-service" => !node.state.in_service() && node.state != crate::cluster::NodeState::Off,
            "reserved" => one.is_reserved(),
            state => node.state.to_string() == state,
        };
        let is_meant = name.contains(&q)
            || named.contains(hostlist::short(&name))
            || node
                .groups
                .iter()
                .chain(&node.host_groups)
                .any(|own| own.eq_ignore_ascii_case(q.trim_start_matches('@')))
            || one.reason().is_some_and(|reason| reason.text.to_lowercase().contains(&q));
        is_in_state && is_meant
    });
    match sort.as_str() {
        "name" => {}
        "since" => nodes.sort_by_key(|one| std::cmp::Reverse(one.since())),
        _ => nodes.sort_by_key(|one| (one.node.state.in_service(), one.node.state.to_string())),
    }
    let matches = nodes.len();
    nodes.truncate(MAX_ROWS);
    let (sweep, view) = (LastSweep::of(db, &cluster.name).await?, View { q, state, group, sort });
    let (cluster, settings) = (cluster.name.clone(), cluster.settings.clone());
    Ok(ClusterPage { page, cluster, settings, sweep, view, total, matches, nodes })
}

impl ClusterPage {
    fn groups(&self) -> IndexMap<&str, Vec<&Listed>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for one in &self.nodes {
            let names = match self.view.group.as_str() {
                "partition" if one.node.groups.is_empty() => vec!["In no partition or queue"],
                "partition" => one.node.groups.iter().map(String::as_str).collect(),
                "reason" => vec![one.reason().map_or("No reason", |reason| &reason.text)],
                _ => vec![""],
            };
            names.into_iter().for_each(|name| groups.entry(name).or_default().push(one));
        }
        groups
    }

    fn host_list(&self, nodes: &[&Listed]) -> String {
        hostlist::fold(nodes.iter().map(|one| &one.node.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ticked {
    runbook: String,
    /// Each is a name or a host list.
    node: Vec<String>,
    id: Vec<IncidentId>,
}

/// Leads to the runbook's form, and changes nothing.
pub async fn with_nodes(
    State(app): State<App>,
    Path(cluster): Path<String>,
    Form(ticked): Form<Ticked>,
) -> Result<Redirect> {
    to_form(&app, &cluster, &ticked.runbook, hostlist::expand(&ticked.node.join(",")).map_err(Error::invalid)?)
}

pub async fn with_incidents(State(app): State<App>, Form(ticked): Form<Ticked>) -> Result<Redirect> {
    let incidents = Incident::each(&mut *app.db().await?, &ticked.id).await?;
    let first = incidents.first().ok_or_else(|| Error::invalid("Tick at least one incident."))?;
    if incidents.iter().any(|other| (&other.cluster, &other.kind) != (&first.cluster, &first.kind)) {
        return Err(Error::invalid("Tick incidents of one kind, on one cluster.").into());
    }
    to_form(&app, &first.cluster, &ticked.runbook, incidents.iter().flat_map(|one| one.nodes.clone()).collect())
}

fn to_form(app: &App, cluster: &str, runbook: &str, nodes: Vec<String>) -> Result<Redirect> {
    let cluster = app.fleet.get(cluster)?;
    let book = app.catalogue.book(cluster.scheduler.name(), runbook)?;
    if nodes.is_empty() {
        return Err(Error::invalid("What is ticked names no node.").into());
    }
    let nodes = String::from_iter(url::form_urlencoded::byte_serialize(hostlist::fold(nodes).as_bytes()));
    Ok(app.root.redirect(&format!("/clusters/{}/runbooks/{}?nodes={nodes}", cluster.name, book.runbook().id)))
}
