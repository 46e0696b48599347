//! Reads the tables, and the recorded position, from the output of a dump program.

use std::io::BufRead;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::sql::ddl::{Action, Ddl};
use super::sql::script::{self, ScriptItem};
use super::sql::statement::Statement;
use super::sql::{Cursor, Dialect, TableName};
use super::{Context, NameCase, Record, Schema, SchemaHistory};
use crate::binlog::charset::Charset;
use crate::binlog::position::{Bound, GtidSet};

pub struct Dump {
    pub schema: Schema,
    pub place: DumpPlace,
}

/// Where in the log a dump says that it was taken.
#[derive(Default)]
pub struct DumpPlace {
    /// In the log of the server that was dumped.
    offset: Option<Bound>,
    pub gtids: Option<GtidSet>,
    /// It has a position in the log of that server's primary, so it is not known whose logs it is meant for.
    is_for_primary: bool,
}

impl DumpPlace {
    /// An offset holds in one server's log, and GTIDs hold in all.
    pub fn bound(&self) -> Option<Bound> {
        let gtids = self.gtids.clone().map(Bound::Gtids);
        if self.is_for_primary { gtids.or(self.offset.clone()) } else { self.offset.clone().or(gtids) }
    }

    fn take(&mut self, text: &[u8]) {
        let part = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        // The position of the server's own log comes before that of its primary's.
        self.is_for_primary |= OF_PRIMARY.is_match(text);
        if let Some(found) = FILE_POSITION.captures(text).filter(|_| !self.is_for_primary) {
            self.offset = format!("{}:{}", part(&found[1]), part(&found[2])).parse().ok();
        } else if let Some(found) = GTID_POSITION.captures(text).or_else(|| MYSQL_GTID_POSITION.captures(text)) {
            self.gtids = self.gtids.take().or(part(&found[1]).parse().ok());
        }
    }
}

/// Its text completes a sentence that starts with the file's name.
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
/// What `--dump-slave` and `--dump-replica` write.
static OF_PRIMARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[-\s]*(?:CHANGE MASTER '[^']*' TO|Position to start replication .*\(the (?:master|source) (?:of|for) this)",
    )
});
static GTID_POSITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[-\s]*SET GLOBAL gtid_slave_pos\s*=\s*'([-0-9,]+)'"));
static MYSQL_GTID_POSITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^[-\s/*]*SET @@GLOBAL.GTID_PURGED=(?:/\*!80000 '\+'\*/)?\s*'([^']+)'"));
static SET_NAMES: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^(?:/\*![0-9]+ )?SET NAMES '?([a-z0-9]+)"));

static SET_CLIENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(?:/\*![0-9]+ )?SET (?:NAMES|character_set_client *=) *'?(@?[a-z0-9]+)"));

/// The database that the dump program was asked for.
pub fn database_in_header(text: &[u8]) -> Option<String> {
    static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?mR)^-- Host: \S* +Database: (.+)$"));
    String::from_utf8(HEADER.captures(text)?[1].to_vec()).ok()
}

/// Follows a dump's statements as a session would.
pub struct DumpReader {
    history: SchemaHistory,
    pub database: String,
    /// What `SET NAMES` has chosen.
    pub names: Charset,
    /// A dump changes these two around each trigger and routine.
    client_charset: Charset,
    sql_mode: u64,
    place: DumpPlace,
    problem: Option<DumpError>,
}

impl Dump {
    /// `database` is for tables that the dump puts in none. `inspect` sees every item, and the table that it creates.
    pub fn read(
        mut input: impl BufRead,
        database: Option<&str>,
        name_case: NameCase,
        mut inspect: impl FnMut(&ScriptItem, Option<TableName>, &DumpReader),
    ) -> Result<Self, DumpError> {
        if matches!(input.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
            return Err(DumpError::Utf16);
        }
        let mut reader = DumpReader::new(database, name_case);
        script::split(input, |item| {
            let created = reader.take(&item);
            inspect(&item, created, &reader);
            Ok::<_, DumpError>(())
        })?;
        let schema = reader.schema().clone();
        let has_tables = schema.records().any(|record| matches!(record, Record::Table { .. }));
        match reader.problem {
            Some(problem) => Err(problem),
            None if has_tables => Ok(Self { schema, place: reader.place }),
            None => Err(DumpError::NoTables),
        }
    }
}

impl DumpReader {
    pub fn new(database: Option<&str>, name_case: NameCase) -> Self {
        Self {
            history: SchemaHistory::new(Schema::new(name_case)),
            database: database.unwrap_or_default().to_owned(),
            names: Charset::Latin1,
            client_charset: Charset::Latin1,
            sql_mode: 0,
            place: DumpPlace::default(),
            problem: None,
        }
    }

    pub fn schema(&self) -> &Schema {
        self.history.schema()
    }

    /// Dump programs write definitions in UTF-8 whatever they use for data; other files follow SET NAMES.
    pub fn dialect(&self, sql: &[u8]) -> Dialect {
        let is_utf8 = str::from_utf8(sql).is_ok() && !self.client_charset.hides_ascii();
        Dialect {
            charset: if is_utf8 { Charset::Utf8mb4 } else { self.client_charset },
            sql_mode: self.sql_mode,
            ..Dialect::SHOWN
        }
    }

    /// Returns the table that the item creates, if it creates one.
    pub fn take(&mut self, item: &ScriptItem) -> Option<TableName> {
        match *item {
            ScriptItem::Statement(sql, line) => return self.run(sql, line),
            ScriptItem::Comment(text) => {
                self.place.take(text);
                if self.database.is_empty() {
                    self.database = database_in_header(text).unwrap_or_default();
                }
            }
            ScriptItem::Data(..) => {}
        }
        None
    }

    fn run(&mut self, sql: &[u8], line: usize) -> Option<TableName> {
        self.place.take(sql);
        if let Some(found) = SET_NAMES.captures(sql) {
            self.names = Charset::named(&String::from_utf8_lossy(&found[1])).unwrap_or(self.names);
        }
        if let Some(found) = SET_CLIENT.captures(sql) {
            self.client_charset = Charset::named(&String::from_utf8_lossy(&found[1])).unwrap_or(self.names);
        }
        self.sql_mode = script::mode_after(sql).unwrap_or(self.sql_mode);
        let database = self.database.clone();
        let dialect = self.dialect(sql);
        let cursor = Cursor::new(sql, dialect, &database);
        if let Some(used) = cursor.used_database() {
            self.database = used;
        }
        let Statement::Definition(cursor) = Statement::classify(cursor) else { return None };
        let ddl = Ddl::parse(cursor)?;
        match &ddl.action {
            Action::CreateTable(create) if create.name.database.is_empty() => {
                self.problem.get_or_insert(DumpError::NoDatabase { table: create.name.table.clone(), line });
            }
            Action::Unreadable(name) => {
                log::warn!("the statement about {name} that ends on line {line} of the dump cannot be read")
            }
            _ => {}
        }
        self.history.apply(&ddl.action, &Context::outside_log(dialect));
        self.history.collect();
        let Action::CreateTable(create) = ddl.action else { return None };
        Some(create.name)
    }
}
