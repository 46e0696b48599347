//! What a load needs of the server that has the tables.

use super::connection::Attempt;
use super::ranges::{Range, Ranges};
use super::table::Table;
use super::view::View;
use crate::base::error::Result;
use crate::input::source::server::LogEnd;
use crate::schema::sql::TableName;
use crate::state::ResumePoint;
use crate::state::loads::Request;

/// It connects when it is first asked.
pub trait TableSource: Send {
    /// Those that the account may see.
    fn names(&mut self) -> Result<Vec<TableName>>;

    fn account(&mut self) -> Result<String>;

    /// The table, or `None` if there is none, and a place in the log that is not before that description. `writer` is
    /// the id of the server that wrote the stream's log.
    fn describe(
        &mut self,
        name: &TableName,
        request: &Request,
        in_one_piece: bool,
        writer: Option<u32>,
    ) -> Attempt<(Option<Table>, LogEnd)>;

    /// Fixes the rows of the range that follows a key, or of the first if `after` is empty. `stream` is where the stream
    /// stands.
    fn begin_read(
        &mut self,
        table: &Table,
        ranges: &mut Ranges,
        after: &[String],
        stream: &ResumePoint,
    ) -> Attempt<BegunRead>;

    /// Ends all transactions and locks. No read may be running.
    fn close(&mut self);
}

pub struct BegunRead {
    pub range: Range,
    pub view: View,
    pub read: ReadRows,
}

/// Runs on a thread of its own, and gives each row to the function as a packet of the text protocol.
pub type ReadRows = Box<dyn FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Attempt<()> + Send>;
