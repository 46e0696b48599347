//! The queue of what is still to be sent, and the cutting of it into slices that a sink takes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::refusal;
use crate::messages::sink::Limits;
use crate::pipeline::message::BatchSlice;
use crate::state::ResumePoint;

/// A resume point travels behind the messages before it, so it is confirmed when they are.
pub enum Entry {
    Messages(BatchSlice),
    ResumePoint(Box<ResumePoint>),
}

#[derive(Default)]
pub struct Unsent {
    entries: VecDeque<Entry>,
}

impl Unsent {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.push_back(entry);
    }

    /// Puts entries that were sent in vain back at the front, in their order.
    pub fn put_back(&mut self, entries: impl DoubleEndedIterator<Item = Entry>) {
        for entry in entries.rev() {
            self.entries.push_front(entry);
        }
    }

    /// `None` unless a resume point is next.
    pub fn pop_resume_point(&mut self) -> Option<Entry> {
        self.entries.pop_front_if(|entry| matches!(entry, Entry::ResumePoint(_)))
    }

    /// As many of the next messages as the limits allow, and at least one. They stay queued until [`Self::remove`].
    pub fn next_slice(&self, limits: &Limits) -> Option<BatchSlice> {
        let queued = self.next_messages()?;
        let start = queued.range.start;
        let most_bytes = limits.slice_bytes.min(limits.message_bytes);
        let may_join = |next: usize| {
            next - start < limits.slice_messages
                && queued.batch.lines(start..next + 1).len() <= most_bytes
                && (!limits.one_address_per_slice || queued.batch.address(start) == queued.batch.address(next))
        };
        let end = (start + 1..queued.range.end).find(|&next| !may_join(next)).unwrap_or(queued.range.end);
        Some(BatchSlice { range: start..end, ..queued.clone() })
    }

    /// Removes the first `count` messages, which are all of one batch.
    pub fn remove(&mut self, count: usize) {
        let Some(Entry::Messages(queued)) = self.entries.front_mut() else { return };
        queued.range.start += count;
        queued.routes_changed = false;
        if queued.range.is_empty() {
            self.entries.pop_front();
        }
    }

    pub fn is_next_above(&self, limit: usize) -> bool {
        self.next_messages().is_some_and(|queued| queued.first_size() > limit)
    }

    /// Cuts the statement's text in the next message, if that makes it fit.
    pub fn shorten_next(&mut self, limit: usize) {
        let Some(queued) = self.next_messages() else { return };
        let Some(shortened) = refusal::shortened(queued, limit) else { return };
        log::warn!("the SQL text in a message of {} is cut, so that it fits {limit} bytes", queued.first_table());
        let first = BatchSlice { batch: Arc::new(shortened), range: 0..1, ..queued.clone() };
        self.remove(1);
        self.entries.push_front(Entry::Messages(first));
    }

    fn next_messages(&self) -> Option<&BatchSlice> {
        match self.entries.front()? {
            Entry::Messages(queued) => Some(queued),
            Entry::ResumePoint(_) => None,
        }
    }
}
