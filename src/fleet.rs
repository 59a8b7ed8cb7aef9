//! The configured clusters, each with its scheduler and its connections.

use anyhow::Context;
use tokio::sync::Semaphore;

use crate::{
    cluster::{Host, Place, Scheduler, Settings},
    config::Config,
    error::{Error, Result},
    ssh::Ssh,
};

const LOOK_UPS_AT_ONCE: usize = 8;

pub struct Cluster {
    pub name: String,
    pub head: Host,
    pub settings: Settings,
    pub scheduler: &'static dyn Scheduler,
    pub ssh: Ssh,
    /// Any viewer can ask, and must not crowd out the sweeps and the runs.
    pub look_ups: Semaphore,
}

impl Cluster {
    /// Whether pages should offer it here.
    pub fn can_use(&self, runbook: &str) -> bool {
        runbook != "power-cycle" || self.settings.reboot.power_cycle.is_some()
    }

    pub fn name_of(&self, place: &Place) -> String {
        match place {
            Place::Head => self.head.to_string(),
            Place::Node(name) => name.clone(),
        }
    }
}

pub struct Fleet {
    pub clusters: Vec<Cluster>,
}

impl Fleet {
    pub fn new(config: &Config, schedulers: &[&'static dyn Scheduler]) -> anyhow::Result<Self> {
        let clusters = config.clusters.iter().map(|cluster| {
            let scheduler = schedulers.iter().find(|scheduler| scheduler.name() == cluster.scheduler);
            Ok(Cluster {
                name: cluster.name.clone(),
                head: cluster.head.clone(),
                settings: cluster.settings.clone(),
                scheduler: *scheduler.context("unknown scheduler")?,
                ssh: Ssh::new(cluster)?,
                look_ups: Semaphore::new(LOOK_UPS_AT_ONCE),
            })
        });
        Ok(Self { clusters: clusters.collect::<anyhow::Result<_>>()? })
    }

    pub fn get(&self, name: &str) -> Result<&Cluster> {
        let named = |cluster: &&Cluster| cluster.name == name;
        let alike = |cluster: &&Cluster| cluster.name.eq_ignore_ascii_case(name.trim());
        let found = self.clusters.iter().find(named).or_else(|| self.clusters.iter().find(alike));
        found.ok_or(Error::NotFound("cluster in the configuration"))
    }

    /// The time zone of all clusters, if they agree.
    pub fn common_zone(&self) -> Option<chrono_tz::Tz> {
        let first = self.clusters.first()?.settings.timezone;
        self.clusters.iter().all(|cluster| cluster.settings.timezone == first).then_some(first)
    }

    pub fn names(&self) -> Vec<String> {
        self.clusters.iter().map(|cluster| cluster.name.clone()).collect()
    }

    pub async fn close(&self) {
        futures_util::future::join_all(self.clusters.iter().map(|cluster| cluster.ssh.close())).await;
    }
}
