use std::collections::HashMap;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, State},
    response::Redirect,
};
use sqlx::PgConnection;

use super::{App, error::Result, format, node_map::NodeMap, page::Page};
use crate::{
    cluster::RunId,
    engine::Question,
    fleet::Cluster,
    incident::{Incident, Status, review::FollowUp},
    inventory::LastSweep,
    register,
    standing::{self, Phase, Standing},
};

const MAX_INCIDENTS: usize = 30;
const MAX_CLEARED: usize = 10;

#[derive(Template, WebTemplate)]
#[template(path = "overview.html")]
pub struct Overview {
    page: Page,
    clusters: Vec<ClusterView>,
    /// Those that may need a person.
    incidents: Vec<(Incident, Standing)>,
    cleared: Vec<(Incident, Standing)>,
    more_cleared: usize,
    more_incidents: usize,
    known: usize,
    register: Vec<register::Entry>,
    recommended: HashMap<RunId, String>,
    /// The reader's own, each with whether it is overdue.
    follow_ups: Vec<(FollowUp, bool)>,
}

struct ClusterView {
    name: String,
    scheduler: &'static str,
    read_only: bool,
    lacks_root: bool,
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
    let mut quiet = Vec::from_iter(incidents.extract_if(.., |incident| incident.cleared_at.is_some()));
    let more_incidents = incidents.len().saturating_sub(MAX_INCIDENTS);
    let more_cleared = quiet.len().saturating_sub(MAX_CLEARED);
    incidents.truncate(MAX_INCIDENTS);
    quiet.truncate(MAX_CLEARED);
    incidents.extend(quiet);
    let standings = standing::of_all(db, &app.fleet, &incidents).await?;
    let is_over = |(_, standing): &(_, Standing)| matches!(standing.phase, Phase::Cleared | Phase::Finished);
    let (cleared, mut incidents): (_, Vec<_>) = incidents.into_iter().zip(standings).partition(is_over);
    incidents.sort_by_key(|(_, standing)| !needs_a_person(standing));
    let mut recommended = HashMap::new();
    for run in incidents.iter().filter_map(|(_, own)| own.run.as_ref().filter(|_| own.phase == Phase::Waiting)) {
        recommended.extend(Question::recommended_in(db, run.id).await?.map(|label| (run.id, label)));
    }
    let mut follow_ups = super::review::open_follow_ups(db, &app).await?;
    follow_ups.retain(|(one, _)| page.is(&one.owner));
    Ok(Overview {
        page,
        clusters,
        incidents,
        cleared,
        more_cleared,
        more_incidents,
        known,
        register,
        recommended,
        follow_ups,
    })
}

fn needs_a_person(standing: &Standing) -> bool {
    !matches!(standing.phase, Phase::Working | Phase::Checking)
}

impl ClusterView {
    fn total(&self) -> usize {
        self.map.counts.iter().map(|(_, count)| count).sum()
    }

    fn in_service(&self) -> usize {
        self.map.counts.iter().filter(|(state, _)| state.in_service()).map(|(_, count)| count).sum()
    }
}

async fn cluster_view(db: &mut PgConnection, cluster: &Cluster) -> sqlx::Result<ClusterView> {
    let sweep = LastSweep::of(db, &cluster.name).await?;
    Ok(ClusterView {
        name: cluster.name.clone(),
        scheduler: cluster.scheduler.title(),
        read_only: !cluster.settings.allow_changes,
        lacks_root: cluster.ssh.lacks_root(),
        current: sweep.is_current(&cluster.settings),
        sweep,
        map: NodeMap::of(db, &cluster.name).await?,
    })
}

impl Overview {
    /// The diagnosis, for as long as it is current enough to support a choice.
    fn line(&self, incident: &Incident, standing: &Standing) -> String {
        let is_current = standing.run.as_ref().is_some_and(|run| self.recommended.contains_key(&run.id));
        match incident.diagnosis.as_ref().filter(|_| is_current) {
            Some(diagnosis) => format!(
                "{}. {}",
                standing.headline(),
                format::shorten(diagnosis.trim_start_matches(&incident.title).trim_start_matches(['.', ' ']), 200)
            ),
            None => standing.headline(),
        }
    }

    fn waiting(&self) -> usize {
        self.incidents.iter().filter(|(_, standing)| needs_a_person(standing)).count()
    }
}

pub async fn sweep(State(app): State<App>, Path(cluster): Path<String>) -> Result<Redirect> {
    app.sweep_now(&cluster).await?;
    Ok(app.root.redirect("/"))
}
