//! Maxwell's profiler: it discards the messages, and prints how fast they come.

use std::io::Write;
use std::time::{Duration, Instant};

use super::{Reply, Sink, SinkConfig, SinkContext, SinkUrl};
use crate::base::error::{Error, Result};
use crate::pipeline::message::BatchSlice;

const PERIOD: Duration = Duration::from_secs(1);

pub struct ProfilerConfig;

impl SinkConfig for ProfilerConfig {
    fn is_receiver(&self) -> bool {
        false
    }

    fn new(_destination: &SinkUrl) -> Result<Self> {
        Ok(Self)
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        if context.saves_state {
            log::warn!("the profiler discards all changes, and the saved position moves past them; a replay keeps it");
        }
        Ok(Box::new(Profiler { rows: 0, since: Instant::now() }))
    }
}

struct Profiler {
    rows: usize,
    since: Instant,
}

impl Profiler {
    fn report(&mut self) -> Result<()> {
        let rate = self.rows as f64 / self.since.elapsed().as_secs_f64();
        *self = Self { rows: 0, since: Instant::now() };
        writeln!(std::io::stdout(), "rows per second: {rate:.0}").map_err(Error::output)
    }
}

impl Sink for Profiler {
    fn describe(&self) -> String {
        "the profiler".into()
    }

    fn open(&mut self) -> Result<()> {
        self.since = Instant::now();
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        self.rows += slice.range.len();
        if self.since.elapsed() >= PERIOD { self.report() } else { Ok(()) }
    }

    fn reply(&mut self, _timeout: Duration) -> Result<Reply> {
        Ok(Reply::Confirmed)
    }

    fn close(&mut self) {
        if self.rows > 0
            && let Err(error) = self.report()
        {
            log::warn!("{error}");
        }
    }
}
