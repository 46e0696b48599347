//! Decides when the dump and the server are asked, and adds what they give to the schema.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::live_server::{Answer, LiveServer, Lookup};
use super::need::{may_lack_something, needs_older_definitions};
use super::past::PastCursor;
use super::schema_file::{Dating, SchemaFile};
use super::timeline::DatedRecord;
use crate::base::error::Result;
use crate::binlog::position::{Bookmark, Bound, Coordinates};
use crate::binlog::table_map::TableMap;
use crate::input::options::ReadOptions;
use crate::input::reader::ScannedTransaction;
use crate::input::source::{SegmentRange, SourceSettings};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Action;
use crate::schema::{Effect, Record, Schema, SchemaHistory, fit};

/// What the schema at a resume point has taken in. It is in the checkpoint, so it is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResolverProgress {
    /// The checksum of the schema file.
    pub schema_file: Option<u32>,
    /// Whether the live server has been asked for all its tables.
    pub server_asked: bool,
    /// The filter's fingerprint at that time, if cascades were published. Those need a table before its first row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_under: Option<u32>,
}

enum FilePhase {
    /// There is no file, or reading has not yet found its first position.
    Unread,
    /// It could not be used. It is tried again by the next run, and once the log has come to this place.
    OutOfReach(Option<Bound>),
    /// `waiting` has the definitions that hold only from a later point on, last first.
    Read { checksum: u32, waiting: Vec<DatedRecord> },
}

pub struct SchemaResolver {
    options: ReadOptions,
    source: SourceSettings,
    past: Option<PastCursor>,
    file: FilePhase,
    server: Option<LiveServer>,
    /// All that the server showed at the first start. To use it takes a read of the whole backlog, so it waits until the
    /// scan needs it or has caught up.
    first_answer: Option<Answer>,
    /// For each table, the last table map that the server was asked about since the last DDL on it.
    asked: HashMap<TableName, Vec<u8>>,
    /// Tables that DDL has touched, or whose definition has proved stale.
    touched: Vec<TableName>,
    filter_of_cascades: Option<u32>,
}

impl SchemaResolver {
    pub fn new(options: &ReadOptions, source: &SourceSettings) -> Self {
        Self {
            options: options.clone(),
            source: source.clone(),
            past: options.schema.past.clone().map(|past| PastCursor::new(past, options.policy.clone())),
            file: FilePhase::Unread,
            server: options.schema.server.clone().map(|settings| LiveServer::new(settings, options, source)),
            first_answer: None,
            asked: HashMap::new(),
            touched: Vec::new(),
            filter_of_cascades: (options.policy.publishes_cascades && options.schema.server.is_some())
                .then(|| options.policy.filter.fingerprint()),
        }
    }

    pub fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// Part of the log was skipped, or another history begins.
    pub fn forget(&mut self) {
        if let Some(past) = &mut self.past {
            past.forget();
        }
        if let FilePhase::Read { waiting, .. } = &mut self.file {
            waiting.clear();
        }
        if let Some(server) = &mut self.server {
            server.forget();
        }
        self.first_answer = None;
        self.asked.clear();
    }

    pub fn note_ddl(&mut self, action: &Action) {
        let may_leave_blanks = matches!(action, Action::CreateTable(_) | Action::AlterTable(_) | Action::Unreadable(_));
        for name in action.touches() {
            self.asked.remove(&name);
            if may_leave_blanks {
                self.ask_again(name);
            }
        }
    }

    /// Has the server asked about the table in the next [`Self::resolve`].
    pub fn ask_again(&mut self, name: TableName) {
        if self.has_server() {
            self.touched.push(name);
        }
    }

    /// Adds what a state had at the bookmark. It is called before each transaction.
    #[inline]
    pub fn recall(&mut self, history: &mut SchemaHistory, bookmark: &Bookmark) -> Result<()> {
        match (&mut self.past, &bookmark.position) {
            (Some(past), Some(position)) => past.recall(history, position),
            _ => Ok(()),
        }
    }

