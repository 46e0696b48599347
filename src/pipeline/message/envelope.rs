//! What is known of a message without reading it.

use std::ops::Range;

use crate::change::{ChangeId, Operation};

#[derive(Debug, Clone, Copy)]
pub struct Envelope {
    pub id: ChangeId,
    pub operation: Operation,
    /// It came from SQL text or a cascade, or marks a load, so it may concern any number of rows.
    pub from_statement: bool,
    /// It belongs to a load, so the log cannot give it again.
    pub is_loaded: bool,
    /// It is the last message of its transaction.
    pub ends_transaction: bool,
    /// It gives values, so it still says what happened if its statement's text is cut.
    pub has_values: bool,
    pub route: Route,
    /// The index in the transaction of its statement's first event.
    pub statement: u32,
    /// When its statement began, in Unix seconds.
    pub timestamp: u32,
    pub spans: Spans,
}

/// Chooses a partition or a lane.
#[derive(Debug, Clone, Copy, Default)]
pub struct Route {
    pub hash: u32,
    /// The hash of the row's key before an update. It equals `hash` unless the key changed.
    pub former_hash: u32,
}

impl Route {
    pub fn to(hash: u32) -> Self {
        Self { hash, former_hash: hash }
    }

    /// Java's `abs(hash % count)`.
    #[cfg(any(test, feature = "kafka"))]
    pub fn partition(self, count: u32) -> u32 {
        self.hash.cast_signed().unsigned_abs() % count.max(1)
    }
}

/// Bytes of one message, counted from its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// The parts of a message that later steps change or compare. A format marks those that it writes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spans {
    /// Its position in its transaction. The span is empty until that is known.
    pub position: Option<Span>,
    /// Its statement's text, as the inside of a JSON string.
    pub statement_text: Span,
    /// The time of processing, whose digits are all that a repeat of the message differs in.
    pub clock: Span,
}

impl Spans {
    /// Moves the parts that lie after `replaced` to where they are once that holds `length` bytes.
    pub(super) fn follow_replacement(&mut self, replaced: Span, length: usize) {
        for span in self.position.iter_mut().chain([&mut self.statement_text, &mut self.clock]) {
            if span.start >= replaced.end {
                span.start = span.start + length - replaced.range().len();
                span.end = span.end + length - replaced.range().len();
            }
        }
    }
}
