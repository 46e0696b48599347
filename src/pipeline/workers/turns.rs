//! Lets the workers of several pipelines take turns, so that only so many of them work at once.
//!
//! A worker gives its turn up for each batch, and whenever it waits for memory. So one whose receiver is away holds none.

use std::collections::VecDeque;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// A worker can hang in a read of a network mount. If no turn is passed on for this long, another is lent out.
const LONGEST_TURN: Duration = Duration::from_secs(1);

pub struct Turns {
    line: Mutex<Line>,
}

/// Turns come in the order in which they were asked for.
struct Line {
    free: usize,
    /// Each is woken by itself. Waking all of them for each batch would cost more than the work.
    waiting: VecDeque<SyncSender<()>>,
    moved_at: Instant,
    lent: usize,
}

impl Line {
    fn admit_one(&mut self) {
        self.moved_at = Instant::now();
        match self.waiting.pop_front() {
            Some(first) => first.send(()).expect("it waits until it is admitted"),
            None => self.free += 1,
        }
    }
}

/// It ends when this is dropped.
pub struct Turn {
    turns: Arc<Turns>,
    since: Instant,
}

impl Turns {
    pub fn new(at_once: usize) -> Arc<Self> {
        let line = Line { free: at_once, waiting: VecDeque::new(), moved_at: Instant::now(), lent: 0 };
        Arc::new(Self { line: Mutex::new(line) })
    }

    pub fn take(self: Arc<Self>) -> Turn {
        self.wait();
        Turn { turns: self, since: Instant::now() }
    }

    fn wait(&self) {
        let mut line = self.lock();
        if line.free > 0 {
            line.free -= 1;
            return;
        }
        let (admit, admitted) = mpsc::sync_channel(1);
        line.waiting.push_back(admit);
        drop(line);
        while admitted.recv_timeout(LONGEST_TURN).is_err() {
            let mut line = self.lock();
            if line.moved_at.elapsed() >= LONGEST_TURN {
                line.lent += 1;
                line.admit_one();
            }
        }
    }

    fn pass_on(&self, held_since: Instant) {
        let mut line = self.lock();
        if line.lent > 0 && held_since.elapsed() >= LONGEST_TURN {
            line.lent -= 1;
        } else {
            line.admit_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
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
        let line = turns.lock();
        assert_eq!([line.free, line.lent], [1, 0]);
    }

    #[test]
    fn turns_go_round_in_order() {
        let turns = Turns::new(1);
        let order = Mutex::new(String::new());
        let first = turns.clone().take();
        std::thread::scope(|scope| {
            for (name, waiting) in ['a', 'b', 'c'].into_iter().zip(1..) {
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
                while turns.lock().waiting.len() < waiting {
                    std::thread::yield_now();
                }
            }
            assert_eq!(*order.lock().unwrap(), "");
            drop(first);
        });
        assert_eq!(*order.lock().unwrap(), "abc...");
    }
}
