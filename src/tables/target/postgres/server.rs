//! A session on PostgreSQL.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_postgres::SimpleQueryRow;

use super::client::Client;
use super::values::{Input, selected, write_selected};
use super::{definitions, names};
use crate::base::error::{Error, Result};
use crate::base::tls::Tls;
use crate::change::Warnings;
use crate::input::source::server;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};
use crate::tables::target::contract::{Attempt, Failure, Spelling, Target};

/// Whatever the server's own settings are, values read and print one way, and a commit is on the disk.
const SESSION_SETTINGS: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = 'postgres'; \
    SET standard_conforming_strings = on; SET extra_float_digits = 3; SET search_path = pg_catalog; SET jit = off; \
    SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; \
    SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Postgres {
    client: Client,
    is_in_transaction: bool,
    warnings: Arc<Warnings>,
}

impl Postgres {
    pub fn connect(
        server: &server::Settings,
        database: &str,
        tls: &Tls,
        runtime: &Handle,
        warnings: Arc<Warnings>,
    ) -> Result<Self> {
        let mut target =
            Self { client: Client::connect(server, database, tls, runtime)?, is_in_transaction: false, warnings };
        target.execute(SESSION_SETTINGS.as_bytes())?;
        let encoding = target.values("SHOW server_encoding")?.concat();
        target.commit()?;
        if encoding != "UTF8" {
            return Err(Error::usage(format!(
                "the target's database has the encoding {encoding}, which cannot hold all text; create it with ENCODING 'UTF8'"
            )));
        }
        Ok(target)
    }

    fn run(&mut self, sql: &[u8], visit: &mut dyn FnMut(&SimpleQueryRow) -> Result<()>) -> Attempt<u64> {
        let sql = str::from_utf8(sql).map_err(|_| Failure::Rejected("a value is no text in UTF-8".into()))?;
        if !self.is_in_transaction {
            self.client.run("BEGIN ISOLATION LEVEL READ COMMITTED", &mut |_| Ok(()))?;
            self.is_in_transaction = true;
        }
        self.client.run(sql, visit)
    }

    /// The first value of each row.
    fn values(&mut self, sql: impl AsRef<[u8]>) -> Attempt<Vec<String>> {
        let mut values = Vec::new();
        self.run(sql.as_ref(), &mut |row| {
            values.push(row.get(0).unwrap_or_default().to_owned());
            Ok(())
        })?;
        Ok(values)
    }

    fn end_transaction(&mut self, statement: &str) -> Attempt<()> {
        if self.is_in_transaction {
            self.execute(statement.as_bytes())?;
            self.is_in_transaction = false;
        }
        Ok(())
    }

    fn define(&mut self, statements: Vec<String>) -> Attempt<()> {
        statements.iter().try_for_each(|sql| self.execute(sql.as_bytes()).map(drop))
    }

    /// A user may own a schema, and lack the right to make one.
    fn ensure_schema(&mut self, name: &TableName) -> Attempt<()> {
        let schema = definitions::schema_name(name);
        if self.values(format!("SELECT 1 WHERE to_regnamespace({}) IS NULL", text_literal(&schema)))?.is_empty() {
            return Ok(());
        }
        self.execute(format!("CREATE SCHEMA {schema}").as_bytes()).map(drop)
    }

    /// `None` for NULL. Warns once for each column whose values are not all stored as they are.
    #[inline]
    fn input<'a>(&self, name: &TableName, column: &Column, cell: Cell<'a>) -> Option<Input<'a>> {
        let input = Input::of(column, cell)?;
        if let Some(substitution) = input.substitution {
            let column = column.name.escape_debug();
            self.warnings.warn_once(&format!("substitution in {column}"), name, || {
                format!(
                    "{name}: PostgreSQL cannot hold all values of the column {column}: it has {}",
                    substitution.describe()
                )
            });
        }
        Some(input)
    }

    fn warn_of_names(&self, name: &TableName, columns: &[Column]) {
        let mut own_names =
            vec![(&name.database, names::of_schema(&name.database)), (&name.table, names::of_table(&name.table))];
        own_names.extend(columns.iter().map(|column| (&column.name, names::of_column(&column.name))));
        for (given, own) in own_names.iter().filter(|(given, own)| *given != own) {
            self.warnings.warn_once(&format!("name {given}"), name, || {
                format!(
                    "{name}: PostgreSQL cannot have the name {}, so it is {} there",
                    given.escape_debug(),
                    own.escape_debug()
                )
            });
        }
    }
}

