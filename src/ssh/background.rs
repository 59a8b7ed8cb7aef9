//! Reads that nobody waits for, and questions to many nodes, get only a share of a cluster's SSH. They
//! would otherwise fill the head's sessions and all handshakes, ahead of a change and the sweep.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Fewer than the pool's sessions on one connection, and fewer than its handshakes.
const AT_ONCE: usize = 6;

tokio::task_local! {
    static IN_BACKGROUND: ();
    static IN_BULK: ();
}

/// Every read that `work` makes counts against the share.
pub async fn in_background<F: Future>(work: F) -> F::Output {
    IN_BACKGROUND.scope((), in_bulk(work)).await
}

/// Only its handshakes and its sessions on the head count. A node's open connection is in nobody's way.
pub async fn in_bulk<F: Future>(work: F) -> F::Output {
    IN_BULK.scope((), work).await
}

pub(super) struct Share(Semaphore);

impl Share {
    pub fn new() -> Self {
        Self::of(AT_ONCE)
    }

    pub fn of(at_once: usize) -> Self {
        Self(Semaphore::new(at_once))
    }

    pub async fn wait_if_background(&self) -> Option<SemaphorePermit<'_>> {
        IN_BACKGROUND.try_with(|()| ()).ok()?;
        self.0.acquire().await.ok()
    }

    pub async fn wait_if_bulk(&self) -> Option<SemaphorePermit<'_>> {
        IN_BULK.try_with(|()| ()).ok()?;
        self.0.acquire().await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_share_holds_up_bulk_work_and_nothing_else() {
        let share = Share::new();
        let _full = share.0.acquire_many(AT_ONCE as u32).await;
        assert!(in_bulk(share.wait_if_bulk()).now_or_never().is_none());
        assert!(in_background(share.wait_if_bulk()).now_or_never().is_none());
        assert!(in_bulk(share.wait_if_background()).now_or_never().is_some());
        assert!(share.wait_if_bulk().now_or_never().is_some());
    }
}
