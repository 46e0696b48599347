//! Bridges from a sink's blocking methods to its asynchronous client.

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// `None` if the future is not ready in time.
pub fn wait_for<T>(runtime: &Handle, timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future);
    // Most replies are there already, and a timer would round even a zero timeout up to a millisecond.
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending if timeout.is_zero() => None,
        Poll::Pending => runtime.block_on(async { tokio::time::timeout(timeout, future).await.ok() }),
    }
}

/// A task that is aborted when this is dropped.
pub struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
