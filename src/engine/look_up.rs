//! Questions that need no incident. Nothing of them is stored.

use super::{Engine, TypedParams, start::read_params};
use crate::{
    cluster::Outcome,
    error::{Error, Result},
    evidence::Recorder,
    incident::timeline::NewEntry,
    runbook,
};

impl Engine {
    /// Returns the answer, and the commands behind it with their output.
    pub async fn look_up(&self, cluster: &str, id: &str, typed: &TypedParams) -> Result<(Outcome, Vec<NewEntry>)> {
        let cluster = self.fleet.get(cluster)?;
        let book = self.catalogue.book(cluster.scheduler.name(), id)?;
        let probe = book.runbook().look_up().and_then(|name| runbook::probe(cluster.scheduler, name).ok());
        let probe = probe.ok_or(Error::NotFound("look-up"))?;
        let args = read_params(&mut *self.pool.acquire().await?, cluster, book.runbook(), typed).await?;
        let busy = |_| Error::TooFast("Too many look-ups are under way. Try again in a moment.".into());
        let _turn = cluster.look_ups.try_acquire().map_err(busy)?;
        let recorder = Recorder::new(&self.pool, cluster, None);
        let outcome = probe.run(recorder.context(), &args).await.unwrap_or_else(Outcome::from);
        Ok((outcome, recorder.finish()?))
    }
}
