//! DDL waits for a table's readers in short tries, so that new readers do not queue behind it.

use std::time::{Duration, Instant};

use super::contract::{Attempt, Failure};
use crate::base::error::Error;
use crate::base::stop::Stop;

const PAUSE: Duration = Duration::from_millis(700);

#[derive(Clone)]
pub struct LockPolicy {
    pub limit: Duration,
    pub stop: Stop,
}

pub struct LockWait {
    policy: LockPolicy,
    since: Instant,
    is_told: bool,
}

impl LockPolicy {
    pub fn begin(&self) -> LockWait {
        LockWait { policy: self.clone(), since: Instant::now(), is_told: false }
    }
}

impl LockWait {
    /// Call this after each try that has timed out. `sessions` may be empty.
    pub fn bear(&mut self, table: &str, sessions: &[String]) -> Attempt<()> {
        let holder =
            if sessions.is_empty() { "another session".into() } else { format!("the session {}", sessions.join(", ")) };
        let LockPolicy { limit, stop } = &self.policy;
        if self.since.elapsed() >= *limit {
            return Err(Failure::Blocked(format!("{holder} has had {table} locked for longer than COPY_LOCK_TIMEOUT")));
        }
        if !std::mem::replace(&mut self.is_told, true) {
            log::warn!("waiting: {holder} has {table} locked on the target; it is tried again for up to {limit:?}");
        }
        stop.sleep(PAUSE);
        if stop.is_requested() { Err(Error::stopped().into()) } else { Ok(()) }
    }
}
