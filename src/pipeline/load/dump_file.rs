//! Reads a dump through once, to see that its rows can be trusted before any is sent.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use super::dump_survey::{Flaw, MAKE_SNAPSHOT_FILE, Share, Survey};
use crate::base::error::{Error, Result};
use crate::binlog::position::{Bookmark, Bound, GtidSet};
use crate::input::dump;
use crate::input::options::ReadOptions;
use crate::schema::dump::{Dump, DumpError, DumpPlace, DumpReader};
use crate::schema::sql::TableName;
use crate::schema::sql::script::{self, ScriptItem};
use crate::schema::{NameCase, Schema};

pub struct DumpFile {
    pub path: PathBuf,
    pub schema: Schema,
    pub place: DumpPlace,
    /// For the tables that it puts in none.
    database: Option<String>,
    pub(super) shares: HashMap<TableName, Share>,
    /// Of the content, so the same whether or not it is compressed.
    pub checksum: u32,
    pub statements: u64,
    /// Of its rows, unpacked.
    pub bytes: u64,
}

impl DumpFile {
    pub fn survey(path: &Path, options: &ReadOptions, name_case: NameCase) -> Result<Self> {
        let mut input = flate2::CrcReader::new(open(path)?);
        let mut survey = Survey::default();
        let database = options.policy.filter.only_database.as_deref();
        let read = Dump::read(&mut input, database, name_case, |item, created, reader| {
            survey.take(item, created, reader, &options.policy)
        });
        let dump = read.map_err(|problem| match problem {
            DumpError::Unreadable(error) => unreadable(path, &error),
            problem => unusable(path, problem),
        })?;
        if let Some(Flaw { problem, remedy }) = survey.take_flaw(&dump.schema, &options.policy) {
            return Err(unusable(path, problem).with_remedy(remedy));
        }
        Ok(Self {
            path: path.to_owned(),
            schema: dump.schema,
            place: dump.place,
            database: database.map(String::from),
            shares: survey.shares,
            checksum: input.crc().sum(),
            statements: survey.statements,
            bytes: survey.bytes,
        })
    }

    /// The tables of which it has every row.
    pub fn whole_tables(&self) -> impl Iterator<Item = &TableName> {
        self.shares.iter().filter(|(_, share)| **share == Share::All).map(|(name, _)| name)
    }

    /// Reads it again. `visit` sees every item, with the session that it has left.
    pub fn each_item(
        &self,
        mut visit: impl FnMut(&ScriptItem, Option<TableName>, &DumpReader) -> Result<()>,
    ) -> Result<()> {
        let mut reader = DumpReader::new(self.database.as_deref(), self.schema.name_case());
        let mut statements = 0;
        let outcome = script::split(open(&self.path)?, |item| {
            statements += u64::from(!matches!(item, ScriptItem::Comment(_)));
            let created = reader.take(&item);
            visit(&item, created, &reader).map_err(Failure::Visit)
        });
        match outcome {
            Err(Failure::Read(error)) => Err(unreadable(&self.path, &error)),
            Err(Failure::Visit(error)) => Err(error),
            Ok(()) if statements != self.statements => Err(unusable(&self.path, "has changed while it was being read")),
            Ok(()) => Ok(()),
        }
    }

    /// Where the log goes on after the dump. `given` is the start that the user has set.
    pub fn start(&self, given: Option<&Bound>) -> Result<Bound> {
        let start = self.place.bound().or(given.cloned());
        start.ok_or_else(|| unusable(&self.path, "does not say where in its server's own log it was taken"))
    }

    /// An offset in another server's log leads to other GTIDs than the dump has. Only MariaDB's are exact.
    pub fn require_own_log(&self, reached: &Bookmark) -> Result<()> {
        match (self.place.bound(), &self.place.gtids) {
            (Some(offset @ Bound::Offset(..)), Some(gtids))
                if !gtids.is_of_mysql() && !reached.all_read().is_level_with(gtids) =>
            {
                let problem = format!(
                    "was taken at {gtids}, and these logs have other GTIDs at {offset}, as another server's do"
                );
                Err(unusable(&self.path, problem))
            }
            (_, Some(gtids))
                if gtids.is_of_mysql() && !reached.gtids.is_empty() && !shares_server(gtids, &reached.gtids) =>
            {
                Err(unusable(
                    &self.path,
                    format_args!("was taken at {gtids}, and these logs are those of another server"),
                ))
            }
            _ => Ok(()),
        }
    }
}

fn shares_server(ours: &GtidSet, theirs: &GtidSet) -> bool {
    GtidSet::default().missing(ours).any(|gtid| theirs.has_stream_of(&gtid))
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error(transparent)]
    Visit(Error),
}

fn open(path: &Path) -> Result<Box<dyn BufRead>> {
    dump::open(path).map_err(|error| unreadable(path, &error))
}

pub(super) fn unusable(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::usage(format!("the dump {} {problem}", path.display())).with_remedy(MAKE_SNAPSHOT_FILE)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => unusable(path, format_args!("is cut short: {error}")),
        _ => unusable(path, format_args!("cannot be read: {error}")),
    }
}
