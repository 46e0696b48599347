//! A connection to the records, which is made when it is needed and again after a failure.

use std::time::{Duration, Instant};

use super::records::{Connect, Record, Records};
use crate::base::error::{Cause, ErrorKind, Result};

const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Link {
    connect: Connect,
    open: Option<Box<dyn Records>>,
    /// How long it tries again after a failure that may pass.
    patience: Duration,
}

impl Link {
    pub fn new(connect: &Connect, patience: Duration) -> Self {
        Self { connect: connect.clone(), open: None, patience }
    }

    /// It always tries twice, as a connection that has been idle may have been closed.
    fn ask<T>(&mut self, mut work: impl FnMut(&mut dyn Records) -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let mut is_first = true;
        loop {
            let attempt = self.open.take().map_or_else(&*self.connect, Ok).and_then(|mut records| {
                let value = work(&mut *records)?;
                self.open = Some(records);
                Ok(value)
            });
            match attempt {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                Err(_) if std::mem::take(&mut is_first) => {}
                Err(_) if started.elapsed() < self.patience => std::thread::sleep(RETRY_PAUSE),
                outcome => return outcome.map_err(|error| error.caused_by(Cause::StoreAway)),
            }
        }
    }

    pub fn get(&mut self, key: &str) -> Result<Option<Record>> {
        self.ask(|records| records.get(key))
    }

    /// As [`Records::put`]. No other write may have the same content, as that is how one whose answer was lost is known.
    pub fn put(&mut self, key: &str, expected: Option<&str>, content: &[u8]) -> Result<Option<String>> {
        match self.ask(|records| records.put(key, expected, content))? {
            None => Ok(self.get(key)?.filter(|found| found.content == content).map(|found| found.version)),
            written => Ok(written),
        }
    }

    pub fn remove(&mut self, key: &str) -> Result<()> {
        self.ask(|records| records.remove(key))
    }

    pub fn list(&mut self, folder: &str) -> Result<Vec<String>> {
        self.ask(|records| records.list(folder))
    }
}
