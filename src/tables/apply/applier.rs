//! One session on the target, with the changes that wait for their statements.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::log_place::LogPlace;
use super::net_changes::NetChanges;
use super::setback::{Outcome, Setback};
use super::spelling_proofs::Spellings;
use super::tables::{Link, Tables};
use crate::base::error::{Cause, Error, Remedy, Result};
use crate::base::random;
use crate::schema::Schema;
use crate::schema::sql::TableName;
use crate::state::Stamp;
use crate::tables::context::CopyContext;
use crate::tables::ledger::{CopyPosition, Ledger, State};
use crate::tables::remedy::{CHECK_DUMP, REPAIR_COPY, USE_OWN_KIND, warn_of_skip};
use crate::tables::source::{Source, SourceTraits};
use crate::tables::target::Target;

const RUN_ONE_WRITER: Remedy = Remedy::new("Nothing is lost. Run only one, or give each its own CLIENT_ID and tables");

/// A transaction has a lock for each table and index that it defines, and a server has only so many.
pub(super) const MOST_TABLES_AT_ONCE: usize = 100;

pub struct Applier {
    pub(super) context: CopyContext,
    pub(super) target: Box<dyn Target>,
    pub(super) source: Box<dyn Source>,
    pub(super) source_traits: SourceTraits,
    pub(super) ledger: Ledger,
    /// What the next commit writes.
    pub position: CopyPosition,
    pub(super) run: String,
    /// That of the latest resume point.
    pub schema: Arc<Schema>,
    pub(super) tables: Tables,
    /// The clients of the target's other tables, by the names that those have there.
    pub(super) other_owners: HashMap<String, String>,
    pub(super) buffers: BTreeMap<TableName, NetChanges>,
    pub(super) buffered_bytes: usize,
    pub(super) queued: QueuedCascades,
    /// The transaction has changed rows, or will.
    pub(super) has_writes: bool,
    /// A table whose repair has deleted rows, and not yet put all back.
    pub(super) repairing: Option<TableName>,
    /// Whether the source has been asked which tables it has.
    pub(super) is_surveyed: bool,
    /// The tables whose masks are yet to be held against the settings.
    pub(super) unchecked: Vec<TableName>,
    /// Whether a table is watched on the target, for those that this transaction has asked about.
    pub(super) watched: HashMap<TableName, bool>,
    pub(super) spellings: Spellings,
    /// Where the latest change is, for the errors of a restore.
    pub place: LogPlace,
}

/// Deletes whose cascades wait, so that many go in one statement.
#[derive(Default)]
pub(super) struct QueuedCascades {
    /// Each foreign key, with the values that its parent has lost.
    pub deletes: Vec<(Link, Vec<Vec<u8>>)>,
    /// They are all of one table.
    pub parent: Option<TableName>,
    /// Whether they come to the same in any order.
    pub commute: bool,
    /// The tables that they can reach.
    pub reached: HashSet<TableName>,
}

impl Applier {
    /// Fails if the two servers cannot serve a copy. It makes the ledger, and claims nothing yet.
    pub fn connect(context: &CopyContext, stamp: &Stamp, schema: Arc<Schema>) -> Result<Self> {
        let mut target = context.connect()?;
        let mut source = (context.config.open_source)();
        let mark = format!("binferry-{}", random::id());
        target.mark_server(&mark)?;
        let source_traits = source.inspect(&mark)?;
        if !context.is_restore() {
            Ledger::create(&mut *target)?;
        }
        Ok(Self {
            context: context.clone(),
            target,
            source,
            source_traits,
            ledger: Ledger::new(&context.config.client),
            position: CopyPosition::new(stamp.clone()),
            run: String::new(),
            schema,
            tables: Tables::of(Vec::new(), context.config.renames.clone()),
            other_owners: HashMap::new(),
            buffers: BTreeMap::new(),
            buffered_bytes: 0,
            queued: QueuedCascades::default(),
            has_writes: false,
            repairing: None,
            is_surveyed: false,
            unchecked: Vec::new(),
            watched: HashMap::new(),
            spellings: Spellings::default(),
            place: LogPlace::default(),
        })
    }

    pub fn needs_commit(&self) -> bool {
        self.has_writes || self.tables.has_unwritten()
    }

    /// Then a commit should not wait for more.
    pub fn has_changed_tables(&self) -> bool {
        self.tables.has_unwritten()
    }

    pub fn is_repairing(&self) -> bool {
        self.repairing.is_some()
    }

    /// The source would close an idle connection.
    pub fn rest(&mut self) {
        self.source.close();
    }

    /// Writes all that waits, the records and the position, and commits them together.
    pub fn commit(&mut self) -> Outcome<()> {
        self.flush()?;
        let mut unwritten = self.tables.take_unwritten();
        unwritten.retain(|_| !self.context.is_restore());
        // Two names can be one on the target, so those that are gone go first.
        for name in unwritten.iter().filter(|name| self.tables.get(name).is_none()) {
            let target_name = self.target.table_name(&self.context.place(name));
            self.ledger.remove_table(&mut *self.target, &target_name)?;
        }
        for record in unwritten.iter().filter_map(|name| self.tables.get(name)) {
            self.ledger.write_table(&mut *self.target, &self.context.place(&record.name), record)?;
        }
        Ok(self.commit_position()?)
    }

