//! The rows of tables that are rebuilt from the log, in a temporary SQLite file, as they can be larger than memory.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::head::listed;
use super::sql_row::{SqlRow, SqlValue};
use super::stack::no_room;
use crate::base::error::{Error, Result};

pub struct RowStore {
    database: Connection,
    table_count: usize,
    indexes: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub struct StoredTable {
    number: usize,
    width: usize,
}

pub struct StoredRow {
    pub id: i64,
    pub values: SqlRow,
}

/// Where a column's values come from when its table is altered.
pub enum Refill {
    /// Where NULL is not kept, the value that takes its place is not known.
    Column {
        former: usize,
        keeps_null: bool,
    },
    Value(Option<SqlValue>),
}

pub fn store_failure(error: rusqlite::Error) -> Error {
    no_room(std::io::Error::other(error))
}

/// A file that SQLite removes when it is closed.
pub fn temporary_database() -> Result<Connection> {
    let database = Connection::open("").map_err(store_failure)?;
    database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000; BEGIN").map_err(store_failure)?;
    database.set_prepared_statement_cache_capacity(256);
    Ok(database)
}

pub fn packed(values: &[Option<SqlValue>]) -> impl Iterator<Item = Option<String>> {
    values.iter().map(|value| value.as_ref().map(SqlValue::pack))
}

impl RowStore {
    pub fn new() -> Result<Self> {
        Ok(Self { database: temporary_database()?, table_count: 0, indexes: BTreeSet::new() })
    }

    fn run(&self, sql: &str, values: impl Iterator<Item = Option<String>>) -> Result<()> {
        let outcome = self.database.prepare_cached(sql).and_then(|mut sql| sql.execute(params_from_iter(values)));
        outcome.map(drop).map_err(store_failure)
    }

    pub fn create(&mut self, width: usize) -> Result<StoredTable> {
        self.table_count += 1;
        let columns = listed((0..width).map(|column| format!("c{column} TEXT COLLATE NOCASE")));
        self.run(&format!("CREATE TABLE t{} ({columns})", self.table_count), packed(&[]))?;
        Ok(StoredTable { number: self.table_count, width })
    }

    pub fn remove(&mut self, table: StoredTable) -> Result<()> {
        self.run(&format!("DROP TABLE t{}", table.number), packed(&[]))
    }

    pub fn alter(&mut self, old: StoredTable, columns: &[Refill]) -> Result<StoredTable> {
        let new = self.create(columns.len())?;
        let mut values = Vec::new();
        let sources = listed(columns.iter().map(|refill| match refill {
            Refill::Column { former, keeps_null: true } => format!("c{former}"),
            Refill::Column { former, keeps_null: false } => {
                values.push(Some(SqlValue::null()));
                format!("NULLIF(c{former}, ?)")
            }
            Refill::Value(value) => {
                values.push(value.clone());
                "?".into()
            }
        }));
        self.run(&format!("INSERT INTO t{} SELECT {sources} FROM t{}", new.number, old.number), packed(&values))?;
        self.remove(old)?;
        Ok(new)
    }

    pub fn insert(&mut self, table: StoredTable, row: &SqlRow) -> Result<()> {
        self.run(&format!("INSERT INTO t{} VALUES ({})", table.number, listed(row.iter().map(|_| "?"))), packed(row))
    }

    /// Returns the row as it was; `None` if it is gone already.
    pub fn take(&mut self, table: StoredTable, id: i64) -> Result<Option<SqlRow>> {
        let sql = format!("DELETE FROM t{} WHERE rowid = ? RETURNING rowid, *", table.number);
        let mut statement = self.database.prepare_cached(&sql).map_err(store_failure)?;
        let row = statement.query_row([id], |row| read(row, table)).optional().map_err(store_failure)?;
        Ok(row.map(|row| row.values))
    }

    /// One row that has these values, but for the case of letters. One that has them exactly is preferred.
    pub fn find(&mut self, table: StoredTable, columns: &[usize], values: &SqlRow) -> Result<Option<StoredRow>> {
        self.index(table, columns)?;
        let condition = |collation| {
            let equal = |(index, column)| format!("c{column} = ?{} COLLATE {collation}", index + 1);
            columns.iter().enumerate().map(equal).collect::<Vec<_>>().join(" AND ")
        };
        for condition in [format!("{} AND {}", condition("NOCASE"), condition("BINARY")), condition("NOCASE")] {
            let sql = format!("SELECT rowid, * FROM t{} WHERE {condition} LIMIT 1", table.number);
            let mut statement = self.database.prepare_cached(&sql).map_err(store_failure)?;
            let found = statement.query_row(params_from_iter(packed(values)), |row| read(row, table)).optional();
            if let Some(row) = found.map_err(store_failure)? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Whether some row has no known value in one of these columns, or one whose spelling is not sure.
    pub fn has_unknown(&mut self, table: StoredTable, columns: &[usize]) -> Result<bool> {
        for &column in columns {
            self.index(table, &[column])?;
            let sql = format!("SELECT 1 FROM t{} WHERE c{column} IS NULL OR c{column} < '1'", table.number);
            if self.database.prepare_cached(&sql).and_then(|mut sql| sql.exists([])).map_err(store_failure)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn index(&mut self, table: StoredTable, columns: &[usize]) -> Result<()> {
        let index = format!("t{} ({})", table.number, listed(columns.iter().map(|column| format!("c{column}"))));
        if !self.indexes.contains(&index) {
            self.run(&format!("CREATE INDEX i{} ON {index}", self.indexes.len()), packed(&[]))?;
            self.indexes.insert(index);
        }
        Ok(())
    }
}

fn read(row: &rusqlite::Row, table: StoredTable) -> rusqlite::Result<StoredRow> {
    let value = |column| Ok(row.get_ref(column)?.as_str_or_null()?.and_then(SqlValue::unpack));
    Ok(StoredRow { id: row.get(0)?, values: (1..=table.width).map(value).collect::<rusqlite::Result<_>>()? })
}
