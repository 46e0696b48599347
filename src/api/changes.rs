//! Changes as an iterator, read on a thread of their own.

use std::sync::mpsc;
use std::thread::JoinHandle;

use super::change::Change;
use crate::base::error::{Error, Result};

const READ_AHEAD: usize = 64;

/// The iterator of [`Reader::changes`](crate::Reader::changes).
pub struct Changes {
    queue: mpsc::Receiver<Result<Change>>,
    thread: Option<JoinHandle<()>>,
}

impl Changes {
    /// `read` gets the function that hands a change on. That fails once the iterator is dropped.
    pub(super) fn spawn(
        read: impl FnOnce(&mut dyn FnMut(Change) -> Result<()>) -> Result<()> + Send + 'static,
    ) -> Self {
        let (sender, queue) = mpsc::sync_channel(READ_AHEAD);
        let thread = std::thread::spawn(move || {
            if let Err(error) = read(&mut |change| sender.send(Ok(change)).map_err(|_| Error::stopped())) {
                // If the iterator has gone, there is nobody to tell.
                let _ = sender.send(Err(error));
            }
        });
        Self { queue, thread: Some(thread) }
    }
}

impl Iterator for Changes {
    type Item = Result<Change>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Ok(next) = self.queue.recv() {
            return Some(next);
        }
        // A thread that died must not pass for one that reached the end.
        let has_died = self.thread.take()?.join().is_err();
        has_died.then(|| Err(Error::lasting("the reading thread ended unexpectedly")))
    }
}
