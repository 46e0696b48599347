//! What takes the changes that the decoder finds.

use std::sync::Arc;

use super::origin::Origin;
use super::{EmitResult, LoadMarker, RowChange, StatementChange, TablePlan};
use crate::base::error::Error;
use crate::binlog::event::Event;
use crate::binlog::query::Query;
use crate::schema::sql::ddl::DdlKind;
use crate::schema::sql::{Dialect, TableName};
use crate::schema::{Effect, Schema};

pub struct DdlChange<'a> {
    pub kind: DdlKind,
    pub effect: &'a Effect,
    /// Whether a column of the table, before or after, is masked. Its labels are values too.
    pub is_masked: &'a dyn Fn(&str) -> bool,
    /// Makes the plan that the table's rows have afterwards. `None` without a definition.
    pub table_plan: &'a dyn Fn() -> Option<TablePlan>,
}

/// A Query event as the log has it. No filter or mask has seen it.
pub struct LoggedQuery<'a> {
    pub origin: Origin<'a>,
    pub query: Query<'a>,
    pub dialect: Dialect,
    /// The schema after it, and what it has done to that.
    pub schema: &'a Schema,
    pub effects: &'a [Effect],
    /// Its transaction has rolled it back.
    pub is_undone: bool,
}

/// Takes the changes that passed the policy, in order.
pub trait Emitter {
    /// What the emitter works out once per table map.
    type Prepared;

    /// It runs the log again. So it gets the rows of sequences too, and `query` and `variable` in the place of
    /// `statement` and `ddl`.
    const REPLAYS: bool = false;

    fn prepare(&self, table: &Arc<TablePlan>) -> Self::Prepared;
    /// A large event or row comes next. An emitter that shares memory with others waits here until there is enough.
    fn make_room(&mut self, _input_bytes: u64) -> Result<(), Error> {
        Ok(())
    }
    fn row(&mut self, origin: &Origin, change: &RowChange, prepared: &Self::Prepared) -> EmitResult;
    fn statement(&mut self, _origin: &Origin, _change: &StatementChange) -> EmitResult {
        Ok(())
    }
    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
    fn query(&mut self, _logged: &LoggedQuery) -> EmitResult {
        Ok(())
    }

    /// An event that gives the next query a value. It may come twice.
    fn variable(&mut self, _event: &Event) -> EmitResult {
        Ok(())
    }

    /// The filters have kept back one or more changes of this table.
    fn left_out(&mut self, _table: &Arc<TableName>) {}
    /// Only the poller loads tables, so the emitters of commands never get one.
    fn load_marker(&mut self, _origin: &Origin, _table: &TablePlan, _marker: LoadMarker) -> EmitResult {
        Ok(())
    }
    /// The end of a transaction, or of the part of one that this emitter is given.
    fn end_slice(&mut self) {}
}
