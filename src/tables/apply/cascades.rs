//! Carries out what foreign keys did on the source. InnoDB does that beneath the log.
//!
//! binferry gives the target no foreign keys: they would hinder loads, and act on a delete that stands for an update.

use super::applier::Applier;
use super::net_changes::TableWriter;
use super::setback::{Outcome, Setback};
use super::tables::{Followed, Link};
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::ReferentialAction;
use crate::schema::sql::{TableName, same_name};
use crate::tables::feed::{RowFlags, RowMessage};
use crate::tables::model::{Cell, Layout, MaskKind, Tuple};
use crate::tables::target::{MOST_TUPLES, any_of};

/// InnoDB refuses a longer chain.
const MOST_LEVELS: usize = 16;
/// An update that reaches more rows with children of their own has those loaded again.
const MOST_UPDATED_PARENTS: usize = 10_000;

/// One foreign key's work on its table.
struct Work<'a> {
    link: &'a Link,
    table: Followed,
    /// The positions of the foreign key's columns.
    columns: Vec<usize>,
    /// Finds the rows.
    condition: Vec<u8>,
    /// The foreign keys that the work goes on to, each with the positions of its parent's columns.
    below: Vec<(Link, Vec<usize>)>,
    level: usize,
}

impl Applier {
    /// A change must not overtake a cascade that can reach its table, or that looks at its parent's keys.
    #[inline]
    pub(super) fn run_cascades_before(&mut self, name: &TableName, row: &RowMessage) -> Outcome<()> {
        let Some(parent) = &self.queued.parent else { return Ok(()) };
        let has_key = || self.tables.followed(name).is_some_and(|table| !table.shape.key.is_empty());
        let is_reached = self.queued.reached.contains(name);
        let can_wait = if parent == name {
            row.after.is_none() && self.queued.commute && (!is_reached || has_key())
        } else {
            !is_reached
        };
        if can_wait { Ok(()) } else { self.run_queued_cascades() }
    }

    #[inline]
    pub(super) fn cascade(&mut self, parent: &TableName, row: &RowMessage) -> Outcome<()> {
        let Some(before) = row.before.filter(|_| !row.flags.has(RowFlags::NO_CASCADES)) else { return Ok(()) };
        let Some(links) = self.tables.links_to(parent) else { return Ok(()) };
        let layout = self.context.config.layouts.get(row.fingerprint);
        for link in links.iter().filter(|link| action_of(link, row.after.is_some()).is_some()) {
            let Some(positions) = self.parent_positions(link, &layout) else { continue };
            let old = before.project(&positions);
            let new = row.after.map(|after| after.project(&positions));
            if new.iter().chain([&old]).any(|tuple| Tuple(tuple).cells().any(|cell| cell == Cell::Absent)) {
                self.give_up(link, "the log lacks a value that its foreign key refers to");
            } else if Tuple(&old).has_null() || new.as_ref() == Some(&old) {
                continue;
            } else if new.is_some() {
                self.run_queued_cascades()?;
                self.require_settled_order(parent);
                self.follow(link, &[old], new.as_deref().map(Tuple), 0)?;
                self.check_spellings()?;
            } else {
                self.queue_delete(parent, link, old)?;
            }
        }
        Ok(())
    }

    fn queue_delete(&mut self, parent: &TableName, link: &Link, values: Vec<u8>) -> Outcome<()> {
        if self.queued.parent.as_ref() != Some(parent) {
            self.run_queued_cascades()?;
            self.require_settled_order(parent);
            let links = self.links_below(parent);
            self.queued.commute = links.iter().all(|link| !self.disturbs_others(link));
            self.queued.reached = links.into_iter().map(|link| link.child).collect();
            self.queued.parent = Some(parent.clone());
        }
        self.buffered_bytes += values.len() + 2 * size_of::<Vec<u8>>();
        self.has_writes = true;
        match self.queued.deletes.iter_mut().find(|(known, _)| known == link) {
            Some((_, lost)) => lost.push(values),
            None => self.queued.deletes.push((link.clone(), vec![values])),
        }
        Ok(())
    }

