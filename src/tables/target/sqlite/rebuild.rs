//! SQLite alters little of a table. So another takes its place, and gets the indexes and triggers that users have added.

use super::definitions::{column_item, create_index, create_table, index_name, quoted};
use super::file::Sqlite;
use super::values::{stored, write_literal};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Cell, Column, Index, Migration, Shape, Tuple};
use crate::tables::target::contract::{Attempt, Failure};

const REBUILT: &str = "binferry_rebuilt";

impl Sqlite {
    /// The statements that made them. If the shape is not known, binferry's indexes are told by their names' form.
    pub(super) fn added_objects(&self, name: &TableName, own: Option<&Shape>) -> Attempt<Vec<String>> {
        let sql = "SELECT name, sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE AND type IN ('index', 'trigger') AND sql NOT NULL";
        let is_own = |name: &str| match own {
            Some(shape) => shape.indexes.iter().any(|index| index_name(index) == name),
            None => name.rsplit('_').next().is_some_and(|id| id.len() == 8 && u32::from_str_radix(id, 16).is_ok()),
        };
        Ok(self
            .rows(sql, [self.own_name(name)])?
            .into_iter()
            .filter(|[name, _]| !is_own(name))
            .map(|[_, sql]| sql)
            .collect())
    }

    /// `other` is a table, and `added` are the statements of what users have added.
    pub(super) fn put_in_place(&self, other: &str, name: &TableName, added: &[String]) -> Attempt<()> {
        let table = quoted(&self.own_name(name));
        let views = self.working_views()?;
        self.define(&format!("DROP TABLE {table}; ALTER TABLE {other} RENAME TO {table}; {}", added.join(";\n")))?;
        let still_working = self.working_views()?;
        match views.iter().find(|view| !still_working.contains(view)) {
            Some([view]) => {
                Err(Failure::Rejected(format!("the view {} depends on a column that is to go", quoted(view))))
            }
            None => Ok(()),
        }
    }

    fn working_views(&self) -> Attempt<Vec<[String; 1]>> {
        let mut views = self.rows("SELECT name FROM sqlite_schema WHERE type = 'view'", [])?;
        views.retain(|[view]| self.connection.prepare(&format!("SELECT * FROM {}", quoted(view))).is_ok());
        Ok(views)
    }

    pub(super) fn migrate(&self, name: &TableName, migration: &Migration) -> Attempt<()> {
        let table = quoted(&self.own_name(name));
        let (old, new) = (migration.old, &migration.new);
        let former_of = |position: usize| migration.former_position(position).map(|former| &old.columns[former]);
        let renamed: Vec<_> = (0..new.columns.len())
            .filter(|&at| former_of(at).is_some_and(|former| former.name != new.columns[at].name))
            .collect();
        let dropped = migration.dropped_columns();
        // A rename reaches views, indexes and triggers. It goes by way of a name of its own, as names can swap.
        let rename =
            |from: &str, to: &str| format!("ALTER TABLE {table} RENAME COLUMN {} TO {};", quoted(from), quoted(to));
        let is_taken = |column: &&&Column| new.position(&column.name).is_some();
        let mut sql: String = dropped
            .iter()
            .filter(is_taken)
            .map(|column| rename(&column.name, &format!("binferry_dropped_{}", column.name)))
            .collect();
        sql.extend(
            renamed.iter().filter_map(|&at| Some(rename(&former_of(at)?.name, &format!("binferry_renamed_{at}")))),
        );
        sql.extend(renamed.iter().map(|&at| rename(&format!("binferry_renamed_{at}"), &new.columns[at].name)));
        self.define(&sql)?;

        let values: Vec<_> = new
            .columns
            .iter()
            .enumerate()
            .map(|(at, column)| value_of(column, former_of(at), Tuple(migration.filling(at)).cell(0)))
            .collect();
        let is_light = |(at, column): (usize, &Column)| match former_of(at) {
            Some(former) => {
                values[at] == quoted(&column.name)
                    && column_item(&Column { name: column.name.clone(), ..former.clone() }) == column_item(column)
            }
            None => values[at] == "NULL" && column.is_nullable,
        };
        let (lost, gained) = (migration.dropped_indexes(), migration.added_indexes());
        let keeps_key = !lost.iter().chain(&gained).any(|index: &&Index| index.kind == IndexKind::Primary);
        if dropped.is_empty() && keeps_key && new.columns.iter().enumerate().all(is_light) {
            let mut sql: String =
                lost.iter().map(|index| format!("DROP INDEX IF EXISTS {};", quoted(&index_name(index)))).collect();
            let added = new.columns.iter().enumerate().filter(|(at, _)| former_of(*at).is_none());
            sql.extend(added.map(|(_, column)| format!("ALTER TABLE {table} ADD COLUMN {};", column_item(column))));
            sql.extend(gained.iter().map(|index| create_index(&table, index)));
            return self.define(&sql);
        }
        if self.rows::<1>("SELECT name FROM pragma_table_xinfo(?)", [self.own_name(name)])?.len() != old.columns.len() {
            return Err(Failure::Rejected("it has other columns than binferry gave it".into()));
        }
        let shape = migration.shape();
        let mut statements = self.added_objects(name, Some(old))?;
        statements.extend(shape.indexes.iter().map(|index| create_index(&table, index)));
        self.define(&format!(
            "{}; INSERT INTO {REBUILT} SELECT {} FROM {table}",
            create_table(REBUILT, &shape),
            values.join(", ")
        ))?;
        self.put_in_place(REBUILT, name, &statements)
    }
}

/// A decimal and a time are text, so more digits must be written out.
fn value_of(column: &Column, former: Option<&Column>, filling: Cell) -> String {
    let digits = |column: &Column| match column.data_type {
        DataType::Decimal => column.scale,
        DataType::Time { digits } | DataType::DateTime { digits } | DataType::Timestamp { digits } => digits,
        _ => 0,
    };
    let Some(former) = former else {
        let mut literal = Vec::new();
        write_literal(stored(column, filling), &mut literal);
        return String::from_utf8_lossy(&literal).into_owned();
    };
    let name = quoted(&column.name);
    match digits(column).saturating_sub(digits(former)) {
        0 => name,
        more => format!("{name} || '{}{}'", if digits(former) == 0 { "." } else { "" }, "0".repeat(more.into())),
    }
}
