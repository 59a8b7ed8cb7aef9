//! Seeing, stopping and starting policies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Service;
use crate::{auth::Actor, cluster::Time, error::Result, incident::locks, inventory, policies};

#[derive(Serialize, JsonSchema)]
pub struct Policies {
    /// Why all of them are stopped.
    pub stopped: Option<String>,
    pub stopped_at: Option<Time>,
    pub policies: Vec<PolicyState>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Policy")]
pub struct PolicyState {
    pub cluster: String,
    pub name: String,
    /// `shadow` or `act`.
    pub mode: String,
    pub kinds: Vec<String>,
    pub owner: String,
    pub hours: Option<String>,
    /// Why it can do nothing as it is configured.
    pub fault: Option<String>,
    /// Why its breaker has tripped.
    pub tripped: Option<String>,
    /// The nodes that it has taken on in the last 24 hours.
    pub used: usize,
    pub max_per_day: usize,
}

/// Without names, the stop of all policies is meant.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WhichPolicy {
    cluster: String,
    policy: String,
}

impl Service {
    pub async fn policies(&self) -> Result<Policies> {
        let (db, mut all) = (&mut *self.db().await?, Vec::new());
        let stops = policies::stops(db).await?;
        let stop =
            |cluster: &str, policy: &str| stops.iter().find(|stop| stop.cluster == cluster && stop.policy == policy);
        for cluster in &self.fleet.clusters {
            for policy in &cluster.settings.policies {
                all.push(PolicyState {
                    cluster: cluster.name.clone(),
                    name: policy.name.clone(),
                    mode: policy.mode.to_string(),
                    kinds: policy.kinds.clone(),
                    owner: policy.owner.clone(),
                    hours: policy.hours.map(|(from, to)| format!("{} to {}", from.format("%H:%M"), to.format("%H:%M"))),
                    fault: policies::fault(db, &cluster.settings, policy).await?,
                    tripped: stop(&cluster.name, &policy.name).map(|stop| stop.why.clone()),
                    used: policies::ledger(db, &cluster.name, policy).await?.own.len(),
                    max_per_day: policy.max_per_day,
                });
            }
        }
        let (stopped, stopped_at) = stop("", "").map(|stop| (stop.why.clone(), stop.stopped_at)).unzip();
        Ok(Policies { stopped, stopped_at, policies: all })
    }

    /// Once this returns, no policy stores another intent.
    pub async fn stop_policies(&self, by: &Actor) -> Result<()> {
        policies::stop(&mut *self.db().await?, ("", ""), &format!("{} has stopped all policies.", by.name), &by.name)
            .await?;
        for cluster in &self.fleet.clusters {
            let mut db = self.pool.begin().await?;
            locks::take_turn(&mut db, &cluster.name).await?;
            db.commit().await?;
        }
        Ok(())
    }

    pub async fn start_policy(&self, which: &WhichPolicy, by: &Actor) -> Result<()> {
        let db = &mut *self.db().await?;
        let (cluster, policy) = (which.cluster.trim(), which.policy.trim());
        let is_known = |own: &crate::fleet::Cluster| {
            own.name == cluster && own.settings.policies.iter().any(|own| own.name == policy)
        };
        if (cluster, policy) != ("", "") && !self.fleet.clusters.iter().any(is_known) {
            return Err(crate::error::Error::NotFound("policy"));
        }
        policies::start(db, (cluster, policy), &by.name).await?;
        for name in self.fleet.names() {
            inventory::ask_for_sweep(db, &name).await?;
        }
        Ok(())
    }
}
