//! Places the definitions of SCHEMA_FILE in the log.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use super::{Lookahead, Moment};
use crate::error::{Error, Result};
use crate::position::{Bound, Coordinates};
use crate::scan::ReadOptions;
use crate::schema::dump::Dump;
use crate::schema::{NameCase, Record, SchemaHistory};
use crate::source::{SourceSettings, folder};
use crate::sql::ddl::Action;

pub struct SchemaFile<'a> {
    pub path: &'a Path,
    pub reading: &'a ReadOptions,
    pub source: &'a SourceSettings,
}

impl SchemaFile<'_> {
    fn wrong(&self, problem: impl std::fmt::Display) -> Error {
        Error::usage(format!("SCHEMA_FILE {} {problem}", self.path.display()))
    }

    /// Covers the file and SCHEMA_FILE_AT, so that a change of either has the file taken in again.
    pub fn checksum(&self) -> Result<u32> {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(
            match &self.reading.schema.file_at {
                Some(Moment::At(bound)) => serde_json::to_string(bound).unwrap_or_default(),
                Some(Moment::Start) => "start".into(),
                Some(Moment::End) => "end".into(),
                None => String::new(),
            }
            .as_bytes(),
        );
        let mut hash = || {
            let mut input = std::io::BufReader::with_capacity(1 << 20, File::open(self.path)?);
            while let bytes @ [_, ..] = input.fill_buf()? {
                hasher.update(bytes);
                let length = bytes.len();
                input.consume(length);
            }
            Ok::<_, std::io::Error>(())
        };
        hash().map_err(|error| self.wrong(format!("cannot be read: {error}")))?;
        Ok(hasher.finalize())
    }

    pub fn read(&self, name_case: NameCase) -> Result<Dump> {
        let input = File::open(self.path)
            .and_then(folder::decompressing)
            .map_err(|error| self.wrong(format!("cannot be read: {error}")))?;
        Dump::read(input, self.reading.policy.filter.only_database.as_deref(), name_case)
            .map_err(|problem| self.wrong(problem))
    }

    /// Each definition with the point from which it holds, last first. The scan is at `here`.
    pub fn definitions(&self, here: Coordinates, name_case: NameCase) -> Result<Vec<(Coordinates, Record)>> {
        let dump = self.read(name_case)?;
        let recorded = dump.position.and_then(|text| text.parse().ok()).map(Moment::At);
        let moment = self.reading.schema.file_at.clone().or(recorded);
        // A position is one in the whole series, but `start` and `end` are those of the files that are read.
        let source =
            if matches!(moment, Some(Moment::At(_))) { self.source.whole_series() } else { self.source.clone() };
        let listing = source.open().list(None)?;
        let (mut ahead, mut created) =
            (Lookahead::starting_at(Default::default(), name_case == NameCase::Folded), HashSet::new());
        let mut advance = |ahead: &mut Lookahead, until: Option<&Bound>| {
            ahead.advance(&source, self.reading, until, |ddl, _| {
                if let Action::CreateTable(create) = &ddl.action {
                    created.insert(create.name.clone());
                }
            })
        };
        let is_placed = match &moment {
            None => false,
            Some(Moment::Start) => true,
            Some(Moment::End) => advance(&mut ahead, None)?,
            Some(Moment::At(bound @ Bound::Offset(log, _))) => {
                listing.logs.contains(log) && advance(&mut ahead, Some(bound))?
            }
            Some(Moment::At(bound @ Bound::Gtids(at))) => {
                advance(&mut ahead, Some(bound))?
                    && ahead
                        .first_file
                        .as_ref()
                        .and_then(|file| file.gtids_before.as_ref())
                        .is_none_or(|first| at.first_missing(first).is_none())
            }
            Some(Moment::At(bound @ Bound::Time(time))) => {
                advance(&mut ahead, Some(bound))?
                    && ahead.first_file.as_ref().is_some_and(|file| i64::from(file.time) <= *time)
            }
        };

        if !is_placed {
            if moment.is_some() {
                log::warn!(
                    "SCHEMA_FILE was taken at a place that the logs at hand do not reach, so it counts as undated"
                );
            }
            if !advance(&mut ahead, None)? {
                log::warn!(
                    "SCHEMA_FILE is not used: it is undated, and the logs cannot be read to their end; set SCHEMA_FILE_AT"
                );
                return Ok(Vec::new());
            }
            let (good, altered): (Vec<_>, Vec<_>) = dump
                .schema
                .records()
                .map(|record| ahead.timeline.take_back(record, (0, 0), false))
                .partition(|(from, _)| *from == (0, 0));
            for (_, record) in altered {
                if let Record::Table { name, .. } = record
                    && !created.contains(&name)
                {
                    log::warn!(
                        "{name}: the logs alter it, and it is unknown whether SCHEMA_FILE is from before or after; set SCHEMA_FILE_AT to start, end or a position"
                    );
                }
            }
            return Ok(good);
        }

        // A dump from before the present position is brought up to it.
        let (taken, mut history) = (ahead.point(), SchemaHistory::new(dump.schema));
        if let Some(log) = listing.logs.iter().find(|log| log.number == here.0).filter(|_| taken < here) {
            let is_there =
                ahead.advance(&source, self.reading, Some(&Bound::Offset(log.clone(), here.1)), |ddl, context| {
                    drop(history.apply(&ddl.action, context))
                })?;
            if !is_there || ahead.timeline.last_gap > taken {
                log::warn!(
                    "SCHEMA_FILE is not used: the log between it and the present position has a gap; give a newer dump"
                );
                return Ok(Vec::new());
            }
        }
        let mut placed: Vec<_> =
            history.schema().records().map(|record| ahead.timeline.take_back(record, here, true)).collect();
        placed.sort_by_key(|(from, _)| std::cmp::Reverse(*from));
        Ok(placed)
    }
}