    pub(super) fn commit_position(&mut self) -> Result<()> {
        if !self.context.is_restore() && !self.ledger.write_position(&mut *self.target, &self.run, &self.position)? {
            return Err(self.fenced());
        }
        self.target.commit()?;
        self.has_writes = false;
        self.watched.clear();
        Ok(())
    }

    pub(super) fn fenced(&self) -> Error {
        let config = &self.context.config;
        let problem = format!(
            "another binferry with the client id {} has taken {} over, so this one stops",
            config.client,
            config.target.describe()
        );
        Error::lasting(problem).caused_by(Cause::Fenced).with_remedy(RUN_ONE_WRITER)
    }

    pub(super) fn flush(&mut self) -> Outcome<()> {
        self.run_queued_cascades()?;
        while let Some(name) = self.buffers.keys().next().cloned() {
            self.flush_table(&name)?;
        }
        self.buffered_bytes = 0;
        Ok(())
    }

    pub(super) fn flush_table(&mut self, name: &TableName) -> Outcome<()> {
        let Some(changes) = self.buffers.remove(name) else { return Ok(()) };
        let drifted = changes.write(&mut *self.target).map_err(Setback::of_table(name))?;
        self.note_written(name, drifted);
        Ok(())
    }

    pub(super) fn note_written(&mut self, name: &TableName, drifted: u64) {
        self.note_progress();
        self.tell_remarks(name);
        let Some(table) = self.tables.followed(name).filter(|_| drifted > 0) else { return };
        if let Some(restoring) = self.context.config.restoring.clone() {
            return self.note_misfit(name, restoring.has_skipped);
        }
        // The target may take two keys as one, since its collation is the one that the source has now.
        if table.shape.columns_at(&table.shape.key).iter().any(|column| column.compares_loosely()) {
            self.reload(name, "the copy had a row otherwise than the log says, and its key is text");
        } else {
            self.context.metrics.lock().drifted_rows += drifted;
            self.context.options.warnings.warn_once("drift", name, || {
                let cause = format!("{name} has drifted: the copy had {drifted} of the changed rows otherwise than the source had, and has them right now");
                REPAIR_COPY.after(&cause)
            });
        }
    }

    /// A restore has a row otherwise than the log says.
    fn note_misfit(&mut self, name: &TableName, has_skipped: bool) {
        if has_skipped {
            return warn_of_skip(name, &self.context.options.warnings);
        }
        self.reload(name, "");
        let obstacle = CHECK_DUMP.after(&format!("{}, the log has changed a row that it does not have so", self.place));
        self.tables.change(name, |record| record.obstacle = obstacle);
    }

    /// A large transaction has no commit for long, and is no standstill.
    pub(super) fn note_progress(&self) {
        self.context.metrics.lock().note_progress();
    }

    pub(super) fn is_copied(&self, name: &TableName) -> bool {
        self.context.is_copied(name, &self.schema)
    }

    /// Passes over the table's changes from here on, until it has been loaded again.
    pub(super) fn reload(&mut self, name: &TableName, reason: &str) {
        self.make_pending(name, false, reason);
    }

    /// The same for a cause that could overtake a load in ranges again and again.
    pub(super) fn reload_in_one_piece(&mut self, name: &TableName, reason: &str) {
        let is_loading = self.tables.get(name).is_some_and(|record| record.state.is_loading());
        self.make_pending(name, is_loading, reason);
    }

    fn make_pending(&mut self, name: &TableName, in_one_piece: bool, reason: &str) {
        if self.tables.get(name).is_none_or(|record| record.state.is_pending()) {
            return;
        }
        if self.context.is_restore() {
            self.tables
                .change(name, |record| record.obstacle = USE_OWN_KIND.after(&format!("{}, {reason}", self.place)));
        } else {
            log::warn!("{name} is loaded again, as {reason}");
        }
        self.context.metrics.lock().reloads += 1;
        self.buffers.remove(name);
        self.spellings.forget();
        self.tables.set_state(name, State::Pending { in_one_piece, was_rejected: false });
    }

    pub fn reload_all(&mut self, reason: &str) {
        for name in self.tables.names() {
            self.reload(&name, reason);
        }
        self.is_surveyed = false;
    }

    /// Call this before DDL, with nothing uncommitted. If the DDL commits by itself, a crash can leave these tables
    /// in any form, so the ledger says that they need a load until the next commit says otherwise.
    pub(super) fn announce_ddl(&mut self, names: &[TableName]) -> Result<()> {
        if self.context.is_restore() || self.target.has_transactional_ddl() && names.len() <= MOST_TABLES_AT_ONCE {
            return Ok(());
        }
        for name in names {
            let Some(mut record) = self.tables.get(name).cloned() else { continue };
            record.forget_shapes();
            if !record.state.is_pending() {
                record.state = State::PENDING;
            }
            self.ledger.write_table(&mut *self.target, &self.context.place(name), &record)?;
            self.tables.mark_unwritten(name);
        }
        self.commit_position()
    }

    /// Tells once of each name and value that the target has had to change.
    pub(super) fn tell_remarks(&mut self, name: &TableName) {
        for remark in self.target.take_remarks() {
            self.context.options.warnings.warn_once(&remark, name, || format!("{name}: {remark}"));
        }
    }
}
