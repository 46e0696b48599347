//! One budget in bytes for all that the workers hold or have queued.
//!
//! A worker waits while what it needs does not fit. Only the one whose chunk the collector is waiting for may overdraw,
//! and only until it has sent a batch. So the pass always moves on, and large messages go through one at a time.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::base::error::{Error, Result};

pub struct Budget {
    limit: u64,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    used: u64,
    accounts: u64,
    /// The account whose next batch the collector is waiting for.
    awaited: Option<u64>,
    waiting_workers: usize,
    is_closed: bool,
}

/// One chunk's access to the budget.
#[derive(Clone)]
pub struct Account {
    budget: Arc<Budget>,
    number: u64,
}

/// The bytes go back to the budget when this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default(), changed: Condvar::new() })
    }

    pub fn open_account(self: &Arc<Self>) -> Account {
        let mut state = self.lock();
        state.accounts += 1;
        Account { budget: self.clone(), number: state.accounts }
    }

    /// Ends every wait, present and to come.
    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        if state.waiting_workers > 0 {
            self.changed.notify_all();
        }
    }
}

impl Account {
    /// For work that leads to a batch.
    pub fn reserve(&self, bytes: u64) -> Result<Reservation> {
        self.reserve_and(bytes, |_| {})
    }

    /// For a batch that is about to be sent.
    pub fn reserve_for_batch(&self, bytes: u64) -> Result<Reservation> {
        self.reserve_and(bytes, |state| _ = state.awaited.take_if(|awaited| *awaited == self.number))
    }

    fn reserve_and(&self, bytes: u64, then: impl FnOnce(&mut State)) -> Result<Reservation> {
        let Budget { limit, changed, .. } = &*self.budget;
        let must_wait =
            |state: &mut State| !state.is_closed && state.used + bytes > *limit && state.awaited != Some(self.number);
        let mut state = self.budget.lock();
        state.waiting_workers += 1;
        state = changed.wait_while(state, must_wait).unwrap_or_else(PoisonError::into_inner);
        state.waiting_workers -= 1;
        if state.is_closed {
            return Err(Error::stopped());
        }
        state.used += bytes;
        then(&mut state);
        Ok(Reservation { budget: self.budget.clone(), bytes })
    }

    /// The collector has found this chunk's queue empty.
    pub fn allow_overdraft(&self) {
        self.budget.change(|state| state.awaited = Some(self.number));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.change(|state| state.used -= self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_the_awaited_chunk_overdraws_and_only_by_one_batch() {
        let budget = Budget::new(10);
        let accounts = [budget.open_account(), budget.open_account()];
        let (sender, sent) = mpsc::channel();
        for account in accounts.clone() {
            let sender = sender.clone();
            std::thread::spawn(move || {
                while let Ok(reservation) = account.reserve_for_batch(11) {
                    sender.send((account.number, reservation)).unwrap();
                }
            });
        }
        drop(sender);
        for account in accounts.iter().cycle().take(4) {
            assert!(sent.recv_timeout(Duration::from_millis(20)).is_err());
            account.allow_overdraft();
            assert_eq!(sent.recv().unwrap().0, account.number);
        }
        budget.close();
        assert!(sent.recv().is_err());
    }
}
