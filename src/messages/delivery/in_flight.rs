//! What has been sent and waits for its reply, and how much more may be.

use std::collections::VecDeque;
use std::time::Instant;

use super::unsent::Entry;
use crate::base::memory;
use crate::messages::sink::Limits;
use crate::pipeline::message::BatchSlice;

/// Batches that wait for replies may hold this much. The sink's client keeps a copy of what it has not yet written.
const MOST_BYTES: u64 = 16 << 20;

pub struct Sent {
    pub entry: Entry,
    pub sent_at: Instant,
}

#[derive(Default)]
pub struct InFlight {
    entries: VecDeque<Sent>,
    slices: usize,
    messages: u64,
    bytes: usize,
    /// After a failure the window reopens by one slice for each reply, so a failure that lasts repeats little.
    reopened_window: Option<usize>,
}

impl InFlight {
    pub fn front(&self) -> Option<&Entry> {
        self.entries.front().map(|sent| &sent.entry)
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    pub fn is_full(&self, limits: &Limits) -> bool {
        let window = limits.window.min(self.reopened_window.unwrap_or(usize::MAX));
        self.slices >= window
            || self.bytes as u64 >= memory::share(MOST_BYTES)
            || self.messages >= limits.window_messages
    }

    pub fn push(&mut self, entry: Entry, sent_at: Instant) {
        if let Entry::Messages(slice) = &entry {
            self.slices += 1;
            self.messages += slice.range.len() as u64;
            self.bytes += bytes_held_by(slice);
        }
        self.entries.push_back(Sent { entry, sent_at });
    }

    pub fn pop(&mut self) -> Option<Sent> {
        let sent = self.entries.pop_front()?;
        if let Entry::Messages(slice) = &sent.entry {
            self.slices -= 1;
            self.messages -= slice.range.len() as u64;
            self.bytes -= bytes_held_by(slice);
            self.reopened_window = self.reopened_window.map(|window| window + 1);
        }
        Some(sent)
    }

    /// The sink has failed, so no reply will come. Returns all that was waiting, oldest first.
    pub fn abandon(&mut self) -> impl DoubleEndedIterator<Item = Entry> + use<> {
        let abandoned = std::mem::replace(self, Self { reopened_window: Some(1), ..Self::default() });
        abandoned.entries.into_iter().map(|sent| sent.entry)
    }
}

/// A batch's memory counts against its last slice, which is the one that frees it.
fn bytes_held_by(slice: &BatchSlice) -> usize {
    if slice.range.end == slice.batch.len() { slice.batch.footprint() } else { 0 }
}
