//! Where a change comes from: its transaction, its event and its statement's text.

use std::borrow::Cow;
use std::num::NonZeroU64;

use super::ChangeId;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::gtid::Gtid;
use crate::binlog::position::{ClusterPlace, Coordinates};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;

/// What all changes of a transaction share.
#[derive(Debug, Clone, Default)]
pub struct Transaction {
    /// Where its last event ends.
    pub end: Coordinates,
    /// Made from the file's identity and the last event.
    pub stamp: u32,
    pub timestamp: u32,
    /// When it was committed on the server where it first ran, in microseconds since 1970. Only MySQL logs that.
    pub commit_micros: Option<NonZeroU64>,
    pub gtid: Option<Gtid>,
    pub xid: Option<u64>,
    /// Set if the source is known to be a node of a Galera cluster.
    pub cluster_place: Option<ClusterPlace>,
    /// It starts with a CREATE TABLE, which a server logs inside a transaction only for CREATE ... SELECT.
    pub creates_from_query: bool,
    pub thread_id: Option<u32>,
}

/// A statement's text as the log has it.
#[derive(Debug, Clone, Copy, Default)]
pub struct SqlText<'a> {
    /// Empty if the log lacks it, or if it might show a masked value.
    pub bytes: &'a [u8],
    /// An annotation gives neither the charset nor the session's database.
    pub charset: Option<Charset>,
    pub database: &'a str,
}

impl<'a> SqlText<'a> {
    /// Then its bytes are its text.
    #[inline]
    pub fn is_ascii(self) -> bool {
        self.charset.is_none_or(Charset::extends_ascii) && self.bytes.is_ascii()
    }

    /// Bytes that are no text in the statement's charset, or in UTF-8 where that is unknown, are read as latin1:
    /// it is the commonest other charset, and it has a character for every byte of a binary literal.
    pub fn to_utf8(self) -> Cow<'a, str> {
        let mut buffer = String::new();
        if let Some(charset) = self.charset
            && !charset.is_utf8()
            && !(charset.extends_ascii() && self.bytes.is_ascii())
            && charset.decode(self.bytes, &mut buffer).is_some()
        {
            return buffer.into();
        }
        if let Ok(text) = simdutf8::basic::from_utf8(self.bytes) {
            return text.into();
        }
        let mut text = String::with_capacity(self.bytes.len() * 2);
        for chunk in self.bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.push_str(Charset::Latin1.decode(chunk.invalid(), &mut buffer).unwrap_or_default());
        }
        text.into()
    }
}

/// What all messages of a load share.
#[derive(Debug, Clone, Default)]
pub struct LoadOrigin {
    /// The comment of Maxwell's request.
    pub comment: Option<String>,
    /// The load has a condition.
    pub is_partial: bool,
    /// These two are those of a repair's request.
    pub replaces: Option<String>,
    pub remakes_table: bool,
}

/// Where a change is in the log. For a loaded row, that is where the stream stood when it was sent.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub transaction: &'a Transaction,
    pub flavour: Flavour,
    pub file: &'a str,
    /// Where its event starts.
    pub offset: u64,
    /// The size of its event with those that lead up to it, such as the statement's text and the table maps.
    pub bytes: u64,
    /// The event's index in the transaction, and the change's index in the event.
    pub event: u32,
    pub row: u32,
    /// Tells apart the messages that one row gives.
    pub part: u16,
    /// The index of its statement's first event.
    pub statement: u32,
    pub timestamp: u32,
    pub server_id: u32,
    pub thread_id: Option<u32>,
    /// A row that was changed with `foreign_key_checks` off.
    pub skips_foreign_keys: bool,
    /// The rows that foreign keys change because of this one are in the log too.
    pub logs_cascades: bool,
    pub sql: SqlText<'a>,
    /// Set if the row was loaded, and is no change in the log.
    pub load: Option<&'a LoadOrigin>,
    /// Set if the row stands for those that a foreign key has changed. It has the further keys that may have acted.
    pub cascade: Option<&'a [FurtherKey]>,
}

impl Origin<'_> {
    pub fn id(&self) -> ChangeId {
        ChangeId::new(self.transaction.end, self.event, self.row, self.transaction.stamp).with_part(self.part)
    }
}

/// A foreign key whose rows cannot be named, as they are found by values that only the consumer has.
pub struct FurtherKey {
    pub child: TableName,
    pub key: Cascade,
}
