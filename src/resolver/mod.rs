//! Definitions from outside the log: a dump and the live server. Each holds as of one moment, and is good for an
//! earlier row only if no DDL on that table lies between.

mod lookahead;
pub mod schema_file;

use std::collections::HashSet;
use std::path::PathBuf;

use crate::binlog::table_map::TableMap;
use crate::error::Result;
use crate::reader::LogReader;
use crate::scan::ReadOptions;
use crate::schema::{Record, SchemaHistory, layout};
use crate::source::server::{self, Catalog};
use crate::source::{Bound, Coordinates, Location, Position, SourceSettings};
use crate::sql::TableName;
use crate::sql::ddl::Action;
use crate::state::Progress;
use lookahead::Lookahead;

/// When SCHEMA_FILE was taken.
#[derive(Debug, Clone)]
pub enum Moment {
    Start,
    End,
    At(Bound),
}

#[derive(Clone, Default)]
pub struct SchemaSources {
    pub file: Option<PathBuf>,
    pub file_at: Option<Moment>,
    pub server: Option<server::Settings>,
    /// LOWER_CASE_TABLE_NAMES, if it is set.
    pub fold_case: Option<bool>,
}

impl SchemaSources {
    pub fn folds_case(&self) -> Result<bool> {
        match (self.fold_case, &self.server) {
            (None, Some(server)) => {
                Catalog::with(server, |catalog| Ok(catalog.variable("lower_case_table_names")? != "0"))
            }
            (given, _) => Ok(given.unwrap_or(false)),
        }
    }
}

pub struct SchemaResolver {
    reading: ReadOptions,
    source: SourceSettings,
    /// The checksum of SCHEMA_FILE, with its definitions that hold only from a later point on, last first.
    from_file: Option<(u32, Vec<(Coordinates, Record)>)>,
    ahead: Option<Lookahead>,
    /// Tables that the server was asked about since the last DDL on them.
    asked: HashSet<TableName>,
    /// Tables that DDL has touched, and may have left unknown.
    touched: Vec<TableName>,
}

impl SchemaResolver {
    pub fn new(reading: &ReadOptions, source: &SourceSettings) -> Self {
        Self {
            reading: reading.clone(),
            source: source.clone(),
            from_file: None,
            ahead: None,
            asked: HashSet::new(),
            touched: Vec::new(),
        }
    }

    /// Part of the log was skipped, or another history begins.
    pub fn forget(&mut self) {
        self.from_file.iter_mut().for_each(|(_, waiting)| waiting.clear());
        (self.ahead, self.asked) = (None, HashSet::new());
    }

    pub fn note_ddl(&mut self, action: &Action) {
        for name in action.touches() {
            self.asked.remove(&name);
            if self.reading.schema.server.is_some()
                && matches!(action, Action::CreateTable(_) | Action::AlterTable(_) | Action::Unreadable(_))
            {
                self.touched.push(name);
            }
        }
    }

    /// Completes the schema at the walker's position: on opening a file, and after DDL.
    pub fn consult(&mut self, history: &mut SchemaHistory, progress: &mut Progress, walker: &LogReader) -> Result<()> {
        let Some(here) = &walker.position else { return Ok(()) };
        if let (None, Some(path)) = (&self.from_file, &self.reading.schema.file) {
            let file = schema_file::SchemaFile { path, reading: &self.reading, source: &self.source };
            let checksum = file.checksum()?;
            let is_new = progress.schema_file != Some(checksum);
            self.from_file = Some((
                checksum,
                if is_new { file.definitions(here.point(), history.schema().folds_case())? } else { Vec::new() },
            ));
        }
        if let Some((checksum, waiting)) = &mut self.from_file {
            while let Some((_, record)) = waiting.pop_if(|(from, _)| *from <= here.point()) {
                history.complete_with(record);
            }
            if waiting.is_empty() {
                progress.schema_file = Some(*checksum);
            }
        }

        let Some(server) = self.reading.schema.server.clone() else { return Ok(()) };
        // All tables are asked for at the first start: one that is altered before its first row is read would else
        // be out of reach.
        let mut wanted = if progress.server_asked {
            std::mem::take(&mut self.touched)
        } else {
            Catalog::with(&server, Catalog::tables)?
        };
        wanted.retain(|name| history.schema().table(name).is_none_or(|table| table.lacks_charsets()));
        for record in self.ask(wanted, !progress.server_asked, here, walker)? {
            history.complete_with(record);
        }
        progress.server_asked = true;
        Ok(())
    }

    /// Asks for the tables whose rows do not fit what is known of them.
    pub fn ask_about_maps(
        &mut self,
        descriptions: &[Vec<u8>],
        history: &mut SchemaHistory,
        walker: &LogReader,
    ) -> Result<()> {
        let Some(here) = &walker.position else { return Ok(()) };
        // A map that cannot be read is for the worker to report, in its turn.
        for map in descriptions.iter().filter_map(|description| TableMap::parse(description, here.format.flavour).ok())
        {
            let name = TableName::new(&map.database, &map.table);
            if history.schema().table(&name).is_some_and(|table| layout::fits(table, &map) && !table.lacks_charsets()) {
                continue;
            }
            for record in self.ask(vec![name], false, here, walker)? {
                if matches!(&record, Record::Table { definition, .. } if layout::fits(definition, &map)) {
                    history.record(record);
                }
            }
        }
        Ok(())
    }

    /// The server's definitions that are good at `here`.
    fn ask(
        &mut self,
        mut tables: Vec<TableName>,
        with_databases: bool,
        here: &Position,
        walker: &LogReader,
    ) -> Result<Vec<Record>> {
        let changes_later =
            |name: &TableName| self.ahead.as_ref().is_some_and(|ahead| ahead.last_change(name) > here.point());
        tables.retain(|name| {
            self.reading.policy.filter.for_table(name).is_some() && !self.asked.contains(name) && !changes_later(name)
        });
        let Some(server) = self.reading.schema.server.as_ref().filter(|_| with_databases || !tables.is_empty()) else {
            return Ok(Vec::new());
        };
        // The position is taken last, so DDL that ran in the meantime counts as lying between.
        let (mut records, then) = Catalog::with(server, |catalog| {
            let mut records = if with_databases { catalog.databases()? } else { Vec::new() };
            for name in &tables {
                records.extend(catalog.table(name)?);
            }
            Ok((records, catalog.position()?))
        })?;

        self.ahead.take_if(|ahead| ahead.point() < here.point());
        let ahead = self.ahead.get_or_insert_with(|| Lookahead::starting_at(Some(here.clone()), walker.gtids.clone()));
        let then = then.filter(|(log, offset)| log.stem() == here.log.stem() && (log.number, *offset) >= here.point());
        let mut is_bridged = false;
        if let Some((log, offset)) = then {
            // Files that were picked by hand have their successors beside them, and the server has the latest of all.
            let from_server = SourceSettings { location: Location::Server(server.clone()), ..self.source.clone() };
            let until = Bound::Offset(log, offset);
            is_bridged = ahead.advance(&self.source.whole_series(), &self.reading, Some(&until), |_, _, _| {})?
                || ahead.advance(&from_server, &self.reading, Some(&until), |_, _, _| {})?;
        }
        self.asked.extend(tables);
        if !is_bridged {
            self.reading.warnings.warn_once("bridge", &TableName::default(), || {
                format!(
                    "the table definitions of {} are not used: the log from {here} to that server's present position \
                     cannot be read, so a table may have changed in between",
                    server.address()
                )
            });
            records.clear();
        }
        records.retain(|record| ahead.last_change_of(record) <= here.point());
        Ok(records)
    }
}
