//! What DDL means for loads: which tables need none, and whether the one under way must start over.

use crate::change::filter::Filter;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Action, ColumnSource};
use crate::schema::{Context, SchemaHistory};
use crate::state::loads::TableLoad;

/// Call this before the statement is applied to the schema.
pub fn track_completeness(action: &Action, context: &Context, filter: Option<&Filter>, history: &mut SchemaHistory) {
    let schema = history.schema().clone();
    let is_published =
        |name: &TableName| filter.is_some_and(|filter| filter.for_table(name, schema.folds_case()).is_some());
    match action {
        Action::CreateTable(create) if create.temporary || context.may_have_found(create) => {}
        Action::CreateTable(create) => {
            let is_filled_unseen = matches!(create.origin, ColumnSource::Select { .. } | ColumnSource::Query);
            history.set_complete(&create.name, is_published(&create.name) && !is_filled_unseen);
        }
        Action::DropTables { names, temporary: false } => {
            for name in names {
                history.set_complete(name, false);
            }
        }
        Action::DropDatabase(database) | Action::CreateDatabase { name: database, or_replace: true, .. } => {
            for name in schema.complete_tables_of(database) {
                history.set_complete(name, false);
            }
        }
        _ => {}
    }
    for (from, to) in renames(action).into_iter().filter(|(from, _)| !schema.is_temporary(context.connection, from)) {
        let is_complete = history.schema().is_complete(from) && is_published(to);
        history.set_complete(from, false);
        history.set_complete(to, is_complete);
    }
}

pub fn track_active_load(action: &Action, load: &mut TableLoad, history: &SchemaHistory) {
    let schema = history.schema();
    let is_loading = |name: &TableName| *schema.key(name) == load.table;
    let drops_database = match action {
        Action::DropDatabase(name) | Action::CreateDatabase { name, or_replace: true, .. } => {
            schema.database_key(name) == load.table.database
        }
        _ => false,
    };
    if !drops_database && !action.touches().iter().any(is_loading) {
        return;
    }
    let renames = renames(action);
    let keeps_rows = match action {
        Action::AlterTable(alter) => alter.keeps_columns() && renames.is_empty(),
        Action::CreateTable(create) => create.if_not_exists,
        _ => false,
    };
    if keeps_rows {
        load.revision += 1;
        return;
    }
    // After a swap, as an online schema change makes, the name is what the consumer knows the table by.
    if !renames.iter().any(|(_, to)| is_loading(to)) {
        for (from, to) in renames {
            if *schema.key(from) == load.table {
                load.table = schema.key(to).into_owned();
            }
        }
    }
    load.was_dropped |= drops_database || matches!(action, Action::DropTables { .. });
    load.start_over();
}

fn renames(action: &Action) -> Vec<(&TableName, &TableName)> {
    match action {
        Action::Rename { pairs, .. } => pairs.iter().map(|(from, to)| (from, to)).collect(),
        Action::AlterTable(alter) => alter.new_name.iter().map(|to| (&alter.name, to)).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::sql::ddl::Ddl;
    use crate::schema::sql::{Cursor, Dialect};
    use crate::state::loads::{Request, RequestId};

    fn actions(statements: &str) -> impl Iterator<Item = Action> {
        statements.split(';').map(|sql| Ddl::parse(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d")).unwrap().action)
    }

    #[test]
    fn a_table_is_complete_if_it_was_followed_from_its_creation() {
        for (statements, expected) in [
            ("CREATE TABLE t (a INT)", true),
            ("CREATE TABLE t SELECT * FROM old", false),
            ("CREATE TEMPORARY TABLE t (a INT)", false),
            ("CREATE TABLE t (a INT); DROP DATABASE d", false),
            ("CREATE TABLE n LIKE t; RENAME TABLE t TO o, n TO t", true),
            ("CREATE TABLE t (a INT); DROP TABLE t; ALTER TABLE old RENAME t", false),
            ("CREATE TABLE mysql.n (a INT); RENAME TABLE mysql.n TO t", false),
        ] {
            let mut history = SchemaHistory::default();
            for action in actions(statements) {
                track_completeness(
                    &action,
                    &Context::outside_log(Dialect::PLAIN),
                    Some(&Filter::default()),
                    &mut history,
                );
            }
            assert_eq!(history.schema().is_complete(&TableName::new("d", "t")), expected, "{statements}");
        }
    }

    #[test]
    fn a_load_starts_over_when_its_rows_change_their_shape_or_name() {
        for (statements, table, rows, revision) in [
            ("ALTER TABLE other ADD c INT", "t", 5, 0),
            ("CREATE INDEX i ON t (c)", "t", 5, 1),
            ("ALTER TABLE t ADD c INT", "t", 0, 1),
            ("RENAME TABLE t TO x, x TO u", "u", 0, 1),
            ("RENAME TABLE t TO old, new TO t", "t", 0, 1),
            ("DROP DATABASE d", "t", 0, 1),
        ] {
            let name = TableName::new("d", "t");
            let mut load =
                TableLoad { rows: 5, ..TableLoad::new(Request::new(RequestId::Initial, name.clone()), name) };
            for action in actions(statements) {
                track_active_load(&action, &mut load, &SchemaHistory::default());
            }
            assert_eq!((load.table.table.as_str(), load.rows, load.revision), (table, rows, revision), "{statements}");
        }
    }
}
