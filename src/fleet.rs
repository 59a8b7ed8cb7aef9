//! The configured clusters, each with its scheduler and its connections.

use anyhow::Context;

use crate::{
    cluster::{Host, Place, Scheduler, Settings},
    config::Config,
    error::{Error, Result},
    ssh::Ssh,
};

pub struct Cluster {
    pub name: String,
    pub head: Host,
    pub settings: Settings,
    pub scheduler: &'static dyn Scheduler,
    pub ssh: Ssh,
}

impl Cluster {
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
                ssh: Ssh::new(cluster).context("cannot make a folder for SSH connections in /tmp")?,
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

    pub fn names(&self) -> Vec<String> {
        self.clusters.iter().map(|cluster| cluster.name.clone()).collect()
    }

    pub async fn close(&self) {
        futures_util::future::join_all(self.clusters.iter().map(|cluster| cluster.ssh.close())).await;
    }
}
