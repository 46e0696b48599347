//! A request to stop, which cuts waiting short.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::Duration;

/// Clones share one request.
#[derive(Clone, Default)]
pub struct Stop(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// Outside the lock, since the scan reads it for every transaction.
    is_requested: AtomicBool,
    children: Mutex<Vec<Weak<Shared>>>,
    changed: Condvar,
}

impl Stop {
    pub fn request(&self) {
        let children = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        self.0.is_requested.store(true, Ordering::Relaxed);
        self.0.changed.notify_all();
        children.iter().filter_map(Weak::upgrade).for_each(|child| Self(child).request());
    }

    /// One that is requested with this one, and can be requested alone.
    pub fn child(&self) -> Self {
        let mut children = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        let child = Arc::new(Shared { is_requested: self.is_requested().into(), ..Shared::default() });
        children.retain(|earlier| earlier.strong_count() > 0);
        children.push(Arc::downgrade(&child));
        Self(child)
    }

    pub fn is_requested(&self) -> bool {
        self.0.is_requested.load(Ordering::Relaxed)
    }

    /// Returns early if a stop is requested.
    pub fn sleep(&self, duration: Duration) {
        let held = self.0.children.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.0.changed.wait_timeout_while(held, duration, |_| !self.is_requested()));
    }
}
