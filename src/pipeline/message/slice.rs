//! The messages that a sink confirms or refuses as one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::{Batch, Envelope, Header};
use crate::schema::sql::TableName;

/// One or more neighbours in a batch.
#[derive(Clone)]
pub struct BatchSlice {
    pub batch: Arc<Batch>,
    pub range: Range<usize>,
    /// How many messages this client has delivered before these. A repeat has the same number.
    pub sequence: u64,
    /// A row may have another route here than in the messages before, as after DDL.
    pub routes_changed: bool,
}

impl BatchSlice {
    /// All its messages, each followed by a newline.
    pub fn lines(&self) -> &[u8] {
        self.batch.lines(self.range.clone())
    }

    pub fn envelopes(&self) -> impl Iterator<Item = &Envelope> {
        self.range.clone().map(|index| self.batch.envelope(index))
    }

    pub fn first(&self) -> &Envelope {
        self.batch.envelope(self.range.start)
    }

    pub fn first_body(&self) -> &[u8] {
        self.batch.body(self.range.start)
    }

    /// What its first message counts towards a receiver's limit.
    pub fn first_size(&self) -> usize {
        self.first_body().len() + self.first_headers().map(|header| header.value.len()).sum::<usize>()
    }

    pub fn first_headers(&self) -> impl Iterator<Item = &Header> {
        self.batch.headers(self.range.start)
    }

    pub fn first_header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.batch.header(self.range.start, name).map(String::from_utf8_lossy)
    }

    /// `usual` is the sink's own, for a message that has none.
    pub fn first_address<'a>(&'a self, usual: &'a str) -> Cow<'a, str> {
        Some(self.batch.address(self.range.start))
            .filter(|own| !own.is_empty())
            .map_or(usual.into(), String::from_utf8_lossy)
    }

    pub fn first_key(&self) -> &[u8] {
        self.batch.key(self.range.start)
    }

    pub fn first_table(&self) -> &TableName {
        self.batch.table(self.range.start)
    }

    pub fn first_gtid(&self) -> Option<String> {
        self.batch.transaction(self.range.start).gtid.as_ref().map(ToString::to_string)
    }

    /// When the transaction of its last message was committed, in Unix seconds.
    pub fn last_timestamp(&self) -> u32 {
        self.batch.transaction(self.range.end - 1).timestamp
    }
}
