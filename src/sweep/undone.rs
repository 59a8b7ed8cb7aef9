//! Closes the register's entries that someone has undone by hand.

use sqlx::PgConnection;

use super::Sweep;
use crate::{
    cluster::{JobState, Survey},
    evidence::Recorder,
    register,
};

impl Sweep<'_> {
    /// Ours that have run out, were released by hand, or were lost in a crash of Maui.
    pub(super) async fn lapsed_reservations(&self) -> sqlx::Result<Vec<String>> {
        let mut ours = register::in_force(&mut *self.engine.pool.acquire().await?, &self.cluster.name).await?;
        ours.retain(|entry| entry.kind == register::RESERVATION);
        let Some(tasks) = self.cluster.scheduler.tasks().filter(|_| !ours.is_empty()) else { return Ok(Vec::new()) };
        let recorder = Recorder::new(&self.engine.pool, self.cluster, None);
        let Ok(listed) = tasks.reservations(recorder.context()).await else { return Ok(Vec::new()) };
        ours.retain(|entry| !listed.iter().any(|one| one.name == entry.subject && one.is_the_one(&entry.undo_args)));
        Ok(ours.into_iter().map(|entry| entry.subject).collect())
    }

    pub(super) async fn close_undone(&self, db: &mut PgConnection, survey: &Survey) -> sqlx::Result<()> {
        let open = survey.nodes.iter().filter(|node| !node.closed && node.state.in_service());
        let open: Vec<_> = open.map(|node| node.name.as_str()).collect();
        register::close_undone(db, &self.cluster.name, register::DRAIN, &open, self.began).await?;
        let entries = register::in_force(db, &self.cluster.name).await?;
        let is_back = |entry: &&register::Entry| {
            let memory = survey.nodes.iter().find(|node| node.name == entry.node).and_then(|node| node.memory_mb);
            // With two overrides on a node, the first is undone only when its own earlier value is back.
            let first = entries
                .iter()
                .filter(|other| other.kind == entry.kind && other.node == entry.node)
                .min_by_key(|other| other.id);
            memory.zip(first).is_some_and(|(memory, first)| first.earlier == register::memory_setting(memory))
        };
        let overrides = entries.iter().filter(|entry| entry.kind == register::MEMORY_OVERRIDE);
        let back: Vec<_> = overrides.filter(is_back).map(|entry| entry.node.as_str()).collect();
        register::close_undone(db, &self.cluster.name, register::MEMORY_OVERRIDE, &back, self.began).await?;
        let is_suspended =
            |id: &&str| survey.jobs.iter().any(|job| job.id.as_str() == *id && job.state == JobState::Suspended);
        let suspensions = entries.iter().filter(|entry| entry.kind == register::SUSPENSION && !survey.partial);
        let over: Vec<_> = suspensions.map(|entry| entry.subject.as_str()).filter(|id| !is_suspended(id)).collect();
        register::close_undone(db, &self.cluster.name, register::SUSPENSION, &over, self.began).await
    }
}