fn has_substitute_in_key(shape: &Shape, row: Tuple) -> bool {
    let input = |&position: &usize| Input::of(&shape.columns[position], row.cell(position));
    shape.key.iter().filter_map(input).any(|input| input.substitution.is_some())
}

fn text_literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn name_list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| definitions::column_name(&column.name)).collect::<Vec<_>>().join(",")
}

fn write_input(input: Option<Input>, out: &mut Vec<u8>) {
    match input {
        Some(input) => input.write_literal(out),
        None => out.extend_from_slice(b"NULL"),
    }
}

impl Spelling for Postgres {
    fn column_name(&self, name: &str) -> String {
        definitions::column_name(name)
    }

    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>) {
        write_input(Input::of(column, cell), out);
    }
}

impl Target for Postgres {
    fn table_name(&self, name: &TableName) -> String {
        definitions::table_name(name)
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn keeps_collation(&mut self, _column: &Column) -> Result<bool> {
        Ok(false)
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        self.run(sql, &mut |_| Ok(()))
    }

    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        let list: Vec<_> = columns.iter().map(|column| selected(column)).collect();
        let head = format!("SELECT {} FROM {} ", list.join(", "), self.table_name(name));
        let mut tuple = Vec::new();
        let read = self.run(&[head.as_bytes(), clauses].concat(), &mut |row| {
            tuple.clear();
            columns.iter().enumerate().for_each(|(index, column)| write_selected(column, row.get(index), &mut tuple));
            visit(Tuple(&tuple))
        });
        read.map(drop)
    }

    fn commit(&mut self) -> Attempt<()> {
        self.end_transaction("COMMIT")
    }

    fn roll_back(&mut self) -> Attempt<()> {
        self.end_transaction("ROLLBACK")
    }

    /// The first query takes the snapshot.
    fn begin_snapshot(&mut self) -> Attempt<()> {
        self.roll_back()?;
        self.execute(b"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1").map(drop)
    }

    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()> {
        let mut data = Vec::with_capacity(rows.iter().map(|row| row.0.len()).sum());
        for row in rows {
            for (column, cell) in shape.columns.iter().zip(row.cells()) {
                match self.input(name, column, cell) {
                    Some(input) => input.write_field(&mut data),
                    None => data.extend_from_slice(b"\\N"),
                }
                data.push(b'\t');
            }
            data.pop();
            data.push(b'\n');
        }
        self.execute(b"SAVEPOINT inserting")?;
        match self
            .client
            .copy_in(&format!("COPY {} ({}) FROM STDIN", self.table_name(name), name_list(&shape.columns)), data)
        {
            Ok(()) => self.execute(b"RELEASE inserting").map(drop),
            // The row that is there may stand for another key, and must not be replaced.
            Err(Failure::Duplicate) if rows.iter().any(|row| has_substitute_in_key(shape, *row)) => {
                Err(Failure::Rejected("two keys may be the same once their substitutes are in place".into()))
            }
            Err(Failure::Duplicate) => {
                self.execute(b"ROLLBACK TO inserting; RELEASE inserting").and(Err(Failure::Duplicate))
            }
            Err(failure) => Err(failure),
        }
    }

    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64> {
        let mut sql =
            format!("WITH written AS (INSERT INTO {} ({}) VALUES ", self.table_name(name), name_list(&shape.columns))
                .into_bytes();
        for row in rows {
            sql.push(b'(');
            for (column, cell) in shape.columns.iter().zip(row.cells()) {
                write_input(self.input(name, column, cell), &mut sql);
                sql.push(b',');
            }
            sql.pop();
            sql.extend_from_slice(b"),");
        }
        sql.pop();
        let assignments: Vec<_> =
            shape.columns.iter().map(|column| format!("{0}=excluded.{0}", self.column_name(&column.name))).collect();
        // A row that was inserted replaces no version of itself.
        let ending = format!(
            " ON CONFLICT ({}) DO UPDATE SET {} RETURNING xmax = 0 AS is_new) SELECT 1 FROM written WHERE is_new",
            name_list(shape.columns_at(&shape.key)),
            assignments.join(",")
        );
        sql.extend_from_slice(ending.as_bytes());
        self.execute(&sql)
    }