    /// Completes the schema at the bookmark. It is called on opening a file, and after DDL.
    pub fn resolve(
        &mut self,
        history: &mut SchemaHistory,
        progress: &mut ResolverProgress,
        bookmark: &Bookmark,
    ) -> Result<()> {
        self.recall(history, bookmark)?;
        let Some(lookup) = Lookup::at(bookmark, history.schema()) else { return Ok(()) };
        self.take_from_file(history, progress, lookup)?;
        self.take_from_server(history, progress, lookup)
    }

    fn take_from_file(
        &mut self,
        history: &mut SchemaHistory,
        progress: &mut ResolverProgress,
        lookup: Lookup,
    ) -> Result<()> {
        let here = lookup.at;
        if matches!(&self.file, FilePhase::OutOfReach(Some(place)) if place.is_reached_by(lookup.bookmark)) {
            self.file = FilePhase::Unread;
        }
        if let (FilePhase::Unread, Some(path)) = (&self.file, &self.options.schema.file) {
            let file = SchemaFile { path, options: &self.options, source: &self.source };
            let checksum = file.checksum()?;
            let is_new = progress.schema_file != Some(checksum);
            let dating =
                if is_new { file.definitions(here, history.schema().name_case())? } else { Dating::Placed(Vec::new()) };
            self.file = match dating {
                Dating::Placed(waiting) => FilePhase::Read { checksum, waiting },
                Dating::OutOfReach(place) => {
                    FilePhase::OutOfReach(place.filter(|place| !place.is_reached_by(lookup.bookmark)))
                }
            };
        }
        let FilePhase::Read { checksum, waiting } = &mut self.file else { return Ok(()) };
        while let Some(due) = waiting.pop_if(|dated| dated.holds_from <= here) {
            history.complete_with(due.record);
        }
        if waiting.is_empty() {
            progress.schema_file = Some(*checksum);
        }
        Ok(())
    }

    fn take_from_server(
        &mut self,
        history: &mut SchemaHistory,
        progress: &mut ResolverProgress,
        lookup: Lookup,
    ) -> Result<()> {
        if self.filter_of_cascades.is_some() && progress.asked_under != self.filter_of_cascades {
            (progress.server_asked, progress.asked_under) = (false, self.filter_of_cascades);
        }
        if !progress.server_asked && self.first_answer.is_none() {
            self.ask_for_everything(history, progress, lookup)?;
        }
        let wanted = self.lacking(self.touched.clone(), history.schema());
        if !wanted.is_empty() {
            self.take_first_answer(history, progress, lookup.bookmark)?;
        }
        let Some(server) = &mut self.server else { return Ok(()) };
        for record in server.tables(&wanted, lookup)? {
            history.complete_with(record);
        }
        self.touched.clear();
        Ok(())
    }

    /// Those of the tables that are published, and to whose definitions the server may add.
    fn lacking(&self, mut names: Vec<TableName>, schema: &Schema) -> Vec<TableName> {
        names.retain(|name| may_lack_something(name, schema, &self.options.policy.filter));
        names
    }

    /// All tables are asked for at the first start, since one that is altered before its first row is read is out of
    /// reach by then.
    fn ask_for_everything(
        &mut self,
        history: &mut SchemaHistory,
        progress: &mut ResolverProgress,
        lookup: Lookup,
    ) -> Result<()> {
        let Some(server) = &self.server else { return Ok(()) };
        let answer = server.everything(&self.lacking(server.table_names()?, history.schema()))?;
        // Any statement may copy a masked column of any table.
        if self.options.policy.masks.is_empty() && answer.is_from_after(lookup.at, &lookup.position.log) {
            self.first_answer = Some(answer);
        } else if let Some(server) = &mut self.server {
            for record in server.take_back(&answer, lookup)?.into_iter().flatten() {
                history.complete_with(record);
            }
            progress.server_asked = true;
        }
        Ok(())
    }

