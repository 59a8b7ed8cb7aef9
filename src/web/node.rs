use askama::Template;
use askama_web::WebTemplate;
use axum::extract::{Path, State};

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Role,
    cluster::{Job, Node, NodeState, Settings, Time, failures::Beside},
    health,
    incident::{
        self, Filter, Incident,
        locks::{self, Holder},
    },
    inventory,
    inventory::{LastSweep, listing},
    outcomes, register,
};

const DAYS_SHOWN: i64 = 30;

/// A time in one state. `left` and `width` are percentages.
struct Stretch {
    state: NodeState,
    from: Time,
    left: f64,
    width: f64,
}

impl Stretch {
    fn label(&self) -> String {
        if self.state.in_service() { "in service".into() } else { self.state.label() }
    }
}

fn strip(states: &[(Time, NodeState)], from: Time, now: Time) -> Vec<Stretch> {
    let place = |at: Time| (at.max(from) - from).as_seconds_f64() * 100.0 / (now - from).as_seconds_f64();
    let ends = states.iter().skip(1).map(|(at, _)| *at).chain([now]);
    // A short outage must stay visible.
    let stretch = |(&(at, state), end): (&(Time, NodeState), Time)| {
        let width = (place(end) - place(at)).max(if state.in_service() { 0.0 } else { 0.4 });
        Stretch { state, from: at, left: place(at).min(100.0 - width), width }
    };
    states.iter().zip(ends).map(stretch).collect()
}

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
    is_reserved: bool,
    strip: Vec<Stretch>,
    hardware: Vec<(&'static str, String)>,
    failures: Beside,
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
    register.retain(|entry| entry.nodes().contains(&name));
    let sweep = LastSweep::of(db, &cluster.name).await?;
    let others = app.catalogue.runbooks(cluster.scheduler.name()).filter(|runbook| {
        !["drain", "resume", "safe-reboot", "fan-out", "health"].contains(&runbook.id.as_str())
            && cluster.can_use(&runbook.id)
            && runbook.params.first().is_some_and(|param| param.kind.names_nodes())
    });
    let (now, names) = (chrono::Utc::now(), [name.clone()]);
    let from = now - chrono::TimeDelta::days(DAYS_SHOWN);
    Ok(NodePage {
        is_reserved: listing::of(db, &cluster.name, Some(&name)).await?.iter().any(listing::Listed::is_reserved),
        strip: strip(&listing::states(db, &cluster.name, &name, from).await?, from, now),
        hardware: health::pasts(db, &cluster.name, &names)
            .await?
            .iter()
            .flat_map(|past| past.usual.in_words())
            .collect(),
        failures: outcomes::beside(db, &cluster.name, &names).await?,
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
