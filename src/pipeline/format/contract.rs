//! What a format does.

use super::framing::Framing;
use super::keyed::KeyedFormat;
use super::writer::MessageWriter;
use crate::base::settings::SettingGroup;
use crate::change::{DdlChange, EmitResult, FormatNeeds, LoadMarker, Origin, RowChange, StatementChange, TablePlan};
use crate::pipeline::message::Encoding;

/// Where a message stands among those of its transaction that have a position.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TransactionPosition {
    /// From 0.
    pub index: u64,
    pub is_last: bool,
}

/// Turns one change into the bytes of one message.
///
/// - The changes have passed the filters, and their values are masked as they are read.
/// - A method that writes nothing gives no message. The newline after a message is added for it.
/// - Each worker has its own clone, and sees only some of the changes. So a message must depend on its change alone;
///   a format's fields are for settings and caches.
pub trait Format: Clone + Send + 'static {
    /// The media types that sinks label its messages with: `Encoding::JSON`, or a value of its own.
    const ENCODING: Encoding;

    /// Its group of settings: a struct with no fields if it has none.
    type Settings: SettingGroup;

    /// What it works out once for each table, such as escaped names; `()` if nothing. The workers share it.
    type Table: Send + Sync + 'static;

    /// How the names of all its settings start, if they do. Any other name that starts so is refused.
    const SETTING_PREFIX: Option<&'static str> = None;

    /// Whether `row` always writes a message. If so, a large one need not wait in memory until the next is made.
    const WRITES_EVERY_ROW: bool = false;

    fn new(settings: Self::Settings) -> Self;

    fn needs(&self) -> FormatNeeds {
        FormatNeeds::default()
    }

    fn as_keyed(&self) -> Option<&dyn KeyedFormat> {
        None
    }

    /// `None` unless it marks the start and the end of each transaction.
    fn framing(&self) -> Option<Box<dyn Framing>> {
        None
    }

    /// Called before a table's first row, and again whenever its columns may have changed.
    fn prepare(&self, table: &TablePlan) -> Self::Table;

    /// An inserted, updated or deleted row. `table` is what `prepare` gave for its table. It fails on a value that
    /// the format cannot hold.
    fn row(
        &mut self,
        origin: &Origin,
        change: &RowChange,
        table: &Self::Table,
        message: &mut MessageWriter,
    ) -> EmitResult;

    /// A change that was logged as SQL text, or a TRUNCATE.
    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter);

    /// What a CREATE, ALTER, RENAME or DROP did to one table or database.
    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter);

    /// The start or the end of a table's load. Its rows come to `row`, with `origin.load` set.
    fn load_marker(&mut self, _origin: &Origin, _table: &TablePlan, _marker: LoadMarker, _message: &mut MessageWriter) {
    }

    /// Writes what goes where a message called [`MessageWriter::position`].
    fn write_position(&self, _position: TransactionPosition, _out: &mut Vec<u8>) {}
}
