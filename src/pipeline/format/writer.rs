//! What a format writes one message with.

use std::time::Duration;

use super::statement_text::{Limit, StatementText};
use crate::binlog::value::Scratch;
use crate::change::Origin;
use crate::pipeline::message::{Span, Spans};

pub struct MessageWriter<'a> {
    /// The message is appended here. Earlier messages lie before it.
    pub out: &'a mut Vec<u8>,
    /// Room for reading a value.
    pub scratch: &'a mut Scratch,
    /// The time of processing, since 1970. Whatever shows it must be marked with [`Self::clock`].
    pub now: Duration,
    text: &'a mut StatementText,
    position_index: Option<u64>,
    start: usize,
    spans: Spans,
}

impl<'a> MessageWriter<'a> {
    /// `position_index` is `None` where it cannot be known yet.
    #[inline]
    pub fn new(
        out: &'a mut Vec<u8>,
        scratch: &'a mut Scratch,
        text: &'a mut StatementText,
        now: Duration,
        position_index: Option<u64>,
    ) -> Self {
        Self { start: out.len(), out, scratch, now, text, position_index, spans: Spans::default() }
    }

    /// `None` if nothing was written.
    #[inline]
    pub fn finish(self) -> Option<Spans> {
        (self.length() > 0).then_some(self.spans)
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    /// Writes the time of processing, which must differ from one time to the next in its digits alone.
    #[inline]
    pub fn clock(&mut self, digits: &[u8]) {
        let start = self.length();
        self.push(digits);
        self.spans.clock = Span { start, end: self.length() };
    }

    /// Writes the statement's text as a JSON string, and marks it so that it can be cut to fit a limit.
    #[inline]
    pub fn json_statement_text(&mut self, origin: &Origin, limit: Limit) {
        self.out.push(b'"');
        let start = self.length();
        self.text.write(origin, limit, self.out);
        self.spans.statement_text = Span { start, end: self.length() };
        self.out.push(b'"');
    }

    /// Puts the message's position in its transaction here.
    ///
    /// `write` gets the index if that is known already, and must write what `Format::write_position` does for a
    /// message that is not the last. That method replaces it later where need be.
    #[inline]
    pub fn position(&mut self, write: impl FnOnce(u64, &mut Vec<u8>)) {
        let start = self.length();
        if let Some(index) = self.position_index {
            write(index, self.out);
        }
        self.spans.position = Some(Span { start, end: self.length() });
    }

    #[inline]
    fn length(&self) -> usize {
        self.out.len() - self.start
    }
}
