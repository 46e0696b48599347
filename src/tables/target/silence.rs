//! Tells a statement that takes long, as an ALTER TABLE can, from a link that has gone silent.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::pipeline::destination::CHECK_DESTINATION;

const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// The wait for one answer.
pub struct Silence {
    since: Instant,
    logged_at: Option<Instant>,
    was_idle: bool,
}

impl Silence {
    pub fn begin() -> Self {
        Self { since: Instant::now(), logged_at: None, was_idle: false }
    }

    /// Call this at each timeout, with what another session sees of the silent one. An answer may be on its way just
    /// then, so it fails only at the second that finds it idle.
    pub fn bear(&mut self, is_at_work: bool, address: &str) -> Result<()> {
        if !is_at_work && self.was_idle {
            return Err(Self::broken(address));
        }
        self.was_idle = !is_at_work;
        if is_at_work && self.logged_at.is_none_or(|logged_at| logged_at.elapsed() > LOG_INTERVAL) {
            self.logged_at = Some(Instant::now());
            let seconds = self.since.elapsed().as_secs();
            log::warn!(
                "waiting: the target {address} has been at one statement for {seconds} s; the table is large, or a session has it locked"
            );
        }
        Ok(())
    }

    pub fn broken(address: &str) -> Error {
        Error::unavailable(format!("the target {address} was silent for too long")).with_remedy(CHECK_DESTINATION)
    }
}