    pub(super) fn run_queued_cascades(&mut self) -> Outcome<()> {
        let deletes = std::mem::take(&mut self.queued).deletes;
        for (link, lost) in &deletes {
            lost.chunks(MOST_TUPLES).try_for_each(|values| self.follow(link, values, None, 0))?;
        }
        self.check_spellings()
    }

    /// The foreign keys that a cascade from this table can go by.
    fn links_below(&mut self, parent: &TableName) -> Vec<Link> {
        let mut tables = self.tables.descendants(parent);
        tables.insert(parent.clone());
        tables.iter().filter_map(|name| self.tables.links_to(name)).flat_map(|links| links.to_vec()).collect()
    }

    /// Whether it can write to a column by which another foreign key finds rows of that table, or their children.
    fn disturbs_others(&mut self, link: &Link) -> bool {
        link.cascade.on_delete == Some(ReferentialAction::SetNull) && self.shares_columns(link)
    }

    fn shares_columns(&mut self, link: &Link) -> bool {
        let shares = |columns: &[String]| {
            columns.iter().any(|column| link.cascade.columns.iter().any(|own| same_name(own, column)))
        };
        let mut siblings = self.tables.get(&link.child).into_iter().flat_map(|record| &record.cascades);
        siblings.any(|other| *other != link.cascade && shares(&other.columns))
            || self
                .tables
                .links_to(&link.child)
                .is_some_and(|below| below.iter().any(|next| shares(&next.cascade.parent_columns)))
    }

    /// Where two ways lead to one table, the engine's own order of keys can decide. If so, that table is loaded again.
    fn require_settled_order(&mut self, parent: &TableName) {
        let links = self.links_below(parent);
        let is_reached_twice = |link: &&Link| links.iter().filter(|other| other.child == link.child).count() > 1;
        let writes = |link: &&Link| {
            link.cascade.on_update.is_some() || link.cascade.on_delete == Some(ReferentialAction::SetNull)
        };
        for link in links.iter().filter(is_reached_twice).filter(writes) {
            if self.shares_columns(link) {
                self.give_up(link, "two cascades have reached it, whose order the log does not tell");
            }
        }
    }

    /// Where a parent's rows have the columns that the key refers to. `None`, with the key given up, if their values
    /// cannot be compared with the child's.
    fn parent_positions(&mut self, link: &Link, parent: &Layout) -> Option<Vec<usize>> {
        let child = self.tables.followed(&link.child);
        let position = |(name, child_name): (&String, &String)| {
            let position = parent.position(name)?;
            let mask = &parent.0[position].1;
            let is_alike = |child: &Followed| {
                child.shape.position(child_name).is_some_and(|at| child.shape.columns[at].mask == *mask)
            };
            (*mask != Some(MaskKind::Blank) && child.iter().all(is_alike)).then_some(position)
        };
        let positions =
            link.cascade.parent_columns.iter().zip(&link.cascade.columns).map(position).collect::<Option<Vec<_>>>();
        let positions = positions.filter(|positions| !positions.is_empty());
        if positions.is_none() {
            self.give_up(link, "a cascade may have reached it through columns that are masked or unknown");
        }
        positions
    }

    /// The foreign key's table, and all below it, must be loaded again.
    pub(super) fn give_up(&mut self, link: &Link, reason: &str) {
        for name in self.tables.descendants(&link.child).iter().chain([&link.child]) {
            self.reload_in_one_piece(name, reason);
        }
    }

