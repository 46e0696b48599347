//! Finds from where in the log each definition of the schema file holds.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use super::lookahead::Lookahead;
use super::timeline::DatedRecord;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::{BinlogName, Bookmark, Bound, Coordinates};
use crate::input::dump;
use crate::input::options::{DumpTime, ReadOptions};
use crate::input::source::SourceSettings;
use crate::schema::dump::{Dump, DumpError};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Action;
use crate::schema::{NameCase, Record, Schema, SchemaHistory};

const CHECK_SCHEMA_FILE: Remedy =
    Remedy::new("Set SCHEMA_FILE to the output of `mariadb-dump --no-data --databases NAME`");
const DATE_SCHEMA_FILE: Remedy =
    Remedy::new("Set SCHEMA_FILE_AT to start, end or the position at which SCHEMA_FILE was taken");
/// The logs do not reach the place of the schema file.
const BRIDGE_SCHEMA_FILE: Remedy = Remedy::new(
    "Add the logs in between, or make a new dump. If no table has changed, set SCHEMA_FILE_AT to start or end",
);
const NAME_DUMP_DATABASE: Remedy = Remedy::new("Set DATABASE_NAME, or make SCHEMA_FILE with --databases");

pub struct SchemaFile<'a> {
    pub path: &'a Path,
    pub options: &'a ReadOptions,
    pub source: &'a SourceSettings,
}

pub enum Dating {
    /// The definitions, with those that hold latest first.
    Placed(Vec<DatedRecord>),
    /// DDL that the logs do not show may lie between the dump and them. That can change once they reach this place.
    OutOfReach(Option<Bound>),
}

impl SchemaFile<'_> {
    fn unusable(&self, problem: DumpError) -> Error {
        let remedy = match problem {
            DumpError::NoDatabase { .. } => NAME_DUMP_DATABASE,
            _ => CHECK_SCHEMA_FILE,
        };
        Error::usage(format!("the schema file {} {problem}", self.path.display())).with_remedy(remedy)
    }

    /// Covers the file and its given time, so that a change of either has the file taken in again.
    pub fn checksum(&self) -> Result<u32> {
        let time = match &self.options.schema.file_at {
            Some(DumpTime::At(bound)) => serde_json::to_string(bound).expect("a bound is plain data"),
            Some(DumpTime::Start) => "start".into(),
            Some(DumpTime::End) => "end".into(),
            None => String::new(),
        };
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(time.as_bytes());
        hash_file(self.path, &mut hasher).map_err(|error| self.unusable(error.into()))?;
        Ok(hasher.finalize())
    }

    pub fn read(&self, name_case: NameCase) -> Result<Dump> {
        let input = dump::open(self.path).map_err(|error| self.unusable(error.into()))?;
        let database = self.options.policy.filter.only_database.as_deref();
        Dump::read(input, database, name_case, |_, _, _| {}).map_err(|problem| self.unusable(problem))
    }

    /// The scan is at `here`.
    pub fn definitions(&self, here: Coordinates, name_case: NameCase) -> Result<Dating> {
        let dump = self.read(name_case)?;
        let given = self.options.schema.file_at.clone();
        // GTIDs can show that the files which are gone held nothing after the dump.
        let by_gtids = dump.place.gtids.clone().filter(|_| given.is_none()).map(Bound::Gtids);
        let time = given.or(dump.place.bound().map(DumpTime::At));
        if self.options.schema.is_one_of_several && !matches!(time, Some(DumpTime::At(_))) {
            log::warn!(
                "the schema file is not used, as it has no place in these logs; put them into one folder, or set SCHEMA_FILE_AT to a place"
            );
            return Ok(Dating::OutOfReach(None));
        }
        // The start and the end are those of the files that are read, and any other time is one in the whole series.
        let is_relative = matches!(time, Some(DumpTime::Start | DumpTime::End));
        let source = if is_relative { self.source.clone() } else { self.source.whole_series() };
        let mut search = Search {
            logs: source.open().list(None)?.logs,
            source,
            options: self.options,
            lookahead: Lookahead::starting_at(Bookmark::default(), name_case == NameCase::Folded),
            created: HashSet::new(),
        };
        let Some(time) = time else { return search.undated(&dump.schema) };
        // Each history may have a log of the name that the dump gives.
        let is_among_histories = self.source.history.is_some();
        let time = match (time, by_gtids) {
            (DumpTime::At(Bound::Offset(log, _)), Some(gtids)) if search.starts_after(&log) || is_among_histories => {
                DumpTime::At(gtids)
            }
            (time, _) => time,
        };
        if search.find(&time)? {
            return search.dated(dump.schema, here);
        }
        let problem = "the schema file is not used: the logs at hand do not reach the place where it was taken, so a \
                       table may have changed in between";
        log::warn!("{}", BRIDGE_SCHEMA_FILE.after(problem));
        let awaited = if let DumpTime::At(bound) = time { Some(bound) } else { None };
        Ok(Dating::OutOfReach(awaited.filter(|bound| !bound.is_reached_by(search.lookahead.bookmark()))))
    }
}