    fn delete_equal(&mut self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Attempt<u64> {
        let table = self.table_name(name);
        let mut sql =
            format!("DELETE FROM {table} WHERE ctid = ANY (ARRAY (SELECT ctid FROM {table} WHERE TRUE").into_bytes();
        for (column, cell) in shape.columns.iter().zip(row.cells()) {
            let comparison = match column.data_type {
                _ if cell == Cell::Null => " IS ",
                DataType::Json => "::text = ",
                _ => " = ",
            };
            sql.extend_from_slice(format!(" AND {}{comparison}", self.column_name(&column.name)).as_bytes());
            self.write_literal(column, cell, &mut sql);
        }
        sql.extend_from_slice(format!(" LIMIT {count}))").as_bytes());
        self.execute(&sql)
    }

    fn column_names(&mut self, name: &TableName) -> Attempt<Vec<String>> {
        let table = text_literal(&self.table_name(name));
        let found = self.values(format!(
            "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass({table}) AND attnum > 0 AND NOT attisdropped"
        ))?;
        Ok(found.iter().map(|name| names::quoted(name)).collect())
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(!self.values(format!("SELECT 1 FROM {} LIMIT 1", self.table_name(name)))?.is_empty())
    }

    fn empty(&mut self, name: &TableName) -> Attempt<()> {
        self.execute(format!("TRUNCATE {}", self.table_name(name)).as_bytes()).map(drop)
    }

    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()> {
        self.warn_of_names(name, &shape.columns);
        self.ensure_schema(name)?;
        self.define(definitions::create(name, shape))
    }

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()> {
        self.warn_of_names(name, &migration.new.columns);
        for (position, column) in migration.new.columns.iter().enumerate() {
            // It warns if the value that an added column is filled with cannot be held.
            self.input(name, column, Tuple(migration.filling(position)).cell(0));
        }
        self.define(definitions::alter(name, migration))
    }

    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        for (from, to) in pairs {
            self.ensure_schema(to)?;
            self.define(definitions::rename(from, to))?;
        }
        Ok(())
    }

    fn seize_lock(&mut self, name: &str) -> Result<()> {
        /// The first half of the lock's key, which sets binferry's locks apart.
        const CLASS: u32 = 0x6269_6E66;
        let key = crc32fast::hash(name.as_bytes()) >> 1;
        let end_holder = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' \
             AND classid = {CLASS} AND objid = {key} AND datname = current_database() AND usename = session_user"
        );
        self.execute(end_holder.as_bytes())?;
        Ok(self.execute(format!("SELECT pg_advisory_lock({CLASS}, {key})").as_bytes()).map(drop)?)
    }

    fn try_privileges(&mut self, databases: &[String]) -> Result<()> {
        let shape = Shape { columns: vec![Column::plain("a", DataType::Date)], ..Shape::default() };
        for database in databases {
            self.create(&TableName::new(database, "binferry_trial"), &shape)?;
            self.roll_back()?;
        }
        Ok(())
    }

    /// Until autovacuum comes by, the planner would take the table as empty and scan it for each change.
    fn analyze(&mut self, name: &TableName) -> Attempt<()> {
        self.execute(format!("ANALYZE {}", self.table_name(name)).as_bytes()).map(drop)
    }
}
