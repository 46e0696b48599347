//! The one place that decides whether to wait for a service or to give up.

use std::time::{Duration, Instant};

use crate::error::{Error, ErrorKind, Result};
use crate::metrics::SharedMetrics;
use crate::wait::{Backoff, Stop};

pub struct Retry {
    /// How long a failure may last; `None` for ever.
    patience: Option<Duration>,
    stop: Stop,
    stats: SharedMetrics,
    backoff: Backoff,
    failing_since: Option<Instant>,
    said: Option<(String, Instant)>,
    has_given_up: bool,
}

impl Retry {
    pub fn new(patience: Option<Duration>, stop: &Stop, stats: &SharedMetrics) -> Self {
        Self {
            patience,
            stop: stop.clone(),
            stats: stats.clone(),
            backoff: Backoff::default(),
            failing_since: None,
            said: None,
            has_given_up: false,
        }
    }

    /// Pauses before the next try, or gives the error back if there is to be none.
    pub fn after(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Unavailable || self.has_given_up {
            return Err(error);
        }
        let left = self.note(&error.to_string(), Instant::now())?;
        self.stats.lock().retries += 1;
        self.stop.sleep(self.backoff.next_pause().min(left));
        if self.stop.is_requested() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Says what is being waited for, once a minute, and returns how much patience is left.
    pub fn note(&mut self, obstacle: &str, since: Instant) -> Result<Duration> {
        let waited = self.failing_since.get_or_insert(since).elapsed();
        if self.patience.is_some_and(|patience| waited >= patience) {
            self.has_given_up = true;
            return Err(Error::unavailable(format!(
                "{obstacle}; giving up after {} s (RETRY_TIMEOUT), with nothing lost",
                waited.as_secs()
            )));
        }
        if self
            .said
            .as_ref()
            .is_none_or(|(said, at)| at.elapsed() > Duration::from_secs(if said == obstacle { 60 } else { 5 }))
        {
            log::warn!("waiting: {obstacle}");
            self.said = Some((obstacle.to_owned(), Instant::now()));
        }
        self.stats.lock().waiting_for = Some(obstacle.to_owned());
        Ok(self.patience.map_or(Duration::MAX, |patience| patience - waited))
    }

    #[inline]
    pub fn succeeded(&mut self) {
        if self.failing_since.take().is_some() {
            log::info!("no longer waiting");
            (self.backoff, self.said, self.stats.lock().waiting_for) = (Backoff::default(), None, None);
        }
    }
}
