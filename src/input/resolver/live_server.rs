//! Definitions from the live server, which are good for an earlier row only if no DDL changed its columns since.

use std::collections::{HashSet, VecDeque};

use super::lookahead::Lookahead;
use super::timeline::BlockingChange;
use crate::base::error::Result;
use crate::binlog::position::{BinlogName, Bookmark, Bound, Coordinates, Position};
use crate::input::options::ReadOptions;
use crate::input::source::server::{self, Catalog, LogEnd};
use crate::input::source::{Location, SourceSettings};
use crate::schema::sql::TableName;
use crate::schema::{Record, Schema};

pub struct LiveServer {
    settings: server::Settings,
    options: ReadOptions,
    source: SourceSettings,
    lookahead: Option<Lookahead>,
}

/// Where in the log definitions are wanted for.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    /// It may lie a little past the position.
    pub at: Coordinates,
    pub position: &'a Position,
    pub bookmark: &'a Bookmark,
    pub folds_case: bool,
}

/// What the server showed, and where its log ended just afterwards.
pub struct Answer {
    pub records: Vec<Record>,
    log_end: Option<LogEnd>,
    /// Their names without the database, in lower case.
    parents: HashSet<String>,
}

impl Answer {
    /// Whether it was given at or after this place of the same series.
    pub fn is_from_after(&self, place: Coordinates, series: &BinlogName) -> bool {
        self.log_end.as_ref().is_some_and(|end| end.log.stem() == series.stem() && end.log.at(end.offset) >= place)
    }

    /// Whether a foreign key in it may cascade from this table.
    pub fn has_parent(&self, table: &TableName) -> bool {
        self.parents.contains(&table.table.to_lowercase())
    }

    #[inline]
    pub fn is_from_before(&self, place: Coordinates) -> bool {
        self.log_end.as_ref().is_some_and(|end| end.log.at(end.offset) < place)
    }
}

impl<'a> Lookup<'a> {
    /// `None` before the first file is open.
    pub fn at(bookmark: &'a Bookmark, schema: &Schema) -> Option<Self> {
        let position = bookmark.position.as_ref()?;
        Some(Self { at: position.coordinates(), position, bookmark, folds_case: schema.folds_case() })
    }
}

impl LiveServer {
    pub fn new(settings: server::Settings, options: &ReadOptions, source: &SourceSettings) -> Self {
        Self { settings, options: options.clone(), source: source.clone(), lookahead: None }
    }

    pub fn forget(&mut self) {
        self.lookahead = None;
    }

    pub fn table_names(&self) -> Result<Vec<TableName>> {
        match &self.options.schema.schema_host {
            Some(host) => server::connect_to_schema_host(host)?.run_and_quit(Catalog::tables),
            None => Catalog::with(&self.settings, Catalog::tables),
        }
    }

    /// Every database, and these tables by their present names.
    pub fn everything(&self, tables: &[TableName]) -> Result<Answer> {
        self.ask(tables, true)
    }

