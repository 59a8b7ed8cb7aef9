//! What a person can ask for, on a page or through the API. Each request that writes has its transaction here, or in
//! `engine` if it involves runs.

mod accounts;
mod incidents;
mod mail;
pub mod policies;
pub mod retention;
mod typos;

use std::{ops::Deref, sync::Arc};

use sqlx::{Postgres, pool::PoolConnection};

use crate::{
    auth::Actor,
    cluster::{IncidentId, RegisterId, Settings},
    config::Site,
    engine::Engine,
    error::Result,
    incident::Filter,
    inventory, register,
};

pub struct Service {
    pub engine: Arc<Engine>,
    pub site: Arc<Site>,
}

impl Deref for Service {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Service {
    pub async fn db(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        self.pool.acquire().await
    }

    /// History stays readable after its cluster has left the configuration.
    pub fn settings(&self, cluster: &str) -> Settings {
        self.fleet.get(cluster).map(|cluster| cluster.settings.clone()).unwrap_or_default()
    }

    /// Unless a zone is given, days are those of the cluster, or of all clusters if they agree.
    pub fn with_zone(&self, filter: &Filter) -> Filter {
        match self.fleet.get(&filter.cluster).ok().map(|own| own.settings.timezone).or(self.fleet.common_zone()) {
            Some(zone) if filter.zone.trim().is_empty() => Filter { zone: zone.name().into(), ..filter.clone() },
            _ => filter.clone(),
        }
    }

    pub async fn sweep_now(&self, cluster: &str) -> Result<()> {
        Ok(inventory::ask_for_sweep(&mut *self.db().await?, &self.fleet.get(cluster)?.name).await?)
    }

    /// Takes a temporary change off the list. Returns the incident that made it.
    pub async fn dismiss(&self, entry: RegisterId, reason: &str, by: &Actor) -> Result<IncidentId> {
        let mut db = self.pool.begin().await?;
        let incident = register::dismiss(&mut db, entry, reason, by).await?;
        db.commit().await?;
        Ok(incident)
    }
}
