//! The log's rows. They are joined as a copy's are, but for those whose cascades the server must carry out.

use std::sync::LazyLock;

use regex::Regex;

use super::replayer::Replayer;
use super::staged_table::{StagedTable, TypedDocument};
use super::waiting_changes::WaitingChanges;
use crate::base::error::{Error, Result};
use crate::binlog::little_endian;
use crate::change::{EmitResult, Image, Origin, RowChange, TablePlan, UnfitValues};
use crate::schema::sql::TableName;
use crate::tables::apply::{RESTORE_BUFFER_BYTES, TableWriter};
use crate::tables::model::{Cell, Tuple};
use crate::tables::remedy::{CHECK_DUMP, warn_of_skip};
use crate::tables::restore::request::place_of;
use crate::tables::source::naming;
use crate::tables::target::{Attempt, Target};

static COUNTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\n\) ENGINE=\w+ AUTO_INCREMENT=([0-9]+)").expect("the pattern is valid"));

impl Replayer<'_> {
    #[inline]
    pub fn take_row(&mut self, origin: &Origin, change: &RowChange) -> EmitResult {
        self.end_undoing()?;
        let name = &*change.table.name;
        if change.table.layout.sequence {
            return Ok(self.set_sequence(name, change.after)?);
        } else if !self.tables.contains_key(name) && self.is_built(name) {
            let table = self.open_table(change.table, origin)?;
            self.tables.insert(name.clone(), table);
        }
        let Some(table) = self.tables.get_mut(name).filter(|_| self.inventory.can_build(name)) else {
            self.inventory.note_change(name);
            return Ok(());
        };
        let mut cells = Vec::with_capacity(512);
        change.before.iter().try_for_each(|image| table.write_image(image, &mut cells))?;
        let middle = cells.len();
        change.after.iter().try_for_each(|image| table.write_image(image, &mut cells))?;
        let (before, after) =
            (change.before.map(|_| Tuple(&cells[..middle])), change.after.map(|_| Tuple(&cells[middle..])));
        let cascades = !origin.skips_foreign_keys && !origin.logs_cascades && table.cascades(before, after);
        let documents = match change.after.zip(after) {
            Some((image, row)) => table.typed_documents(&image, row)?,
            None => Vec::new(),
        };
        if documents.iter().any(|typed| typed.expression.is_none())
            && self.request.options.policy.unfit_values != UnfitValues::Substitute
        {
            return Err(Error::lasting(format!(
                "a JSON value of {name} at {} has a type that no SQL writes; set UNFIT_VALUES=substitute to have it as a string",
                place_of(origin)
            ))
            .into());
        }
        let proof = match change.after.zip(after).filter(|_| !table.has_diverged) {
            Some((image, row)) => table.proof_of_zone(&self.session.server, &image, row)?,
            None => None,
        };
        if let Some(proof) = proof {
            self.write_at_once(name, [before, after], &documents, cascades, origin)?;
            return Ok(self.require_same_zone(name, &proof, origin)?);
        } else if cascades
            || !documents.is_empty()
            || table.has_diverged
            || Tuple(&cells).cells().any(|cell| cell == Cell::Absent)
        {
            return Ok(self.write_at_once(name, [before, after], &documents, cascades, origin)?);
        }
        let changes =
            table.changes.get_or_insert_with(|| WaitingChanges::new(table.table.clone(), table.replaces_rows));
        self.buffered_bytes += changes.add(before, after);
        if self.buffered_bytes as u64 > RESTORE_BUFFER_BYTES {
            self.flush(|| place_of(origin))?;
            self.session.server.commit().map_err(Error::from)?;
        }
        Ok(())
    }

    #[cold]
    fn open_table(&mut self, plan: &TablePlan, origin: &Origin) -> Result<StagedTable> {
        let name = &*plan.name;
        let table = StagedTable::of(plan, self.staging.place(name), self.session.can_insert_history());
        let misfit = || {
            Error::lasting(format!("the rows of {name} at {} do not fit its definition", place_of(origin)))
                .with_remedy(CHECK_DUMP)
        };
        let mut table = table.ok_or_else(misfit)?;
        self.session.set_for_rows(false)?;
        let found = self.session.server.describe(&table.table.place)?.ok_or_else(misfit)?;
        table.replaces_rows |= found.keys.len() != table.unique_indexes();
        table.has_diverged = self.survey.inventory.diverged.contains(name);
        for child in self.inventory.children(name, |reference| reference.cascades) {
            if self.selection.built.contains(&child) {
                let sql = format!(
                    "SELECT referenced_column_name FROM information_schema.key_column_usage WHERE {} AND referenced_table_name IS NOT NULL",
                    naming(&self.staging.place(&child))
                );
                let columns = self.session.server.rows(&sql)?.concat();
                let shape = &table.table.shape;
                let referenced = table.referenced.get_or_insert_default();
                referenced.extend(columns.iter().filter_map(|column| shape.position(column)));
                // Any column may be the input of a generated one.
                if columns.iter().any(|column| shape.hidden.contains(column)) {
                    referenced.extend(0..shape.columns.len());
                }
            }
        }
        Ok(table)
    }

    fn write_at_once(
        &mut self,
        name: &TableName,
        [before, after]: [Option<Tuple>; 2],
        documents: &[TypedDocument],
        cascades: bool,
        origin: &Origin,
    ) -> Result<()> {
        self.flush(|| place_of(origin))?;
        self.session.set_for_rows(cascades)?;
        let (table, server) = (&self.tables[name], &mut self.session.server);
        let is_whole = |row: Tuple| row.cells().all(|cell| cell != Cell::Absent);
        let fits = match (before, after, table.statement(server, [before, after], documents)) {
            (None, Some(row), _) if is_whole(row) && documents.is_empty() => {
                TableWriter { target: server, name: &table.table.place, shape: &table.table.shape }
                    .put(&[row])
                    .map(|replaced| replaced == 0)
            }
            // The server counts only a row that changes, which a partial image does not tell.
            (Some(row), Some(_), Some(sql)) if !is_whole(row) => server.execute(&sql).map(|_| true),
            (_, _, Some(sql)) => server.execute(&sql).map(|count| count > 0),
            (_, _, None) => Ok(true),
        };
        self.judge(name, fits, &|| place_of(origin))
    }

    fn require_same_zone(&mut self, name: &TableName, proof: &[u8], origin: &Origin) -> Result<()> {
        if !self.session.value(&String::from_utf8_lossy(proof))?.is_empty() {
            return Ok(());
        }
        let problem = format!("{name} has a generated value that the source worked out in another time zone than UTC");
        if self.request.options.policy.unfit_values == UnfitValues::Substitute {
            self.request.options.warnings.warn_once("zoned", name, || format!("{problem}; it gets that of UTC"));
            return Ok(());
        }
        Err(Error::lasting(format!(
            "{problem}, at {}; restore it into SQLite or PostgreSQL, or set UNFIT_VALUES=substitute to have that of UTC",
            place_of(origin)
        )))
    }

    fn judge(&self, name: &TableName, fits: Attempt<bool>, place: &dyn Fn() -> String) -> Result<()> {
        if fits.map_err(|failure| self.explain(failure, &format!("a row of {name} that is logged by {}", place())))? {
            return Ok(());
        } else if self.request.options.skipped.is_empty() {
            let problem = format!(
                "{name} cannot be restored: by {}, the log has changed a row that it does not have so",
                place()
            );
            return Err(Error::lasting(problem).with_remedy(CHECK_DUMP));
        }
        warn_of_skip(name, &self.request.options.warnings);
        Ok(())
    }

    /// Writes the changes that wait. `place` is where the log has been read to.
    pub fn flush(&mut self, place: impl Fn() -> String) -> Result<()> {
        if std::mem::take(&mut self.buffered_bytes) == 0 {
            return Ok(());
        }
        self.session.set_for_rows(false)?;
        let waiting = self
            .tables
            .iter_mut()
            .filter_map(|(name, table)| table.changes.take().map(|changes| (name.clone(), changes)));
        for (name, changes) in waiting.collect::<Vec<_>>() {
            let fits = changes.write(&mut self.session.server).map(|drifted| drifted == 0);
            self.judge(&name, fits, &place)?;
        }
        Ok(())
    }

    /// Call this with no changes waiting, before these tables are defined anew. A row that came and went was never
    /// written, so their counters must be told of it.
    pub fn close_tables(&mut self, keys: &[TableName]) -> Result<()> {
        for (name, table) in self.tables.drain().filter(|(_, table)| table.highest_id > 0) {
            let highest = self.highest_ids.entry(name).or_default();
            *highest = table.highest_id.max(*highest);
        }
        for key in keys {
            let Some(highest) = self.highest_ids.remove(key).filter(|_| self.is_built(key)) else { continue };
            let place = self.staging.place(key);
            let definition = self.session.definition_of(&place)?;
            let counter = COUNTER.captures(&definition);
            if counter.and_then(|found| found[1].parse().ok()).unwrap_or(1) <= highest {
                self.session.run(format!(
                    "ALTER TABLE {} AUTO_INCREMENT = {}",
                    place.quoted(),
                    highest.saturating_add(1)
                ))?;
            }
        }
        Ok(())
    }

    /// The log has a sequence's whole state, as a row of integers.
    fn set_sequence(&mut self, name: &TableName, row: Option<Image>) -> Result<()> {
        let Some(row) = row.filter(|_| self.is_built(name)) else { return Ok(()) };
        let signed = |raw: &[u8]| {
            let unused = 64 - 8 * raw.len().clamp(1, 8);
            ((little_endian(raw) << unused).cast_signed() >> unused).to_string()
        };
        let cells: Vec<_> = (0..row.cells.len()).filter_map(|column| row.raw(column)).collect();
        // The first four have the sequence's own type, which the log does not name.
        let type_of_first = format!(
            "SELECT column_type FROM information_schema.columns WHERE {} AND ordinal_position = 1",
            naming(&self.staging.place(name))
        );
        let is_unsigned = cells.iter().take(4).any(|raw| raw.last() >= Some(&0x80))
            && self.session.value(&type_of_first)?.contains("unsigned");
        let spelled = |(column, raw): (usize, &&[u8])| {
            if is_unsigned && column < 4 { little_endian(raw).to_string() } else { signed(raw) }
        };
        let values: Vec<_> = cells.iter().enumerate().map(spelled).collect();
        self.session.set_for_rows(false)?;
        let written = self.session.run(format!(
            "INSERT INTO {} VALUES ({})",
            self.staging.place(name).quoted(),
            values.join(",")
        ));
        written.map(drop).map_err(|failure| self.explain(failure, &format!("a state of the sequence {name}")))
    }

    /// What the source has rolled back stays only in the tables that have no transactions.
    #[inline]
    pub fn end_undoing(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_undoing) {
            self.session.run("ROLLBACK TO SAVEPOINT undone")?;
        }
        Ok(())
    }
}
