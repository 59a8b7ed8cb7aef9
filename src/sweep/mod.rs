//! Asks each cluster a fixed number of questions, on a timer and on demand.

mod alerts;
mod failure;
mod fates;
mod findings;
#[cfg(test)]
mod histories;
mod life_cycle;
mod matching;
mod opening;
mod outcomes;
mod round;
mod undone;

use std::sync::Arc;

pub use alerts::{Heard, Webhook, forget_alerts, heard, take_alerts};
pub use round::keep_visiting;
use tokio_util::sync::CancellationToken;

use crate::{
    cluster::{Source, Time},
    engine::{Engine, Wakeups},
    error::Result,
    evidence::Recorder,
    fleet::Cluster,
    incident::locks,
    inventory::{self, ClaimedSweep},
    register,
};

/// One sweep, or one visit of a round, while its result is being stored.
struct Sweep<'a> {
    engine: &'a Engine,
    cluster: &'a Cluster,
    source: Source,
    began: Time,
    /// When the last one that succeeded began.
    previous: Option<Time>,
}

pub async fn keep_sweeping(engine: Arc<Engine>, cluster: String, mut wakeups: Wakeups, stop: CancellationToken) {
    let Ok(cluster) = engine.fleet.get(&cluster) else { return };
    let sweeping = async {
        loop {
            if let Err(error) = sweep_if_due(&engine, cluster).await {
                tracing::warn!(cluster = cluster.name, %error, "the sweep was interrupted");
            }
            cluster.ssh.close_idle().await;
            wakeups.next().await;
        }
    };
    stop.run_until_cancelled(sweeping).await;
}

async fn sweep_if_due(engine: &Engine, cluster: &Cluster) -> Result<()> {
    let Some(claim) = ClaimedSweep::if_due(&engine.pool, &cluster.name, cluster.settings.sweep_every).await? else {
        return Ok(());
    };
    let sweep = Sweep { engine, cluster, source: Source::Sweep, began: claim.began, previous: claim.previous };
    tokio::select! {
        result = sweep.run(&claim) => result,
        () = claim.renew_until_lost(&engine.pool) => Ok(()),
    }
}

impl Sweep<'_> {
    async fn run(&self, claim: &ClaimedSweep) -> Result<()> {
        let recorder = Recorder::new(&self.engine.pool, self.cluster, None);
        let digests = inventory::Digests::of(&self.engine.pool, &self.cluster.name);
        let (mut survey, digests, ended) =
            tokio::join!(self.cluster.scheduler.survey(recorder.context()), digests, self.read_ended_jobs());
        let (attempts, digests, mut ended) = (recorder.finish()?, digests?, ended?);
        if let Ok(survey) = &mut survey {
            self.add_vanished(survey).await?;
            if let Some(ended) = &mut ended {
                self.add_black_holes(survey, ended).await?;
            }
        }
        let lapsed = if survey.is_ok() { self.lapsed_reservations().await? } else { Vec::new() };
        let inquiry = if let Ok(survey) = &survey { self.inquire(survey).await? } else { Default::default() };

        let mut db = self.engine.pool.begin().await?;
        locks::take_turn(&mut db, &self.cluster.name).await?;
        match &survey {
            Ok(survey) => {
                let keeps_unlisted = !self.cluster.scheduler.lists_dead_nodes();
                inventory::replace(&mut db, &self.cluster.name, survey, digests, keeps_unlisted).await?;
                if let Some((followed, _)) = &ended {
                    followed.store(&mut db, &self.cluster.name).await?;
                }
                self.close_undone(&mut db, survey).await?;
                let lapsed = Vec::from_iter(lapsed.iter().map(String::as_str));
                register::close_undone(&mut db, &self.cluster.name, register::RESERVATION, &lapsed, self.began).await?;
                self.reconcile(&mut db, survey).await?;
                self.follow_jobs(&mut db, survey, &inquiry).await?;
                self.engine.heed_sweep(&mut db, &self.cluster.name, survey, self.began).await?;
                self.engine.heed_policies(&mut db, self.cluster, survey).await?;
            }
            Err(_) if crate::inventory::downtimes::covers_all(&mut db, &self.cluster.name, self.began).await? => {}
            Err(problem) => self.report_failure(&mut db, problem, attempts).await?,
        }
        self.tend_incidents(&mut db, survey.is_ok()).await?;
        // Last, because a worker may hold an incident while it waits to ask for a sweep.
        if claim.store(&mut db, &survey).await? {
            db.commit().await?;
            let (nodes, jobs) = survey.as_ref().map_or((0, 0), |survey| (survey.nodes.len(), survey.jobs.len()));
            tracing::debug!(cluster = self.cluster.name, nodes, jobs, "stored a sweep");
        }
        Ok(())
    }
}
