//! Reads a dump through once, to see that its rows can be trusted before any is sent.

use std::fs::File;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use memchr::memmem::find;

use crate::binlog::charset::Charset;
use crate::error::{Error, Remedy, Result};
use crate::position::Bound;
use crate::read_options::ReadOptions;
use crate::schema::dump::{Dump, DumpError, DumpReader};
use crate::schema::{NameCase, Schema};
use crate::source::archive;
use crate::sql::ddl::DataType;
use crate::sql::script::ScriptItem;

pub struct DumpFile {
    pub path: PathBuf,
    pub schema: Schema,
    position: Option<Bound>,
    /// Of the content, so the same whether or not it is compressed.
    pub checksum: u32,
    pub statements: u64,
}

/// What a dump's statements say of the dump itself.
#[derive(Default)]
struct Survey {
    statements: u64,
    /// The dump programs save the session's mode at the start, and put it back at the end.
    has_opening: bool,
    has_closing: bool,
    is_in_utc: bool,
    ignores_rows: bool,
    /// The charset of its rows; `None` if it has none.
    charset: Option<Charset>,
}

impl Survey {
    fn take(&mut self, item: &ScriptItem, reader: &DumpReader) {
        match *item {
            ScriptItem::Comment(_) => return,
            ScriptItem::Data(start, _) => {
                self.charset = Some(reader.names);
                self.ignores_rows |= start.split(u8::is_ascii_whitespace).any(|word| word == b"IGNORE");
            }
            ScriptItem::Statement(sql, _) if find(sql, b"@OLD_SQL_MODE=@@SQL_MODE").is_some() => {
                self.has_opening = true;
                self.has_closing = false;
            }
            ScriptItem::Statement(sql, _) => {
                self.has_closing |= find(sql, b"SET SQL_MODE=@OLD_SQL_MODE").is_some();
                self.is_in_utc |= find(sql, b"SET TIME_ZONE='+00:00'").is_some();
            }
        }
        self.statements += 1;
    }

    /// It completes a sentence that starts with the file's name.
    fn flaw(&self, schema: &Schema) -> Option<String> {
        let mut columns = schema.tables().flat_map(|(_, table)| &table.columns);
        Some(match self.charset {
            _ if !self.has_opening => {
                "lacks the opening lines of a dump, as with --compact, so it may not be whole".into()
            }
            _ if !self.has_closing => "is cut short: it lacks the closing lines of a dump".into(),
            _ if self.ignores_rows => "was made with --insert-ignore".into(),
            None => "has no rows, as with --no-data".into(),
            Some(charset) if !charset.is_utf8() && charset != Charset::Binary => {
                format!("has its text in {}, which lacks characters", charset.name())
            }
            _ if !self.is_in_utc && columns.any(|column| matches!(column.data_type, DataType::Timestamp { .. })) => {
                "has TIMESTAMP values in an unknown zone, as with --skip-tz-utc".into()
            }
            _ => return None,
        })
    }
}

impl DumpFile {
    pub fn survey(path: &Path, options: &ReadOptions, name_case: NameCase) -> Result<Self> {
        let mut input = flate2::CrcReader::new(open(path)?);
        let mut survey = Survey::default();
        let database = options.policy.filter.only_database.as_deref();
        let read = Dump::read(&mut input, database, name_case, |item, reader| survey.take(item, reader));
        let dump = read.map_err(|problem| match problem {
            DumpError::Unreadable(error) => unreadable(path, &error),
            problem => unusable(path, problem),
        })?;
        if let Some(flaw) = survey.flaw(&dump.schema) {
            return Err(unusable(path, flaw));
        }
        if survey.charset.is_some_and(|charset| charset.is_utf8() && charset != Charset::Utf8mb4) {
            let problem = format!("the dump {} is in utf8mb3, so it has a ? for each emoji", path.display());
            log::warn!("{}", Remedy::MakeSnapshotFile.after(&problem));
        }
        Ok(Self {
            path: path.to_owned(),
            schema: dump.schema,
            position: dump.position.and_then(|text| text.parse().ok()),
            checksum: input.crc().sum(),
            statements: survey.statements,
        })
    }

    /// Where the log goes on after the dump. `given` is the start that the user has set.
    pub fn start(&self, given: Option<&Bound>) -> Result<Bound> {
        let start = self.position.as_ref().or(given).cloned();
        start.ok_or_else(|| unusable(&self.path, "does not say where in the log it was taken"))
    }
}

pub(super) fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    File::open(path).and_then(archive::decompressing).map_err(|error| unreadable(path, &error))
}

pub(super) fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::usage(format!("the dump {} {problem}", path.display())).with_remedy(Remedy::MakeSnapshotFile)
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => unusable(path, "is cut short: its compressed stream has no end"),
        _ => unusable(path, format_args!("cannot be read: {error}")),
    }
}
