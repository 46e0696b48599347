//! Definitions from outside the log: a dump and the live server. Each holds as of one moment, and is good for an
//! earlier row only if no DDL on that table lies between.

mod live_server;
mod lookahead;
pub mod schema_file;
mod timeline;

use std::collections::HashMap;
use std::path::PathBuf;

use crate::binlog::table_map::TableMap;
use crate::error::Result;
use crate::position::{Bookmark, Bound, Coordinates};
use crate::scan::ReadOptions;
use crate::schema::{Effect, NameCase, Record, Schema, SchemaHistory, layout};
use crate::source::SourceSettings;
use crate::source::server::{self, Catalog};
use crate::sql::TableName;
use crate::sql::ddl::Action;
use crate::state::Progress;
use live_server::{Here, LiveServer};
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
    pub fn name_case(&self) -> Result<NameCase> {
        let folds = match (self.fold_case, &self.server) {
            (Some(given), _) => given,
            (None, Some(server)) => Catalog::with(server, |catalog| catalog.variable("lower_case_table_names"))? != "0",
            (None, None) => return Ok(NameCase::Unknown),
        };
        Ok(if folds { NameCase::Folded } else { NameCase::Sensitive })
    }
}

/// SCHEMA_FILE, once it has been read.
struct FromFile {
    checksum: u32,
    /// Its definitions that hold only from a later point on, last first.
    waiting: Vec<(Coordinates, Record)>,
}

pub struct SchemaResolver {
    reading: ReadOptions,
    source: SourceSettings,
    from_file: Option<FromFile>,
    server: Option<LiveServer>,
    /// For each table, the last table map that the server was asked about since the last DDL on it.
    asked: HashMap<TableName, Vec<u8>>,
    /// Tables that DDL has touched, or whose definition has proved stale.
    touched: Vec<TableName>,
}

impl SchemaResolver {
    pub fn new(reading: &ReadOptions, source: &SourceSettings) -> Self {
        Self {
            reading: reading.clone(),
            source: source.clone(),
            from_file: None,
            server: reading.schema.server.clone().map(|settings| LiveServer::new(settings, reading, source)),
            asked: HashMap::new(),
            touched: Vec::new(),
        }
    }

    /// Part of the log was skipped, or another history begins.
    pub fn forget(&mut self) {
        if let Some(file) = &mut self.from_file {
            file.waiting.clear();
        }
        if let Some(server) = &mut self.server {
            server.forget();
        }
        self.asked.clear();
    }

    pub fn note_ddl(&mut self, action: &Action) {
        let may_leave_doubt = matches!(action, Action::CreateTable(_) | Action::AlterTable(_) | Action::Unreadable(_));
        for name in action.touches() {
            self.asked.remove(&name);
            if may_leave_doubt {
                self.ask_again(name);
            }
        }
    }

    /// Has the table looked at in the next [`Self::consult`]. Returns whether there is a server to ask.
    pub fn ask_again(&mut self, name: TableName) -> bool {
        if self.server.is_some() {
            self.touched.push(name);
        }
        self.server.is_some()
    }

    /// Completes the schema at the bookmark: on opening a file, and after DDL.
    pub fn consult(&mut self, history: &mut SchemaHistory, progress: &mut Progress, bookmark: &Bookmark) -> Result<()> {
        let Some(position) = &bookmark.position else { return Ok(()) };
        let here = Here { point: position.point(), position, bookmark, folds_case: history.schema().folds_case() };
        self.consult_file(history, progress, position.point())?;
        self.consult_server(history, progress, here)
    }

    fn consult_file(&mut self, history: &mut SchemaHistory, progress: &mut Progress, here: Coordinates) -> Result<()> {
        if let (None, Some(path)) = (&self.from_file, &self.reading.schema.file) {
            let file = schema_file::SchemaFile { path, reading: &self.reading, source: &self.source };
            let checksum = file.checksum()?;
            let is_new = progress.schema_file != Some(checksum);
            let waiting = if is_new { file.definitions(here, history.schema().name_case())? } else { Vec::new() };
            self.from_file = Some(FromFile { checksum, waiting });
        }
        let Some(file) = &mut self.from_file else { return Ok(()) };
        while let Some((_, record)) = file.waiting.pop_if(|(from, _)| *from <= here) {
            history.complete_with(record);
        }
        if file.waiting.is_empty() {
            progress.schema_file = Some(file.checksum);
        }
        Ok(())
    }

    fn consult_server(&mut self, history: &mut SchemaHistory, progress: &mut Progress, here: Here) -> Result<()> {
        let Some(server) = &mut self.server else { return Ok(()) };
        // All tables are asked for at the first start: one that is altered before its first row is read would else
        // be out of reach.
        let mut wanted = if progress.server_asked {
            self.touched.clone()
        } else {
            Catalog::with(&server.settings, Catalog::tables)?
        };
        wanted.retain(|name| {
            // Labels can be added outside the log, and no table map shows that.
            let may_lack = history.schema().table(name).is_none_or(|table| table.is_uncertain() || table.has_labels());
            may_lack && self.reading.policy.filter.for_table(name, here.folds_case).is_some()
        });
        let records =
            if progress.server_asked { server.tables(&wanted, here)? } else { server.everything(&wanted, here)? };
        for record in records {
            history.complete_with(record);
        }
        self.touched.clear();
        progress.server_asked = true;
        Ok(())
    }

    /// What the server can add to the table of a CREATE ... SELECT, whose rows come before [`Self::consult`] could.
    /// The bookmark is just before its transaction, which ends at `end`.
    pub fn ask_about_new_table(
        &mut self,
        made: &Effect,
        end: Coordinates,
        schema: &Schema,
        bookmark: &Bookmark,
    ) -> Result<Vec<Record>> {
        let (Some(server), Some(position)) = (&mut self.server, &bookmark.position) else { return Ok(Vec::new()) };
        if !made.after.as_ref().is_some_and(|table| table.is_uncertain()) {
            return Ok(Vec::new());
        }
        let here = Here { point: end, position, bookmark, folds_case: schema.folds_case() };
        server.tables(std::slice::from_ref(&made.name), here)
    }

    /// Asks for the tables whose rows do not fit what is known of them.
    pub fn ask_about_maps(
        &mut self,
        descriptions: &[Vec<u8>],
        history: &mut SchemaHistory,
        bookmark: &Bookmark,
    ) -> Result<()> {
        let (Some(server), Some(position)) = (&mut self.server, &bookmark.position) else { return Ok(()) };
        let here = Here { point: position.point(), position, bookmark, folds_case: history.schema().folds_case() };
        for description in descriptions {
            // A map that cannot be read is for the worker to report, in its turn.
            let Ok(map) = TableMap::parse(description, position.format.flavour) else { continue };
            let name = TableName::new(&map.database, &map.table);
            let known = history.schema().table(&name).filter(|table| layout::fits(table, &map)).cloned();
            if known.as_ref().is_some_and(|table| !table.is_uncertain())
                || self.asked.get(&name) == Some(description)
                || self.reading.policy.filter.for_table(&name, here.folds_case).is_none()
            {
                continue;
            }
            for record in server.tables(std::slice::from_ref(&name), here)? {
                let Record::Table { name: found, definition } = &record else { continue };
                if history.schema().key(found) != history.schema().key(&name) || !layout::fits(definition, &map) {
                    continue;
                }
                if known.is_some() { history.complete_with(record) } else { history.record(record) }
            }
            self.asked.insert(name, description.clone());
        }
        Ok(())
    }
}