    /// The parent's rows with the values `olds` were deleted, or have the values `new` now.
    fn follow(&mut self, link: &Link, olds: &[Vec<u8>], new: Option<Tuple>, level: usize) -> Outcome<()> {
        let nulls = null_tuple(link.cascade.columns.len());
        let values = match action_of(link, new.is_some()) {
            Some(ReferentialAction::Cascade) => new,
            Some(ReferentialAction::SetNull) => Some(Tuple(&nulls)),
            None => return Ok(()),
        };
        let Some(work) = self.prepare(link, olds, values.is_some(), level) else { return Ok(()) };
        self.flush_table(&link.child)?;
        self.has_writes = true;
        self.spellings.note_cascade(link);
        // A child that has the new key already was an orphan, or spelled the old one so.
        if let Some(new) = new
            && !self.compares_alike(link)?
            && !self.children_with(&work, new)?.is_empty()
        {
            self.give_up(link, "a row of it may spell the key of a cascade otherwise than its parent");
            return Ok(());
        }
        match values {
            Some(values) => self.update_children(&work, values),
            None => self.delete_children(&work),
        }
    }

    /// Gives up whatever the copy's rows cannot tell. `None` if that leaves nothing to do.
    fn prepare<'a>(&mut self, link: &'a Link, olds: &[Vec<u8>], is_update: bool, level: usize) -> Option<Work<'a>> {
        let is_changed = |name: &String| link.cascade.columns.iter().any(|column| same_name(column, name));
        let goes_on = |next: &&Link| {
            action_of(next, is_update).is_some() && (!is_update || next.cascade.parent_columns.iter().any(is_changed))
        };
        let next_links: Vec<_> =
            self.tables.links_to(&link.child).unwrap_or_default().iter().filter(goes_on).cloned().collect();
        let has_all_rows =
            |table: &Followed| !table.is_loading && table.shape.row_filter.is_empty() && !table.shape.key.is_empty();
        let layout = self.tables.followed(&link.child).filter(has_all_rows).map(|table| table.shape.layout());
        let mut below = Vec::new();
        for next in next_links {
            match &layout {
                Some(layout) if level < MOST_LEVELS => {
                    below.extend(self.parent_positions(&next, layout).map(|positions| (next, positions)))
                }
                _ => self.give_up(
                    &next,
                    &format!("a cascade has gone through {}, of which the copy cannot tell all rows", link.child),
                ),
            }
        }

        let table = self.tables.followed(&link.child)?;
        let columns = table.shape.positions(&link.cascade.columns).unwrap_or_default();
        if let Some(reason) = self.obstacle(&table, &columns, is_update) {
            self.give_up(link, reason);
            return None;
        }
        let mut condition = b"WHERE ".to_vec();
        any_of(&*self.target, &table.shape.columns_at(&columns), olds, &mut condition);
        Some(Work { link, table, columns, condition, below, level })
    }

    fn obstacle(&self, table: &Followed, columns: &[usize], is_update: bool) -> Option<&'static str> {
        let shape = &table.shape;
        let is_input = |&position: &usize| {
            shape.columns.iter().any(|column| column.is_computed_from(&shape.columns[position].name))
        };
        let moves_rows = || is_update && shape.unique_positions().iter().any(|position| columns.contains(position));
        if columns.is_empty() {
            Some("a cascade may have reached it through columns that are masked or unknown")
        } else if is_update && (!shape.row_filter.is_empty() || columns.iter().any(is_input)) {
            Some("a cascade has changed a column that a filter or a generated column may depend on")
        // MySQL's ranges can be older than the stream, and only what is in the log makes up for that.
        } else if table.is_loading && (self.source_traits.flavour == Flavour::MySql || moves_rows()) {
            Some("a cascade has overtaken its load")
        } else {
            None
        }
    }

    fn delete_children(&mut self, work: &Work) -> Outcome<()> {
        let name = &work.link.child;
        let shape = &work.table.shape;
        if work.below.is_empty() {
            let sql =
                [format!("DELETE FROM {} ", self.target.table_name(&work.table.place)).as_bytes(), &work.condition]
                    .concat();
            return self.target.execute(&sql).map(drop).map_err(Setback::of_table(name));
        }
        while self.tables.followed(name).is_some() {
            let rows = self.fetch_children(work, MOST_TUPLES)?;
            let keys: Vec<_> = rows.iter().map(|row| Tuple(row).project(&shape.key)).collect();
            let mut writer = TableWriter { target: &mut *self.target, name: &work.table.place, shape };
            if writer.delete_keys(&keys).map_err(Setback::of_table(name))? < keys.len() as u64 {
                self.give_up(work.link, "a cascade cannot find its rows by their keys");
            }
            for (next, positions) in &work.below {
                let mut lost: Vec<_> = rows.iter().map(|row| Tuple(row).project(positions)).collect();
                lost.retain(|values| !Tuple(values).has_null());
                if !lost.is_empty() {
                    self.follow(next, &lost, None, work.level + 1)?;
                }
            }
            self.note_progress();
            if rows.len() < MOST_TUPLES {
                break;
            }
        }
        Ok(())
    }

    fn update_children(&mut self, work: &Work, values: Tuple) -> Outcome<()> {
        let name = &work.link.child;
        let rows =
            if work.below.is_empty() { Vec::new() } else { self.fetch_children(work, MOST_UPDATED_PARENTS + 1)? };
        let mut sql = Vec::new();
        let writer = TableWriter { target: &mut *self.target, name: &work.table.place, shape: &work.table.shape };
        writer.write_update(work.columns.iter().copied().zip(values.cells()), &mut sql);
        self.spellings.forget_beside(work.link);
        sql.extend_from_slice(&work.condition);
        self.target.execute(&sql).map_err(Setback::of_table(name))?;

        for (next, positions) in &work.below {
            if rows.len() > MOST_UPDATED_PARENTS {
                self.give_up(next, &format!("a cascade has changed too many keys of {name}"));
                continue;
            }
            for row in rows.iter().map(|row| Tuple(row)) {
                let old = row.project(positions);
                let mut new = Vec::new();
                for &position in positions {
                    let changed = work.columns.iter().position(|&column| column == position);
                    changed.map_or(row.cell(position), |index| values.cell(index)).write(&mut new);
                }
                if !Tuple(&old).has_null() && old != new {
                    self.follow(next, &[old], Some(Tuple(&new)), work.level + 1)?;
                }
            }
        }
        Ok(())
    }

    fn children_with(&mut self, work: &Work, values: Tuple) -> Outcome<Vec<Vec<u8>>> {
        if values.has_null() {
            return Ok(Vec::new());
        }
        let mut condition = b"WHERE ".to_vec();
        any_of(&*self.target, &work.table.shape.columns_at(&work.columns), &[values.0], &mut condition);
        let below = vec![(work.link.clone(), work.columns.clone())];
        self.fetch_children(&Work { table: work.table.clone(), columns: Vec::new(), condition, below, ..*work }, 1)
    }

    /// The rows have the table's shape, with only the key and the columns that others refer to.
    fn fetch_children(&mut self, work: &Work, limit: usize) -> Outcome<Vec<Vec<u8>>> {
        let name = &work.link.child;
        let shape = &work.table.shape;
        let is_needed = |position: &usize| {
            shape.key.contains(position) || work.below.iter().any(|(_, positions)| positions.contains(position))
        };
        let needed: Vec<_> = (0..shape.columns.len()).filter(is_needed).collect();
        let clauses = [&work.condition, format!(" LIMIT {limit}").as_bytes()].concat();
        let mut rows = Vec::new();
        let selected = self.target.select(&work.table.place, &shape.columns_at(&needed), &clauses, &mut |found| {
            let mut row = Vec::new();
            for position in 0..shape.columns.len() {
                needed.binary_search(&position).map_or(Cell::Absent, |index| found.cell(index)).write(&mut row);
            }
            rows.push(row);
            Ok(())
        });
        selected.map_err(Setback::of_table(name))?;
        Ok(rows)
    }
}

fn action_of(link: &Link, is_update: bool) -> Option<ReferentialAction> {
    if is_update { link.cascade.on_update } else { link.cascade.on_delete }
}

fn null_tuple(length: usize) -> Vec<u8> {
    let mut tuple = Vec::new();
    (0..length).for_each(|_| Cell::Null.write(&mut tuple));
    tuple
}
