//! Decides whether to try again, and after what pause. Nothing here sleeps or reads a clock.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::base::error::ErrorKind;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, Default)]
pub struct RetryPolicy {
    /// How long a failure may last; `None` for ever.
    pub timeout: Option<Duration>,
    /// `None` for pauses that double.
    pub fixed_pause: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    TryAgainAfter(Duration),
    /// The failure may pass, but has lasted too long.
    GiveUp,
    /// No retry mends it.
    Fail,
}

/// The tries of one failure that lasts.
pub struct Retries {
    policy: RetryPolicy,
    pauses: ExponentialBackoff,
}

impl RetryPolicy {
    pub fn start(self) -> Retries {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        Retries { policy: self, pauses: pauses.without_max_times().build() }
    }

    /// `None` once the timeout has passed.
    pub fn time_left(self, waited: Duration) -> Option<Duration> {
        let Some(timeout) = self.timeout else { return Some(Duration::MAX) };
        timeout.checked_sub(waited).filter(|left| !left.is_zero())
    }
}

impl Retries {
    /// `waited` is the time since the first failure. `asked` is the pause that the other side asked for.
    pub fn decide(&mut self, kind: ErrorKind, waited: Duration, asked: Option<Duration>) -> Decision {
        if kind != ErrorKind::Unavailable {
            return Decision::Fail;
        }
        let Some(left) = self.policy.time_left(waited) else { return Decision::GiveUp };
        let own = self.policy.fixed_pause.or_else(|| self.pauses.next()).unwrap_or(LONGEST_PAUSE);
        let asked = asked.unwrap_or_default().min(LONGEST_ASKED_PAUSE);
        Decision::TryAgainAfter(own.max(asked).min(left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn pauses_double_up_to_a_ceiling() {
        let mut retries = RetryPolicy::default().start();
        for expected in [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000] {
            let decision = retries.decide(ErrorKind::Unavailable, Duration::ZERO, None);
            assert!(
                matches!(decision, Decision::TryAgainAfter(pause) if pause.as_millis() == expected),
                "{decision:?}"
            );
        }
    }

    #[test]
    fn only_a_passing_failure_is_retried_and_only_until_the_timeout() {
        use Decision::*;
        use ErrorKind::*;
        for (kind, timeout, waited, asked, expected) in [
            (Lasting, None, 0, None, Fail),
            (Usage, None, 0, None, Fail),
            (Stopped, Some(1000), 2000, None, Fail),
            (Unavailable, None, 86_400_000, None, TryAgainAfter(millis(500))),
            (Unavailable, Some(1000), 900, None, TryAgainAfter(millis(100))),
            (Unavailable, Some(1000), 1000, None, GiveUp),
            (Unavailable, None, 0, Some(10), TryAgainAfter(millis(500))),
            (Unavailable, None, 0, Some(2000), TryAgainAfter(millis(2000))),
            (Unavailable, None, 0, Some(u64::MAX), TryAgainAfter(LONGEST_ASKED_PAUSE)),
        ] {
            let policy = RetryPolicy { timeout: timeout.map(millis), fixed_pause: Some(millis(500)) };
            let decision = policy.start().decide(kind, millis(waited), asked.map(millis));
            assert_eq!(decision, expected, "{kind:?} {timeout:?} {waited} {asked:?}");
        }
    }
}