fn hash_file(path: &Path, hasher: &mut crc32fast::Hasher) -> io::Result<()> {
    let mut input: Box<dyn BufRead> =
        if path.is_dir() { dump::open(path)? } else { Box::new(BufReader::with_capacity(1 << 20, File::open(path)?)) };
    while let bytes @ [_, ..] = input.fill_buf()? {
        hasher.update(bytes);
        let length = bytes.len();
        input.consume(length);
    }
    Ok(())
}

/// A read of the log from its start, to see what DDL lies around the dump.
struct Search<'a> {
    source: SourceSettings,
    logs: Vec<BinlogName>,
    options: &'a ReadOptions,
    lookahead: Lookahead,
    /// The tables that the log itself defines.
    created: HashSet<TableName>,
}

impl Search<'_> {
    fn advance(&mut self, until: Option<&Bound>) -> Result<bool> {
        self.lookahead.advance(&self.source, self.options, until, |ddl, _| {
            if let Action::CreateTable(create) = &ddl.action {
                self.created.insert(create.name.clone());
            }
        })
    }

    fn starts_after(&self, log: &BinlogName) -> bool {
        self.logs.first().is_some_and(|oldest| oldest.stem() == log.stem() && oldest.number > log.number)
    }

    /// Reads up to the dump's time, and returns whether the logs reach it.
    fn find(&mut self, time: &DumpTime) -> Result<bool> {
        let bound = match time {
            DumpTime::Start => return Ok(true),
            DumpTime::End => return self.advance(None),
            DumpTime::At(Bound::Offset(log, _)) if !self.logs.contains(log) => return Ok(false),
            DumpTime::At(bound) => bound,
        };
        if !self.advance(Some(bound))? {
            return Ok(false);
        }
        Ok(match &self.lookahead.first_file {
            Some(first) => !bound.is_before_file(first.time, first.gtids_before.as_ref()),
            None => !matches!(bound, Bound::Time(_)),
        })
    }

    /// A dump from an unknown time is good only for the tables that no DDL in the logs changes.
    fn undated(&mut self, schema: &Schema) -> Result<Dating> {
        if !self.advance(None)? {
            let problem = "the schema file is not used: it is undated, and the logs cannot be read to their end";
            log::warn!("{}", DATE_SCHEMA_FILE.after(problem));
            return Ok(Dating::OutOfReach(None));
        }
        let mut unchanged = Vec::new();
        for record in schema.records() {
            let dated = self.lookahead.timeline.take_back(record, Coordinates::ORIGIN, false);
            if dated.holds_from == Coordinates::ORIGIN {
                unchanged.push(dated);
            } else if let Record::Table { name, .. } = &dated.record
                && !self.created.contains(name)
            {
                let problem = format!(
                    "{name}: the logs alter it, and it is unknown whether the schema file is from before or after"
                );
                log::warn!("{}", DATE_SCHEMA_FILE.after(&problem));
            }
        }
        Ok(Dating::Placed(unchanged))
    }

    /// The lookahead stands where the dump was taken. A dump from before `here` is first brought up to it.
    fn dated(&mut self, schema: Schema, here: Coordinates) -> Result<Dating> {
        let taken_at = self.lookahead.coordinates();
        let mut history = SchemaHistory::new(schema);
        if taken_at < here
            && let Some(log) = self.logs.iter().find(|log| log.number == here.file)
        {
            let until = Bound::Offset(log.clone(), here.offset);
            let has_arrived = self.lookahead.advance(&self.source, self.options, Some(&until), |ddl, context| {
                history.apply(&ddl.action, context);
            })?;
            if !has_arrived || self.lookahead.timeline.last_gap > taken_at {
                log::warn!(
                    "the schema file is not used: the log between it and the present position has a gap; give a newer dump"
                );
                return Ok(Dating::OutOfReach(None));
            }
        }
        let timeline = &self.lookahead.timeline;
        let mut dated: Vec<_> =
            history.schema().records().map(|record| timeline.take_back(record, here, true)).collect();
        dated.sort_by_key(|dated| std::cmp::Reverse(dated.holds_from));
        Ok(Dating::Placed(dated))
    }
}
