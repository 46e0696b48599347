//! JSON lines on standard output. A line counts as confirmed once it is written.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use super::{Ack, BatchSlice, Limits, Sink};
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Stdout {
    /// Batches are large and end in a newline, so the standard library's line buffer would only add work.
    unbuffered: Option<File>,
    written: usize,
}

impl Stdout {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = self.unbuffered.take().map_or_else(|| io::stdout().as_fd().try_clone_to_owned().map(File::from), Ok);
        self.unbuffered.insert(file.map_err(Error::output)?).write_all(bytes).map_err(Error::output)
    }
}

impl Sink for Stdout {
    fn open(&mut self) -> Result<()> {
        self.written = 0;
        Ok(())
    }

    fn limits(&self) -> Limits {
        Limits::NONE
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        // A poller whose reader has gone has failed, unlike a `read` into `head`.
        self.write(parcel.payload(true)).map_err(|error| Error::lasting(error.to_string()))?;
        self.written += 1;
        Ok(())
    }

    fn next_verdict(&mut self, _patience: Duration) -> Result<Option<Ack>> {
        Ok(self.written.checked_sub(1).map(|left| {
            self.written = left;
            Ack::Confirmed
        }))
    }

    fn describe(&self) -> String {
        "stdout".into()
    }
}