    /// The tables that have these names at the lookup's position. For each that cannot be had, the reason is left with the
    /// warnings.
    pub fn tables(&mut self, names: &[TableName], lookup: Lookup) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut asked = Vec::new();
        // Only the lookahead that follows a first question can show that a table has another name by now.
        for _round in 0..2 {
            let present_names = names.iter().filter_map(|name| self.present_name(name, lookup));
            let wanted: Vec<_> = present_names.filter(|name| !asked.contains(name)).collect();
            if wanted.is_empty() {
                break;
            }
            let Some(answer) = self.take_back(&self.ask(&wanted, false)?, lookup)? else { break };
            records.extend(answer);
            asked.extend(wanted);
        }
        Ok(records)
    }

    fn present_name(&self, name: &TableName, lookup: Lookup) -> Option<TableName> {
        let Some(lookahead) = &self.lookahead else { return Some(name.clone()) };
        let address = self.options.schema.schema_host.as_ref().unwrap_or(&self.settings).address();
        match lookahead.timeline.name_at_end(name, lookup.at) {
            Ok(present_name) => {
                let reason = format!("{address} shows no table that fits its rows");
                self.options.warnings.explain_if_unexplained(name, reason);
                Some(present_name)
            }
            Err(BlockingChange { kind, end }) => {
                let log = lookup.position.log.numbered(end.file);
                let offset = end.offset;
                let reason =
                    format!("the {kind} that ends at {log}:{offset} lies between its rows and what {address} shows");
                self.options.warnings.explain(name, reason);
                None
            }
        }
    }

    fn ask(&self, tables: &[TableName], with_databases: bool) -> Result<Answer> {
        let mut records = Vec::new();
        let mut read = |catalog: &mut Catalog| {
            if with_databases {
                records = catalog.databases()?;
            }
            let mut waiting = VecDeque::from(tables.to_vec());
            let mut known: HashSet<_> = tables.iter().cloned().collect();
            while let Some(name) = waiting.pop_front() {
                if let Some(record) = catalog.table(&name)? {
                    // A change of a parent is told as a cascade, also if the filters leave the parent out.
                    if let Record::Table { definition, .. } = &record
                        && self.options.policy.publishes_cascades
                    {
                        let parents = definition.cascades.iter().map(|key| key.parent.clone());
                        waiting.extend(parents.filter(|parent| known.insert(parent.clone())));
                    }
                    records.push(record);
                }
            }
            Ok(())
        };
        // The position is taken last, so DDL that ran in the meantime counts as lying between.
        let log_end = match &self.options.schema.schema_host {
            Some(host) => server::read_level_with_log(host, &self.settings, read)?,
            None => Catalog::with(&self.settings, |catalog| read(catalog).and_then(|()| catalog.log_end()))?,
        };
        let mut parents = HashSet::new();
        for record in &records {
            if let Record::Table { definition, .. } = record {
                parents.extend(definition.cascades.iter().map(|key| key.parent.table.to_lowercase()));
            }
        }
        Ok(Answer { records, log_end, parents })
    }

    /// As much of an answer as holds at the lookup's position. `None` if the log between the two cannot be read. No later
    /// answer may have been taken back, as the lookahead would then have DDL that this one does not show.
    pub fn take_back(&mut self, answer: &Answer, lookup: Lookup) -> Result<Option<Vec<Record>>> {
        let mut lookahead = match self.lookahead.take() {
            Some(lookahead) if lookahead.covers(lookup.position.coordinates()) => lookahead,
            _ => Lookahead::starting_at(lookup.bookmark.clone(), lookup.folds_case),
        };
        let has_reached_end = self.read_up_to(&mut lookahead, answer, lookup);
        let lookahead = self.lookahead.insert(lookahead);
        if !has_reached_end? {
            self.options.warnings.warn_once("lookahead", &TableName::default(), || {
                let cause =
                    lookahead.failure.as_ref().map(|error| format!(": {}", error.message())).unwrap_or_default();
                format!(
                    "the table definitions of {} are not used, since a table may have changed: the log from {} to that \
                     server's present position cannot be read{cause}",
                    self.settings.address(),
                    lookup.position
                )
            });
            return Ok(None);
        }
        let timeline = &lookahead.timeline;
        let refutes_rename =
            |record: &Record| matches!(record, Record::Table { name, .. } if timeline.ends_with_rename(name));
        let follows_renames = !answer.records.iter().any(refutes_rename);
        let dated = answer.records.iter().map(|record| timeline.take_back(record.clone(), lookup.at, follows_renames));
        Ok(Some(dated.filter(|dated| dated.holds_from <= lookup.at).map(|dated| dated.record).collect()))
    }

    /// Returns whether the lookahead got there.
    fn read_up_to(&self, lookahead: &mut Lookahead, answer: &Answer, lookup: Lookup) -> Result<bool> {
        let end = answer.log_end.as_ref().filter(|_| answer.is_from_after(lookup.at, &lookup.position.log));
        let Some(LogEnd { log, offset }) = end else { return Ok(false) };
        let until = Bound::Offset(log.clone(), *offset);
        // Files that were picked by hand have their successors beside them, and the server has the latest of all.
        let location = Location::Server(self.settings.clone());
        let from_server =
            SourceSettings { location, archive: None, history: None, shared: None, ..self.source.clone() };
        for source in [self.source.whole_series(), from_server] {
            if lookahead.advance(&source, &self.options, Some(&until), |_, _| {})? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
