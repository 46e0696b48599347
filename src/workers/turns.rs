//! Lets the workers of several pipelines take turns, so that only so many of them work at once.
//!
//! A worker gives its turn up for each batch, and whenever it waits for memory. So one whose receiver is away holds none.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

pub struct Turns {
    tickets: Mutex<Tickets>,
    changed: Condvar,
}

/// Turns come in the order in which they were asked for.
struct Tickets {
    issued: u64,
    /// The tickets below this have had their turn, or may have it now.
    admitted: u64,
}

/// It ends when this is dropped.
pub struct Turn(Arc<Turns>);

impl Turns {
    pub fn new(at_once: usize) -> Arc<Self> {
        let tickets = Tickets { issued: 0, admitted: at_once as u64 };
        Arc::new(Self { tickets: Mutex::new(tickets), changed: Condvar::new() })
    }

    pub fn take(self: Arc<Self>) -> Turn {
        self.wait();
        Turn(self)
    }

    fn wait(&self) {
        let mut tickets = self.tickets.lock().unwrap_or_else(PoisonError::into_inner);
        let own = tickets.issued;
        tickets.issued += 1;
        drop(self.changed.wait_while(tickets, |tickets| own >= tickets.admitted));
    }

    fn pass_on(&self) {
        let mut tickets = self.tickets.lock().unwrap_or_else(PoisonError::into_inner);
        if tickets.issued > tickets.admitted {
            self.changed.notify_all();
        }
        tickets.admitted += 1;
    }
}

impl Turn {
    /// Lets others work during `wait`, and then waits for another turn.
    pub fn pause<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        self.0.pass_on();
        let outcome = wait();
        self.0.wait();
        outcome
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.pass_on();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
