//! A probe that tells its progress has its evidence committed as it goes, so that a crash loses
//! little of it and memory does not grow with the number of nodes.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{StepStatus, tick::Tick};
use crate::{
    cluster::{Args, Probe},
    error::Result,
    evidence::{Reading, Recorder},
    incident::timeline,
};

const COMMIT_EVERY: Duration = Duration::from_millis(300);

impl Tick<'_> {
    /// Stops asking when the run has passed to someone else, or was abandoned.
    pub(super) async fn read_in_batches(&self, probe: &dyn Probe, args: &Args) -> Result<Reading> {
        let recorder = Recorder::new(self.pool, self.cluster, Some(self.run.incident_id));
        let finished = CancellationToken::new();
        let ask = async {
            let result = probe.run(recorder.context(), args).await;
            finished.cancel();
            Result::<_>::Ok(result)
        };
        let commit = async {
            while finished.run_until_cancelled(tokio::time::sleep(COMMIT_EVERY)).await.is_some() {
                self.commit_batch(&recorder).await?;
            }
            Result::<_>::Ok(())
        };
        let (result, ()) = tokio::try_join!(ask, commit)?;
        Ok(Reading::new(recorder, probe, result)?)
    }

    async fn commit_batch(&self, recorder: &Recorder<'_>) -> Result<()> {
        let Some((entries, so_far)) = recorder.take_batch() else { return Ok(()) };
        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        timeline::add_all(&mut db, incident.id, entries).await?;
        // A step that is being repeated shows its earlier result meanwhile.
        if self.record.status == StepStatus::Running {
            self.record.set(&mut db, StepStatus::Running, Some(&so_far), None).await?;
        }
        Ok(db.commit().await?)
    }
}
