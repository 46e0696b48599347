//! Waits out a failure as the policy says, and tells the log and the monitor what is being waited for.

use std::time::{Duration, Instant};

use super::policy::{Decision, Retries, RetryPolicy};
use crate::base::clock::Clock;
use crate::base::error::{Cause, Error, ErrorKind, Remedy, Result};
use crate::base::stop::Stop;
use crate::input::options::ReadOptions;
use crate::pipeline::metrics::SharedMetrics;

const WAIT_LONGER: Remedy = Remedy::new("RETRY_TIMEOUT sets how long one pass waits");

const SAME_REASON_LOG_INTERVAL: Duration = Duration::from_secs(60);
const NEW_REASON_LOG_INTERVAL: Duration = Duration::from_secs(5);

pub struct Waiter {
    policy: RetryPolicy,
    stop: Stop,
    clock: Clock,
    metrics: SharedMetrics,
    outage: Option<Outage>,
    has_given_up: bool,
}

struct Outage {
    since: Instant,
    retries: Retries,
    logged_reason: String,
    logged_at: Option<Instant>,
}

impl Waiter {
    pub fn new(policy: RetryPolicy, options: &ReadOptions, metrics: &SharedMetrics) -> Self {
        Self {
            policy,
            stop: options.stop.clone(),
            clock: options.clock.clone(),
            metrics: metrics.clone(),
            outage: None,
            has_given_up: false,
        }
    }

    /// Pauses before the next try, or returns an error if there is to be none.
    pub fn pause_after(&mut self, error: Error) -> Result<()> {
        // The error of giving up is of the kind that is retried, and may come back here.
        // A store has been waited for already, and the state must be taken anew.
        if self.has_given_up || error.kind() != ErrorKind::Unavailable || *error.cause() == Cause::StoreAway {
            return Err(error);
        }
        let now = self.clock.now();
        let outage = self.outage(now);
        let waited = now - outage.since;
        let pause = match outage.retries.decide(error.kind(), waited, None) {
            Decision::TryAgainAfter(pause) => pause,
            Decision::GiveUp => return Err(self.give_up(&error.to_string(), waited)),
            Decision::Fail => return Err(error),
        };
        self.report(&error.to_string());
        self.metrics.lock().retries += 1;
        self.clock.sleep(pause, &self.stop);
        if self.stop.is_requested() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// Tries until it works, or there is to be no further try.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => self.pause_after(error)?,
            }
        }
    }

    /// Reports a wait that needs no new try, such as for a broker that blocks publishers. Fails at the timeout.
    pub fn keep_waiting(&mut self, reason: &str, since: Instant) -> Result<()> {
        let waited = self.clock.now() - self.outage(since).since;
        if self.policy.time_left(waited).is_none() {
            return Err(self.give_up(reason, waited));
        }
        self.report(reason);
        Ok(())
    }

    #[inline]
    pub fn succeeded(&mut self) {
        if self.outage.take().is_some() {
            log::info!("no longer waiting");
            self.metrics.lock().waiting_for = None;
        }
    }

    fn outage(&mut self, since: Instant) -> &mut Outage {
        let begin = || Outage { since, retries: self.policy.start(), logged_reason: String::new(), logged_at: None };
        self.outage.get_or_insert_with(begin)
    }

    fn report(&mut self, reason: &str) {
        let now = self.clock.now();
        let outage = self.outage(now);
        let interval = if outage.logged_reason == reason { SAME_REASON_LOG_INTERVAL } else { NEW_REASON_LOG_INTERVAL };
        if outage.logged_at.is_none_or(|logged_at| now - logged_at > interval) {
            log::warn!(waiting_for = reason, seconds = (now - outage.since).as_secs(); "waiting: {reason}");
            reason.clone_into(&mut outage.logged_reason);
            outage.logged_at = Some(now);
        }
        self.metrics.lock().waiting_for = Some(reason.to_owned());
    }

    fn give_up(&mut self, reason: &str, waited: Duration) -> Error {
        self.has_given_up = true;
        let message = format!("{reason}; giving up after {} s, with nothing lost", waited.as_secs());
        Error::unavailable(message).with_remedy(WAIT_LONGER)
    }
}
