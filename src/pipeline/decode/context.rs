//! What the decoder knows of the event and the statement that it is at.

use std::borrow::Cow;
use std::ops::Range;

use crate::binlog::event::Event;
use crate::change::{EmitError, Origin, SqlText, Transaction};
use crate::input::source::Segment;
use crate::pipeline::scan::chunk::TransactionPart;

/// What is known of the statement under way.
#[derive(Default)]
pub(super) struct OpenStatement<'a> {
    pub first_event: Option<u32>,
    pub text: Cow<'a, [u8]>,
    /// Whether the text has been held against the masking rules.
    pub is_screened: bool,
    /// As its transaction's slice says.
    pub has_plain_text: bool,
    /// It began in an earlier part of the transaction.
    pub is_continued: bool,
    /// The fragments of a rows event so far.
    pub fragments: Vec<u8>,
    pub fragment_count: u32,
}

impl OpenStatement<'_> {
    /// Only a statement's first message has its whole text.
    #[inline]
    pub fn unsent_text_bytes(&self) -> u64 {
        if self.is_screened || self.is_continued { 0 } else { self.text.len() as u64 }
    }
}

/// Where the event being decoded is.
pub(super) struct EventContext<'a> {
    pub segment: &'a Segment,
    pub offset: u64,
    /// As in [`Origin`].
    pub bytes: u64,
    /// Its index in the transaction.
    pub event: u32,
    pub transaction: &'a Transaction,
    pub undone: &'a [Range<u32>],
    pub part: Option<&'a TransactionPart>,
}

impl<'a> EventContext<'a> {
    #[inline]
    pub fn is_undone(&self) -> bool {
        let next = self.undone.partition_point(|range| range.end <= self.event);
        self.undone.get(next).is_some_and(|range| range.start <= self.event)
    }

    #[inline]
    pub fn origin(&self, event: &Event, statement: u32, sql: SqlText<'a>) -> Origin<'a> {
        Origin {
            transaction: self.transaction,
            flavour: self.segment.format.flavour,
            file: &self.segment.log.name,
            offset: self.segment.file_offset(self.offset),
            bytes: self.bytes,
            event: self.event,
            row: 0,
            statement,
            timestamp: event.header.timestamp,
            server_id: event.header.server_id,
            thread_id: self.transaction.thread_id,
            skips_foreign_keys: false,
            logs_cascades: false,
            sql,
            load: None,
            part: 0,
            cascade: None,
        }
    }

    #[cold]
    pub fn locate(&self, fault: EmitError) -> crate::base::error::Error {
        match fault {
            EmitError::Damaged(reason) => self.segment.undecodable(self.offset, &reason),
            EmitError::Other(error) => error,
        }
    }
}
