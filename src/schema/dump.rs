//! Reads the tables, and the recorded position, from the output of a dump program.

use std::io::BufRead;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Context, NameCase, Record, Schema, SchemaHistory};
use crate::binlog::charset::Charset;
use crate::sql::ddl::{Action, Ddl};
use crate::sql::script::{self, ScriptItem};
use crate::sql::statement::Statement;
use crate::sql::{Cursor, Dialect};

pub struct Dump {
    pub schema: Schema,
    /// `FILE:OFFSET` or a list of GTIDs.
    pub position: Option<String>,
}

/// Its text completes the sentence "the schema file ...".
#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("is in UTF-16, as PowerShell's `>` writes it; make it again with --result-file")]
    Utf16,
    #[error("has no CREATE TABLE")]
    NoTables,
    #[error("does not say which database the table {} (line {line}) is in", table.escape_debug())]
    NoDatabase { table: String, line: usize },
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static FILE_POSITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[-\s]*CHANGE\s.*?(?:MASTER|SOURCE)_LOG_FILE\s*=\s*'([^']+)'.*?(?:MASTER|SOURCE)_LOG_POS\s*=\s*([0-9]+)",
    )
});
static GTID_POSITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[-\s]*SET GLOBAL gtid_slave_pos\s*=\s*'([-0-9,]+)'"));
static MYSQL_GTID_POSITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[-\s/*]*SET @@GLOBAL.GTID_PURGED=(?:/\*!80000 '\+'\*/)?\s*'([^']+)'"));
static SET_NAMES: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(?:/\*![0-9]+ )?SET NAMES '?([a-z0-9]+)"));

struct DumpReader {
    history: SchemaHistory,
    database: String,
    names: Charset,
    file_position: Option<String>,
    gtid_position: Option<String>,
    problem: Option<DumpError>,
}

impl Dump {
    /// `database` is for tables that the dump puts in none.
    pub fn read(mut input: impl BufRead, database: Option<&str>, name_case: NameCase) -> Result<Self, DumpError> {
        if matches!(input.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
            return Err(DumpError::Utf16);
        }
        let mut reader = DumpReader {
            history: SchemaHistory::new(Schema::new(name_case)),
            database: database.unwrap_or_default().to_owned(),
            names: Charset::Latin1,
            file_position: None,
            gtid_position: None,
            problem: None,
        };
        script::split(input, |item| match item {
            ScriptItem::Comment(text) => reader.note_position(text),
            ScriptItem::Statement(sql, line) => reader.run(sql, line),
        })?;
        let schema = Schema::clone(reader.history.schema());
        let has_tables = schema.records().any(|record| matches!(record, Record::Table { .. }));
        match reader.problem {
            Some(problem) => Err(problem),
            None if has_tables => Ok(Self { schema, position: reader.file_position.or(reader.gtid_position) }),
            None => Err(DumpError::NoTables),
        }
    }
}

impl DumpReader {
    fn note_position(&mut self, text: &[u8]) {
        let part = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if let Some(found) = FILE_POSITION.captures(text) {
            self.file_position = Some(format!("{}:{}", part(&found[1]), part(&found[2])));
        } else if let Some(found) = GTID_POSITION.captures(text).or_else(|| MYSQL_GTID_POSITION.captures(text)) {
            self.gtid_position = Some(part(&found[1]));
        }
    }

    fn run(&mut self, sql: &[u8], line: usize) {
        self.note_position(sql);
        if let Some(found) = SET_NAMES.captures(sql) {
            self.names = Charset::named(&String::from_utf8_lossy(&found[1])).unwrap_or(self.names);
        }
        // Dump programs write definitions in UTF-8 whatever they use for data; other files follow SET NAMES.
        let charset = if str::from_utf8(sql).is_ok() { Charset::Utf8mb4 } else { self.names };
        let database = self.database.clone();
        let dialect = Dialect { charset, ..Dialect::SHOWN };
        let cursor = Cursor::new(sql, dialect, &database);
        if let Some(used) = cursor.used_database() {
            self.database = used;
        }
        let Statement::Definition(cursor) = Statement::classify(cursor) else { return };
        let Some(ddl) = Ddl::parse(cursor) else { return };
        match &ddl.action {
            Action::CreateTable(create) if create.name.database.is_empty() => {
                self.problem.get_or_insert(DumpError::NoDatabase { table: create.name.table.clone(), line });
            }
            Action::Unreadable(name) => {
                log::warn!("the statement about {name} that ends on line {line} of the schema file cannot be read")
            }
            _ => {}
        }
        self.history.apply(&ddl.action, &Context::outside_log(dialect));
        self.history.collect();
    }
}
