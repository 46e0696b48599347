//! The further contract of a format whose messages have topics, keys and headers of their own.

use std::any::Any;

use crate::binlog::Decoded;
use crate::binlog::value::Scratch;
use crate::change::addressing::Topics;
use crate::change::{Image, Origin, RowChange};
use crate::schema::sql::TableName;

/// One of the messages that a row's change becomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowPart {
    Whole,
    /// The old row, as a delete.
    Removal,
    /// The old row's key with no message, which tells a compacted log to forget that key.
    Tombstone,
    /// The new row, as an insert.
    Addition,
}

impl RowPart {
    /// The change that this message is of.
    pub fn of<'a>(self, change: &RowChange<'a>) -> RowChange<'a> {
        match self {
            Self::Whole => *change,
            Self::Removal | Self::Tombstone => RowChange { after: None, ..*change },
            Self::Addition => RowChange { before: None, ..*change },
        }
    }

    /// The image that this message leaves to another.
    pub fn other_image<'a>(self, change: &RowChange<'a>) -> Option<Image<'a>> {
        match self {
            Self::Whole => None,
            Self::Removal | Self::Tombstone => change.after,
            Self::Addition => change.before,
        }
    }
}

/// `table` is always what the format's `prepare` gave. A method that writes nothing gives no key.
pub trait KeyedFormat {
    fn topics(&self) -> Topics;

    /// `Format::row` gets each but a tombstone, which goes only to a sink that takes them.
    fn parts(&self, origin: &Origin, change: &RowChange, table: &dyn Any) -> &'static [RowPart];

    fn write_row_key(
        &self,
        origin: &Origin,
        row: &Image,
        table: &dyn Any,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Decoded<()>;

    fn write_ddl_key(&self, origin: &Origin, name: &TableName, out: &mut Vec<u8>);

    /// The name of the header in which a part has the key of its other image.
    fn header_name(&self, part: RowPart) -> &'static str;
}
