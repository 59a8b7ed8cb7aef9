//! Keeps long computations off the threads that attend to timers and sockets.
//!
//! When the one thread that is awake starts to parse a huge answer, tokio leaves both unattended until it ends, and
//! a lease runs out. Parsing and redacting are spread between the reads of an operation, so it moves as a whole.

use std::{
    ops::ControlFlow,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use tokio::sync::Notify;

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Each poll of `work` is a blocking task, so it holds no thread while it waits, as it would under `block_on`.
/// Dropping this drops `work`, once a poll that is under way has ended. A task-local value must be set inside `work`.
pub async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (mut work, woken) = (Box::pin(work), Arc::new(Woken(Notify::new())));
    loop {
        let waker = Waker::from(woken.clone());
        let poll = move || match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => ControlFlow::Break(result),
            Poll::Pending => ControlFlow::Continue(work),
        };
        work = match tokio::task::spawn_blocking(poll).await {
            Ok(ControlFlow::Break(result)) => return result,
            Ok(ControlFlow::Continue(rest)) => rest,
            Err(failure) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
            // The runtime is shutting down, and is about to drop this task too.
            Err(_) => return std::future::pending().await,
        };
        woken.0.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_is_dropped_with_its_caller() {
        let ((began, has_begun), (held, is_dropped)) = (oneshot::channel(), oneshot::channel::<()>());
        let caller = tokio::spawn(apart(async move {
            let _held = held;
            began.send(()).unwrap();
            std::future::pending::<()>().await
        }));
        has_begun.await.unwrap();
        caller.abort();
        assert!(is_dropped.await.is_err());
    }

    #[tokio::test]
    async fn no_wake_is_lost_and_a_panic_reaches_the_caller() {
        let caller = tokio::spawn(apart(async {
            for _ in 0..1000 {
                tokio::task::yield_now().await;
            }
            panic!("at the end")
        }));
        let Err::<(), _>(failure) = caller.await else { unreachable!() };
        assert_eq!(failure.into_panic().downcast_ref(), Some(&"at the end"));
    }
}
