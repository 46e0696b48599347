//! Whether the server may know something that the log has not shown.

use super::live_server::Answer;
use crate::base::error::Result;
use crate::binlog::table_map::TableMap;
use crate::change::filter::Filter;
use crate::input::reader::ScannedTransaction;
use crate::input::reader::transaction_events::each_ddl;
use crate::input::source::SegmentRange;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Action, ColumnSource};
use crate::schema::{Schema, fit};

pub fn may_lack_something(name: &TableName, schema: &Schema, filter: &Filter) -> bool {
    // Labels can be added outside the log, and no table map shows that.
    let may_lack = schema.table(name).is_none_or(|table| {
        // A session's default engine is in no log, and may be one that keeps no foreign keys.
        let doubts_keys = table.may_lack_keys || table.engine.is_none() && !table.cascades.is_empty();
        table.is_uncertain() || table.has_labels() || doubts_keys
    });
    may_lack && filter.for_table(name, schema.folds_case()).is_some()
}

/// Whether the transaction may concern a table or a database that is older than the log, or lead to another
/// question to the server.
pub fn needs_older_definitions(
    answer: &Answer,
    scanned: &ScannedTransaction,
    ranges: &[SegmentRange],
    schema: &Schema,
    filter: &Filter,
) -> Result<bool> {
    let flavour = ranges.first().map(|events| events.segment.format.flavour).unwrap_or_default();
    let mut maps = scanned.new_maps.iter().filter_map(|description| TableMap::parse(description, flavour).ok());
    let is_in_doubt = |map: TableMap| {
        let name = TableName::new(&map.database, &map.table);
        may_lack_something(&name, schema, filter)
            || answer.has_parent(&name)
            || schema.table(&name).is_some_and(|table| !fit::fits(table, &map))
    };
    let mut is_needed = scanned.has_statements || scanned.transaction.creates_from_query || maps.any(is_in_doubt);
    if scanned.has_ddl {
        each_ddl(ranges, &scanned.transaction, |ddl, _| is_needed |= !is_self_contained(&ddl.action, schema))?;
    }
    Ok(is_needed)
}

/// Whether all that the statement builds on has been followed from its creation.
fn is_self_contained(action: &Action, schema: &Schema) -> bool {
    let is_followed = |name: &TableName| schema.database(&name.database).is_some_and(|known| known.has_all_tables);
    let builds_on_followed = match action {
        Action::CreateDatabase { if_not_exists, .. } => return !if_not_exists,
        Action::DropDatabase(_) => return true,
        Action::CreateTable(create) => match &create.origin {
            ColumnSource::Like(from) | ColumnSource::Select { from, .. } => is_followed(from),
            ColumnSource::Nowhere | ColumnSource::Query => true,
        },
        Action::Other(name) => is_followed(name),
        _ => true,
    };
    builds_on_followed && action.touches().iter().all(is_followed)
}
