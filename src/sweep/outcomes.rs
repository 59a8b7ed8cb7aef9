//! Takes in the jobs that have ended since the last sweep.

use std::collections::HashSet;

use super::Sweep;
use crate::{
    cluster::{Attempts, Survey},
    evidence::Recorder,
    outcomes::Followed,
};

/// As many as a very busy cluster ends between two sweeps.
const AT_A_TIME: usize = 20_000;

impl Sweep<'_> {
    /// While the accounting cannot be read, what it last showed stands.
    pub(super) async fn read_ended_jobs(&self) -> sqlx::Result<Option<(Followed, Attempts)>> {
        if self.cluster.settings.checks.black_hole_after == 0 {
            return Ok(None);
        }
        let mut followed = Followed::of(&mut *self.engine.pool.acquire().await?, &self.cluster.name).await?;
        let recorder = Recorder::new(&self.engine.pool, self.cluster, None);
        let read = self.cluster.scheduler.accounting().ended_after(recorder.context(), followed.mark.as_deref()).await;
        recorder.finish()?;
        Ok(Some(match read {
            Ok(new) => {
                (followed.mark, followed.read_at, followed.problem) = (Some(new.mark), Some(self.began), new.unread);
                (followed, new.attempts)
            }
            Err(problem) => (Followed { problem: Some(problem), ..followed }, Box::new(std::iter::empty())),
        }))
    }

    pub(super) async fn add_black_holes(
        &self,
        survey: &mut Survey,
        (followed, attempts): &mut (Followed, Attempts),
    ) -> sqlx::Result<()> {
        let listed = HashSet::<_>::from_iter(survey.nodes.iter().map(|node| &node.name));
        followed.forget_the_mended(&mut *self.engine.pool.acquire().await?, &self.cluster.name).await?;
        loop {
            let mut next = Vec::from_iter(attempts.take(AT_A_TIME));
            next.iter_mut().for_each(|attempt| attempt.nodes.retain(|node| listed.contains(node)));
            followed.take(&next, self.cluster.settings.checks.black_hole_after, chrono::Utc::now());
            if next.len() < AT_A_TIME {
                break;
            }
        }
        if self.cluster.scheduler.lists_dead_nodes() {
            followed.failures.streaks.retain(|node, _| listed.contains(node));
        }
        survey.findings.extend(followed.failures.findings());
        Ok(())
    }
}
