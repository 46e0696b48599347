//! The time, as the driver, delivery, loads and a copy read it and wait for it. A simulation brings its own.
//!
//! No instant outlives its process, and no decision compares two machines' clocks. So a crash loses nothing of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::stop::Stop;

pub trait Timekeeper: Send + Sync {
    /// It never goes back.
    fn now(&self) -> Instant;

    /// Returns once `now` has moved on by the duration, or a stop is requested.
    fn sleep(&self, duration: Duration, stop: &Stop);
}

/// By default it is the system's.
#[derive(Clone)]
pub struct Clock(pub Arc<dyn Timekeeper>);

struct System;

impl Timekeeper for System {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn sleep(&self, duration: Duration, stop: &Stop) {
        stop.sleep(duration);
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self(Arc::new(System))
    }
}

impl Clock {
    pub fn now(&self) -> Instant {
        self.0.now()
    }

    pub fn since(&self, earlier: Instant) -> Duration {
        self.now().saturating_duration_since(earlier)
    }

    pub fn sleep(&self, duration: Duration, stop: &Stop) {
        self.0.sleep(duration, stop);
    }
}