    /// Whether [`Self::take_first_answer`] must come before this transaction.
    #[inline]
    pub fn needs_first_answer(
        &self,
        scanned: &ScannedTransaction,
        ranges: impl FnOnce() -> Vec<SegmentRange>,
        schema: &Schema,
    ) -> Result<bool> {
        let Some(answer) = &self.first_answer else { return Ok(false) };
        if answer.is_from_before(scanned.transaction.end) {
            return Ok(true);
        }
        if !scanned.has_ddl && !scanned.has_statements && scanned.new_maps.is_empty() {
            return Ok(false);
        }
        needs_older_definitions(answer, scanned, &ranges(), schema, &self.options.policy.filter)
    }

    /// Adds the server's first answer to the schema at the bookmark, if it is still waiting.
    pub fn take_first_answer(
        &mut self,
        history: &mut SchemaHistory,
        progress: &mut ResolverProgress,
        bookmark: &Bookmark,
    ) -> Result<()> {
        let lookup = Lookup::at(bookmark, history.schema());
        let (Some(server), Some(answer), Some(lookup)) = (&mut self.server, &self.first_answer, lookup) else {
            return Ok(());
        };
        // It is taken before the first transaction that follows it, so only the start of a file can lie between.
        let records = if answer.is_from_before(lookup.at) {
            Some(answer.records.clone())
        } else {
            server.take_back(answer, lookup)?
        };
        for record in records.into_iter().flatten() {
            history.complete_with(record);
        }
        self.first_answer = None;
        progress.server_asked = true;
        Ok(())
    }

    /// What the server can add to the table of a CREATE ... SELECT, whose rows come before [`Self::resolve`] could.
    /// The bookmark is just before its transaction, which ends at `end`.
    pub fn ask_about_new_table(
        &mut self,
        made: &Effect,
        end: Coordinates,
        schema: &Schema,
        bookmark: &Bookmark,
    ) -> Result<Vec<Record>> {
        let is_uncertain = made.after.as_ref().is_some_and(|table| table.is_uncertain());
        match (&mut self.server, Lookup::at(bookmark, schema)) {
            (Some(server), Some(lookup)) if is_uncertain => {
                server.tables(std::slice::from_ref(&made.name), Lookup { at: end, ..lookup })
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Asks for the tables whose rows do not fit what is known of them.
    pub fn ask_about_maps(
        &mut self,
        descriptions: &[Vec<u8>],
        history: &mut SchemaHistory,
        bookmark: &Bookmark,
    ) -> Result<()> {
        let (Some(server), Some(lookup)) = (&mut self.server, Lookup::at(bookmark, history.schema())) else {
            return Ok(());
        };
        for description in descriptions {
            // A map that cannot be read is for the worker to report, in its turn.
            let Ok(map) = TableMap::parse(description, lookup.position.format.flavour) else { continue };
            let name = TableName::new(&map.database, &map.table);
            let known = history.schema().table(&name).filter(|table| fit::fits(table, &map)).cloned();
            let policy = &self.options.policy;
            let is_needed = policy.filter.for_table(&name, lookup.folds_case).is_some()
                || policy.publishes_cascades && history.schema().children_of(&name).next().is_some();
            if known.as_ref().is_some_and(|table| !table.is_uncertain())
                || self.asked.get(&name) == Some(description)
                || !is_needed
            {
                continue;
            }
            for record in server.tables(std::slice::from_ref(&name), lookup)? {
                let Record::Table { name: found, definition } = &record else { continue };
                if history.schema().key(found) != history.schema().key(&name) || !fit::fits(definition, &map) {
                    continue;
                }
                if known.is_some() {
                    history.complete_with(record);
                } else {
                    history.record(record);
                }
            }
            self.asked.insert(name, description.clone());
        }
        Ok(())
    }
}
