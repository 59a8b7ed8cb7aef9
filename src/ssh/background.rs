//! Reads that nobody waits for get only a share of a cluster's SSH. In a storm they would
//! otherwise fill the head's sessions and all handshakes, ahead of the operator and the sweep.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Fewer than the pool's sessions on one connection, and fewer than its handshakes.
const AT_ONCE: usize = 6;

tokio::task_local! {
    static IN_BACKGROUND: ();
}

/// Every read that `work` makes counts against the share.
pub async fn in_background<F: Future>(work: F) -> F::Output {
    IN_BACKGROUND.scope((), work).await
}

/// The head has its own, so that dead nodes do not hold up the questions to the scheduler.
pub(super) struct Share {
    head: Semaphore,
    nodes: Semaphore,
}

impl Share {
    pub fn new() -> Self {
        Self { head: Semaphore::new(AT_ONCE), nodes: Semaphore::new(AT_ONCE) }
    }

    /// Other reads do not wait.
    pub async fn wait(&self, on_head: bool) -> Option<SemaphorePermit<'_>> {
        IN_BACKGROUND.try_with(|()| ()).ok()?;
        if on_head { &self.head } else { &self.nodes }.acquire().await.ok()
    }
}
