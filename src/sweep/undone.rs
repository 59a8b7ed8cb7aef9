//! Closes the register's entries that someone has undone by hand.

use std::collections::{BTreeMap, HashMap};

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    cluster::{JobId, JobState, Survey},
    engine::Run,
    evidence::Recorder,
    register,
};

impl Sweep<'_> {
    /// Ours that have run out, were released by hand, or were lost when the scheduler crashed.
    pub(super) async fn lapsed_reservations(&self) -> sqlx::Result<Vec<String>> {
        let mut ours = register::in_force(&mut *self.engine.pool.acquire().await?, &self.cluster.name).await?;
        ours.retain(|entry| entry.kind == register::RESERVATION);
        let Some(tasks) = self.cluster.scheduler.tasks().filter(|_| !ours.is_empty()) else { return Ok(Vec::new()) };
        let recorder = Recorder::new(&self.engine.pool, self.cluster, None);
        let Ok(listed) = tasks.reservations(recorder.context()).await else { return Ok(Vec::new()) };
        ours.retain(|entry| {
            let held = entry.undo_args.get::<crate::cluster::arguments::Words>("held").map(|held| held.0);
            !listed.iter().any(|one| one.name == entry.subject && one.is_the_one(held.as_deref().unwrap_or_default()))
        });
        Ok(ours.into_iter().map(|entry| entry.subject).collect())
    }

    pub(super) async fn close_undone(&self, db: &mut PgConnection, survey: &Survey) -> sqlx::Result<()> {
        let open = survey.nodes.iter().filter(|node| !node.closed && node.state.in_service());
        let open: Vec<_> = open.map(|node| node.name.as_str()).collect();
        register::close_undone(db, &self.cluster.name, register::DRAIN, &open, self.began).await?;
        let entries = register::in_force(db, &self.cluster.name).await?;
        // With two changes of a setting on a node, the first is undone only when its own earlier value is back.
        let mut first = BTreeMap::<_, &register::Entry>::new();
        for entry in &entries {
            let known = first.entry((entry.kind.as_str(), entry.node.as_str())).or_insert(entry);
            *known = std::cmp::min_by_key(*known, entry, |entry| entry.id);
        }
        let nodes: HashMap<_, _> = survey.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        for ((kind, node), entry) in first {
            let present = nodes.get(node).and_then(|node| self.cluster.scheduler.setting(kind, node));
            if present.as_ref() == Some(&entry.earlier) {
                register::close_undone(db, &self.cluster.name, kind, &[node], self.began).await?;
            }
        }
        for entry in entries.iter().filter(|entry| entry.kind == register::HOLD && !survey.partial) {
            let held = survey.jobs.iter().filter(|job| job.state == JobState::Held).flat_map(|job| job.id.names());
            let is_its = |id: JobId| id.as_str().split('.').next() == entry.subject.split('.').next();
            // The run that has held them closes the entry when it has cancelled them.
            if !held.into_iter().any(is_its) && Run::unfinished(db, entry.incident_id).await?.is_empty() {
                register::close_undone(db, &self.cluster.name, register::HOLD, &[&entry.subject], self.began).await?;
            }
        }
        let suspended = Vec::from_iter(survey.jobs.iter().filter(|job| job.state == JobState::Suspended));
        let is_suspended = |id: &&str| suspended.iter().any(|job| self.cluster.scheduler.is_id_of(id, job));
        let suspensions = entries.iter().filter(|entry| entry.kind == register::SUSPENSION && !survey.partial);
        let over: Vec<_> = suspensions.map(|entry| entry.subject.as_str()).filter(|id| !is_suspended(id)).collect();
        register::close_undone(db, &self.cluster.name, register::SUSPENSION, &over, self.began).await
    }
}
