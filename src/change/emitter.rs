//! What takes the changes that the decoder finds.

use std::sync::Arc;

use super::origin::Origin;
use super::{EmitResult, LoadMarker, RowChange, StatementChange, TablePlan};
use crate::base::error::Error;
use crate::schema::Effect;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DdlKind;

pub struct DdlChange<'a> {
    pub kind: DdlKind,
    pub effect: &'a Effect,
    /// Whether a column of the table, before or after, is masked. Its labels are values too.
    pub is_masked: &'a dyn Fn(&str) -> bool,
    /// Makes the plan that the table's rows have afterwards. `None` without a definition.
    pub table_plan: &'a dyn Fn() -> Option<TablePlan>,
}

/// Takes the changes that passed the policy, in order.
pub trait Emitter {
    /// What the emitter works out once per table map.
    type Prepared;

    fn prepare(&self, table: &Arc<TablePlan>) -> Self::Prepared;
    /// A large event or row comes next. An emitter that shares memory with others waits here until there is enough.
    fn make_room(&mut self, _input_bytes: u64) -> Result<(), Error> {
        Ok(())
    }
    fn row(&mut self, origin: &Origin, change: &RowChange, prepared: &Self::Prepared) -> EmitResult;
    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult;
    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult;
    /// The filters have kept back one or more changes of this table.
    fn left_out(&mut self, _table: &Arc<TableName>) {}
    /// Only the poller loads tables, so the emitters of commands never get one.
    fn load_marker(&mut self, _origin: &Origin, _table: &TablePlan, _marker: LoadMarker) -> EmitResult {
        Ok(())
    }
    /// The end of a transaction, or of the part of one that this emitter is given.
    fn end_slice(&mut self) {}
}
