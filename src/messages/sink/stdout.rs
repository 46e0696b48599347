//! Messages as lines on standard output. A line counts as confirmed once it is written.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use super::{Reply, Sink, SinkConfig, SinkContext, SinkUrl};
use crate::base::error::{Error, Result};
use crate::pipeline::message::BatchSlice;

pub struct StdoutConfig;

impl SinkConfig for StdoutConfig {
    fn is_receiver(&self) -> bool {
        false
    }

    fn new(_destination: &SinkUrl) -> Result<Self> {
        Ok(Self)
    }

    fn build(&self, _context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Stdout::new()?))
    }
}

pub struct Stdout {
    /// Batches are large and end in a newline, so the standard library's line buffer would only add work.
    unbuffered: File,
}

impl Stdout {
    pub fn new() -> Result<Self> {
        let descriptor = io::stdout().as_fd().try_clone_to_owned().map_err(Error::output)?;
        Ok(Self { unbuffered: descriptor.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // The lock keeps the lines of several pipelines apart.
        let _locked = io::stdout().lock();
        self.unbuffered.write_all(bytes).map_err(Error::output)
    }
}

impl Sink for Stdout {
    fn describe(&self) -> String {
        "stdout".into()
    }

    fn open(&mut self) -> Result<()> {
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        // A poller whose reader has gone has failed, unlike a `read` into `head`.
        self.write(slice.lines()).map_err(|error| Error::lasting(error.to_string()))
    }

    fn reply(&mut self, _timeout: Duration) -> Result<Reply> {
        Ok(Reply::Confirmed)
    }
}
