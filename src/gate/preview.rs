//! All that a person weighs before confirming or approving a plan. The page and the API both show this.

use sqlx::PgConnection;

use super::{ChangeRecord, approval, script};
use crate::{
    cluster::{Change, Place},
    evidence::coverage::{self, Coverage},
    fleet::Cluster,
    incident::{
        Incident,
        locks::{self, Holder},
    },
    runbook::{self, ChangingScript, Step},
};

pub struct Preview {
    pub change: ChangeRecord,
    pub hosts: Vec<HostScript>,
    pub evidence: Vec<Coverage>,
    /// Other incidents that hold what the plan needs. Taking it over needs a reason.
    pub holders: Vec<Holder>,
    pub lacks_cause: bool,
    /// Who has refused a destructive plan of this incident, and why.
    pub refusals: Vec<String>,
    /// The configuration now vouches differently for the site's script than when it was planned.
    pub script_is_outdated: bool,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct HostScript {
    pub name: String,
    /// Exactly as they are sent, one to a line.
    pub commands: String,
    /// The commands with their guards and the functions that these call.
    pub script: String,
}

impl Preview {
    /// `cluster` is absent if it is no longer configured.
    pub async fn of(
        db: &mut PgConnection,
        cluster: Option<&Cluster>,
        incident: &Incident,
        step: &Step,
        change: ChangeRecord,
    ) -> sqlx::Result<Self> {
        let library = cluster.and_then(|Cluster { scheduler, settings, .. }| match &step.script {
            Some(script) => Some(ChangingScript { script, title: "", vouched: &settings.vouched }.library(*scheduler)),
            None => Some(runbook::change(*scheduler, &change.operation).ok()?.library(*scheduler)),
        });
        let host = |place: &Place| HostScript {
            name: cluster.map_or("a host that is no longer configured".into(), |cluster| cluster.name_of(place)),
            commands: change.plan.commands_at(place),
            script: script::render(&change.plan, place, library.unwrap_or_default()),
        };
        // Of any age: the gate reads again whatever is stale when it sends.
        let for_ever = std::time::Duration::from_hours(24 * 36500);
        let (needs, resources) = match change.is_settled() {
            true => Default::default(),
            false => (change.plan.needs(), change.plan.resources()),
        };
        Ok(Self {
            hosts: change.plan.places().into_iter().map(host).collect(),
            evidence: coverage::of(db, incident.id, needs, for_ever).await?,
            holders: other_holders(db, incident, &resources).await?,
            lacks_cause: change.lacks_cause(incident),
            refusals: approval::refusals(db, &change).await?,
            script_is_outdated: step.script.as_ref().zip(cluster).is_some_and(|(script, cluster)| {
                change.plan.script.as_ref() != Some(&cluster.settings.vouched.script(&script.text))
            }),
            change,
        })
    }
}

pub(super) async fn other_holders(
    db: &mut PgConnection,
    incident: &Incident,
    resources: &[String],
) -> sqlx::Result<Vec<Holder>> {
    let mut holders = locks::holders(db, &incident.cluster, resources).await?;
    holders.retain(|holder| holder.incident_id != incident.id);
    Ok(holders)
}
