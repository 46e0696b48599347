//! Runs those of a dump's statements that concern the tables, and none that concern the server.

use super::definitions::Definition;
use super::replayer::Replayer;
use crate::base::error::{Error, Result};
use crate::base::escape::quoted;
use crate::binlog::format::Flavour;
use crate::binlog::value::{json, json_sql};
use crate::change::EmitError;
use crate::pipeline::load::{DumpFile, InsertHead};
use crate::schema::dump::DumpReader;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::ddl::Ddl;
use crate::schema::sql::mentions::{Mentions, has_any_word};
use crate::schema::sql::rewrite::with_listed_texts;
use crate::schema::sql::script::ScriptItem;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, TableName};
use crate::tables::restore::progress::Progress;
use crate::tables::target::Target;

/// A SET with one of these words may reach past the session, or hide the restore from the target's replicas.
const NOT_OF_SESSION: &[&str] = &[
    "GLOBAL",
    "PERSIST",
    "PERSIST_ONLY",
    "PASSWORD",
    "ROLE",
    "STATEMENT",
    "SELECT",
    "SQL_LOG_BIN",
    "AUTOCOMMIT",
    "GTID_NEXT",
];

impl Replayer<'_> {
    pub fn take_dump(&mut self, dump: &DumpFile, progress: &mut Progress) -> Result<()> {
        self.session.set_for_rows(false)?;
        let mut is_lenient = false;
        dump.each_item(|item, _, reader| match *item {
            ScriptItem::Comment(_) => Ok(()),
            ScriptItem::Statement(sql, line) => {
                is_lenient = false;
                self.take_dumped_statement(sql, line, reader)
            }
            ScriptItem::Data(sql, line) => {
                // A dump's own mode would turn a 31st of February into the zero date.
                if !std::mem::replace(&mut is_lenient, true) {
                    self.session.run("SET sql_mode = CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'ALLOW_INVALID_DATES')")?;
                }
                progress.pass_dumped(sql.len());
                let table = InsertHead::parse(sql, &reader.database).map(|head| head.table);
                let table = table.ok_or_else(|| {
                    Error::usage(format!("the dump has a statement on line {line} that is no plain list of rows"))
                })?;
                self.write_dumped(&table, sql, line, reader)
            }
        })?;
        self.session.server.commit()?;
        self.session.forget_settings();
        self.inventory.end_dump(dump);
        Ok(())
    }

    fn write_dumped(&mut self, table: &TableName, sql: &[u8], line: usize, reader: &DumpReader) -> Result<()> {
        if self.is_built(&self.inventory.key(table)) {
            let typed = (self.session.flavour() == Flavour::MySql).then(|| with_json_numbers(sql, reader)).flatten();
            let rewritten = self.staging.rewritten(typed.as_deref().unwrap_or(sql), reader.dialect(sql));
            let written = self.use_database(&reader.database).and_then(|()| self.session.run(rewritten));
            written
                .map_err(|failure| self.explain(failure, &format!("the rows of {table} on line {line} of the dump")))?;
            self.commit_if_due(sql.len())?;
        }
        Ok(())
    }

    fn take_dumped_statement(&mut self, sql: &[u8], line: usize, reader: &DumpReader) -> Result<()> {
        let cursor = Cursor::new(sql, reader.dialect(sql), &reader.database);
        match Statement::classify(cursor) {
            Statement::Definition(cursor) => {
                let Some(ddl) = Ddl::parse(cursor) else { return Ok(()) };
                let taken =
                    self.take_ddl(&Definition { sql, cursor, ddl, database: &reader.database, logged: None, line });
                taken.map_err(|error| match error {
                    EmitError::Other(error) => error,
                    EmitError::Damaged(reason) => Error::lasting(reason.to_string()),
                })
            }
            Statement::Change(cursor) if has_any_word(cursor, &["SETVAL"]) => {
                let sequence =
                    Mentions::of(cursor).names.into_iter().find(|name| self.is_built(&self.inventory.key(name)));
                sequence.map_or(Ok(()), |name| self.write_dumped(&name, sql, line, reader))
            }
            Statement::Inert if cursor.is_set() && !has_any_word(cursor, NOT_OF_SESSION) => {
                // A dump puts back variables that it has saved, or that only its own release has.
                self.session.server.ask(&self.staging.rewritten(sql, cursor.dialect())).map(drop)
            }
            _ => Ok(()),
        }
    }
}

/// MySQL's own reading of a dumped document takes every decimal for a double. `None` if the table has no such column.
fn with_json_numbers(sql: &[u8], reader: &DumpReader) -> Option<Vec<u8>> {
    let head = InsertHead::parse(sql, &reader.database)?;
    let table = reader.schema().table(&head.table)?;
    let columns = head.columns(table)?;
    let is_json = |&column: &usize| table.columns[column].data_type == DataType::Json;
    let expression = |index: usize, text: &str| {
        columns.get(index).filter(|column| is_json(column))?;
        let typed = json::typed_from_text(text).filter(|typed| !json_sql::survives_as_text(typed))?;
        json_sql::expression(&typed, |text| format!("_utf8mb4{}", quoted(text)))
    };
    columns.iter().any(is_json).then(|| with_listed_texts(sql, expression))
}
