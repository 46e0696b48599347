//! Lets the workers of several pipelines take turns, so that only so many of them work at once.
//!
//! A worker gives its turn up for each batch, and whenever it waits for memory. So one whose receiver is away holds none.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A worker can hang in a read of a network mount. If no turn is passed on for this long, another is lent out.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub struct Turns {
    tickets: Mutex<Tickets>,
    changed: Condvar,
}

/// Turns come in the order in which they were asked for.
struct Tickets {
    issued: u64,
    /// The tickets below this have had their turn, or may have it now.
    admitted: u64,
    lent: usize,
}

/// It ends when this is dropped.
pub struct Turn {
    turns: Arc<Turns>,
    since: Instant,
}

impl Turns {
    pub fn new(at_once: usize) -> Arc<Self> {
        let tickets = Tickets { issued: 0, admitted: at_once as u64, lent: 0 };
        Arc::new(Self { tickets: Mutex::new(tickets), changed: Condvar::new() })
    }

    pub fn take(self: Arc<Self>) -> Turn {
        self.wait();
        Turn { turns: self, since: Instant::now() }
    }

    fn wait(&self) {
        let mut tickets = self.lock();
        let own = tickets.issued;
        tickets.issued += 1;
        while own >= tickets.admitted {
            let before = tickets.admitted;
            let waited = self.changed.wait_timeout_while(tickets, LONGEST_TURN, |tickets| tickets.admitted == before);
            tickets = waited.unwrap_or_else(PoisonError::into_inner).0;
            if tickets.admitted == before {
                tickets.lent += 1;
                self.admit_one(&mut tickets);
            }
        }
    }

    fn pass_on(&self, held_since: Instant) {
        let mut tickets = self.lock();
        if tickets.lent > 0 && held_since.elapsed() >= LONGEST_TURN {
            tickets.lent -= 1;
        } else {
            self.admit_one(&mut tickets);
        }
    }

    fn admit_one(&self, tickets: &mut Tickets) {
        if tickets.issued > tickets.admitted {
            self.changed.notify_all();
        }
        tickets.admitted += 1;
    }

    fn lock(&self) -> MutexGuard<'_, Tickets> {
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn {
    /// Lets others work during `wait`, and then waits for another turn.
    pub fn pause<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        self.turns.pass_on(self.since);
        let outcome = wait();
        self.turns.wait();
        self.since = Instant::now();
        outcome
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.turns.pass_on(self.since);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_that_hangs_is_replaced_until_it_ends() {
        let turns = Turns::new(1);
        let hanging = turns.clone().take();
        drop(turns.clone().take());
        drop(hanging);
        let tickets = turns.lock();
        assert_eq!([tickets.admitted - tickets.issued, tickets.lent as u64], [1, 0]);
    }

    #[test]
    fn turns_go_round_in_order() {
        let turns = Turns::new(1);
        let order = Mutex::new(String::new());
        let first = turns.clone().take();
        std::thread::scope(|scope| {
            for (name, issued) in ['a', 'b', 'c'].into_iter().zip(2..) {
                let work = {
                    let order = &order;
                    let turns = turns.clone();
                    move || {
                        let mut turn = turns.clone().take();
                        order.lock().unwrap().push(name);
                        turn.pause(|| ());
                        order.lock().unwrap().push('.');
                    }
                };
                scope.spawn(work);
                while turns.tickets.lock().unwrap().issued < issued {
                    std::thread::yield_now();
                }
            }
            assert_eq!(*order.lock().unwrap(), "");
            drop(first);
        });
        assert_eq!(*order.lock().unwrap(), "abc...");
    }
}
