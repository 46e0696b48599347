//! What DDL did to each table over a stretch of the log, and so for which rows a later definition is good.

use std::collections::HashMap;
use std::sync::Arc;

use crate::binlog::position::Coordinates;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Action, Alter, Alteration, Ddl, ForeignKey, Index, IndexKind, KeyPart};
use crate::schema::{Context, Record, TableDef};

enum Change {
    /// The columns may have changed, by a statement of this kind.
    Columns(String),
    /// Only keys or options did.
    Keys(KeyChange),
    RenamedTo(TableName),
    RenamedFrom(TableName),
}

#[derive(Default)]
struct KeyChange {
    changes_primary_key: bool,
    changes_engine: bool,
    dropped_indexes: Vec<String>,
    added_unique_keys: Vec<Index>,
    added_foreign_keys: Vec<ForeignKey>,
    drops_constraint: bool,
}

struct Entry {
    /// Where its statement ends.
    end: Coordinates,
    /// Orders all entries, those of one statement too.
    order: usize,
    name: TableName,
    change: Change,
}

/// What stands between a row and a later definition of its table.
#[derive(Debug, PartialEq, Eq)]
pub struct BlockingChange {
    /// Such as `ALTER TABLE`.
    pub kind: String,
    pub end: Coordinates,
}

pub struct DatedRecord {
    pub holds_from: Coordinates,
    pub record: Record,
}

#[derive(Default)]
pub struct Timeline {
    folds_case: bool,
    /// By names in lower case, so that DDL which may be about a table is never overlooked.
    entries: HashMap<TableName, Vec<Entry>>,
    count: usize,
    dropped_databases: HashMap<String, Coordinates>,
    /// Where the last accepted gap ends; anything may have changed in it.
    pub last_gap: Coordinates,
}

fn folded(name: &TableName) -> TableName {
    TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
}

impl KeyChange {
    fn of(alter: &Alter) -> Self {
        let mut change = Self {
            changes_engine: alter.options.engine.is_some(),
            drops_constraint: !alter.foreign_keys.dropped.is_empty(),
            ..Self::default()
        };
        for step in &alter.steps {
            match step {
                Alteration::AddIndex { index, .. } if index.kind == IndexKind::Primary => {
                    change.changes_primary_key = true
                }
                Alteration::AddIndex { index, .. } if index.kind == IndexKind::Unique => {
                    change.added_unique_keys.push(index.clone())
                }
                Alteration::DropIndex(name) if name.eq_ignore_ascii_case("PRIMARY") => {
                    change.changes_primary_key = true
                }
                Alteration::DropIndex(name) => change.dropped_indexes.push(name.clone()),
                Alteration::AddForeignKey(key) => change.added_foreign_keys.push(key.clone()),
                _ => {}
            }
        }
        change
    }

    /// Leaves in a definition from after the change only what also held before it.
    fn undo(&self, table: &mut TableDef) {
        if self.changes_primary_key {
            table.indexes.retain(|index| index.kind != IndexKind::Primary);
        }
        for index in &mut table.indexes {
            index.may_repeat |= self.added_unique_keys.iter().any(|added| added.has_columns_of(index));
        }
        self.added_foreign_keys.iter().for_each(|key| table.take_back_foreign_key(key));
        table.may_lack_keys |= self.drops_constraint;
        if self.changes_engine {
            table.engine = None;
        }
        // A dropped index may have had a hidden hash column, which earlier rows then hold.
        table.indexes.extend(self.dropped_indexes.iter().map(|name| Index {
            name: name.clone(),
            kind: IndexKind::Unique,
            parts: table.columns.iter().take(1).map(|column| KeyPart::whole(&column.name)).collect(),
            using_hash: true,
            without_overlaps: false,
            may_repeat: true,
        }));
    }
}

impl Timeline {
    pub fn new(folds_case: bool) -> Self {
        Self { folds_case, ..Self::default() }
    }

    pub fn note(&mut self, ddl: &Ddl, context: &Context, end: Coordinates) {
        match &ddl.action {
            // If it did make the table, then whatever removed the one before is on record.
            Action::CreateTable(create) if context.may_have_found(create) => {}
            Action::Rename { pairs, if_exists: false } => {
                for (from, to) in pairs {
                    self.push_rename(from, to, end);
                }
            }
            Action::AlterTable(alter) if alter.keeps_columns() => {
                self.push(&alter.name, Change::Keys(KeyChange::of(alter)), end);
                for other in alter.split_off.iter().chain(&alter.absorbed) {
                    self.push(other, Change::Columns(ddl.kind.to_string()), end);
                }
                if let Some(to) = alter.new_name.as_ref().filter(|to| **to != alter.name) {
                    self.push_rename(&alter.name, to, end);
                }
            }
            action => {
                for name in action.touches() {
                    self.push(&name, Change::Columns(ddl.kind.to_string()), end);
                }
            }
        }
        if let Action::DropDatabase(name) | Action::CreateDatabase { name, or_replace: true, .. } = &ddl.action {
            self.dropped_databases.insert(name.to_lowercase(), end);
        }
    }

    fn push_rename(&mut self, from: &TableName, to: &TableName, end: Coordinates) {
        self.push(from, Change::RenamedTo(to.clone()), end);
        // Both halves are one step.
        self.count -= 1;
        self.push(to, Change::RenamedFrom(from.clone()), end);
    }

    fn push(&mut self, name: &TableName, change: Change, end: Coordinates) {
        self.count += 1;
        self.entries.entry(folded(name)).or_default().push(Entry {
            end,
            order: self.count,
            name: name.clone(),
            change,
        });
    }

    fn entries_of(&self, name: &TableName) -> &[Entry] {
        self.entries.get(&folded(name)).map_or(&[], Vec::as_slice)
    }

    fn is_surely_about(&self, entry: &Entry, name: &TableName) -> bool {
        self.folds_case || entry.name == *name
    }

    fn last_drop(&self, name: &TableName) -> Coordinates {
        self.dropped_databases.get(&name.database.to_lowercase()).copied().unwrap_or_default()
    }

    /// The name that a table has at the end, if its columns have stayed as they were at `here`.
    pub fn name_at_end(&self, name: &TableName, here: Coordinates) -> Result<TableName, BlockingChange> {
        if self.last_gap > here {
            return Err(BlockingChange { kind: "gap".into(), end: self.last_gap });
        }
        let mut name = name;
        let mut order = 0;
        loop {
            if self.last_drop(name) > here {
                return Err(BlockingChange { kind: "DROP DATABASE".into(), end: self.last_drop(name) });
            }
            let entries = self.entries_of(name);
            let next = entries.partition_point(|entry| entry.end <= here || entry.order <= order);
            let Some(entry) = entries.get(next) else { return Ok(name.clone()) };
            order = entry.order;
            match &entry.change {
                Change::Keys(_) => {}
                Change::RenamedTo(to) if self.is_surely_about(entry, name) => name = to,
                Change::Columns(kind) => return Err(BlockingChange { kind: kind.clone(), end: entry.end }),
                _ => return Err(BlockingChange { kind: "RENAME TABLE".into(), end: entry.end }),
            }
        }
    }

    /// Whether the last that the log shows of a name is its rename. If a table has that name all the same, it was a
    /// temporary table that was renamed.
    pub fn ends_with_rename(&self, name: &TableName) -> bool {
        self.entries_of(name)
            .last()
            .is_some_and(|entry| matches!(entry.change, Change::RenamedTo(_)) && self.is_surely_about(entry, name))
    }

    /// Takes a definition from the end back towards `here`, as far as it holds, and gives its form there. A definition
    /// that may be from any time cannot follow renames.
    pub fn take_back(&self, record: Record, here: Coordinates, follows_renames: bool) -> DatedRecord {
        let (mut name, mut definition) = match record {
            Record::Table { name, definition } => (name, definition),
            Record::Database { ref name, .. } => {
                let last = self.entries_of(&TableName::new(name, "")).last();
                let holds_from = last.map_or(self.last_gap, |entry| entry.end.max(self.last_gap));
                return DatedRecord { holds_from, record };
            }
            _ => return DatedRecord { holds_from: self.last_gap, record },
        };
        let mut order = usize::MAX;
        let holds_from = loop {
            let barrier = self.last_gap.max(self.last_drop(&name));
            let entries = self.entries_of(&name);
            let Some(entry) = entries[..entries.partition_point(|entry| entry.order < order)].last() else {
                break barrier;
            };
            if entry.end <= barrier.max(here) {
                break barrier.max(entry.end);
            }
            order = entry.order;
            match &entry.change {
                Change::Keys(change) => change.undo(Arc::make_mut(&mut definition)),
                Change::RenamedFrom(old)
                    if follows_renames && self.is_surely_about(entry, &name) && self.last_drop(old) < entry.end =>
                {
                    name = old.clone();
                }
                _ => break entry.end,
            }
        };
        for index in (0..definition.cascades.len()).filter(|_| follows_renames) {
            let parent = self.name_at(&definition.cascades[index].parent, holds_from.max(here)).clone();
            if parent != definition.cascades[index].parent {
                Arc::make_mut(&mut definition).cascades[index].parent = parent;
            }
        }
        DatedRecord { holds_from, record: Record::Table { name, definition } }
    }

    /// The name that a table had at a place, whatever else has changed since.
    fn name_at<'a>(&'a self, mut name: &'a TableName, place: Coordinates) -> &'a TableName {
        let mut order = usize::MAX;
        loop {
            let mut later = self.entries_of(name).iter().rev().filter(|entry| entry.order < order && entry.end > place);
            let rename = later.find_map(|entry| match &entry.change {
                Change::RenamedFrom(old) if self.is_surely_about(entry, name) => Some((old, entry.order)),
                _ => None,
            });
            let Some(found) = rename else { return name };
            (name, order) = found;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::sql::{Cursor, Dialect};

    const START: Coordinates = Coordinates::new(1, 0);

    /// Statement N ends at offset N of file 1.
    fn timeline(statements: &str) -> Timeline {
        let mut timeline = Timeline::new(false);
        let mysql = Dialect { flavour: crate::binlog::format::Flavour::MySql, ..Dialect::PLAIN };
        let context = Context { surely_created: false, ..Context::outside_log(mysql) };
        for (sql, end) in statements.split(';').zip(1..) {
            let ddl = Ddl::parse(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d")).unwrap();
            timeline.note(&ddl, &context, Coordinates::new(1, end));
        }
        timeline
    }

    #[test]
    fn only_ddl_that_can_change_a_column_is_in_the_way() {
        for (statements, expected) in [
            ("ALTER TABLE t ADD INDEX (v), ENGINE=InnoDB; DROP INDEX v ON t; ALTER TABLE other ADD c INT", Ok("t")),
            ("ALTER TABLE t COMMENT 'x', RENAME u; RENAME TABLE u TO v", Ok("v")),
            ("RENAME TABLE t TO old, new TO t", Ok("old")),
            ("RENAME TABLE t TO x, u TO t, x TO u", Ok("u")),
            ("CREATE INDEX i ON t (v); ALTER TABLE t ADD c INT", Err(2)),
            ("RENAME TABLE t TO u; ALTER TABLE u CONVERT TO CHARSET latin1", Err(2)),
            ("ALTER TABLE t ADD SYSTEM VERSIONING", Err(1)),
            ("RENAME TABLE T TO u", Err(1)),
            ("DROP DATABASE d", Err(1)),
        ] {
            let timeline = timeline(statements);
            let start = TableName::new("d", "t");
            let found = timeline.name_at_end(&start, START);
            assert_eq!(
                found.as_ref().map(|name| name.table.as_str()).map_err(|change| change.end.offset),
                expected,
                "{statements}"
            );
            if let Ok(name) = found {
                let dated = timeline.take_back(Record::Table { name, definition: Arc::default() }, START, true);
                assert!(dated.holds_from <= START, "{statements}");
                assert!(matches!(dated.record, Record::Table { name, .. } if name == start), "{statements}");
            }
        }
    }

    #[test]
    fn a_later_definition_holds_from_the_last_change_of_its_columns() {
        for (statements, last_gap, follows_renames, holds_from) in [
            ("ALTER TABLE other ADD c INT", 0, true, 0),
            ("ALTER TABLE t ADD c INT; ALTER TABLE t ADD d INT; CREATE INDEX i ON t (c)", 0, true, 2),
            ("ALTER TABLE old ADD c INT; RENAME TABLE old TO t", 0, true, 1),
            ("ALTER TABLE old ADD c INT; RENAME TABLE old TO t", 0, false, 2),
            ("CREATE TABLE IF NOT EXISTS t (c INT)", 0, true, 0),
            ("DROP DATABASE d; CREATE DATABASE d", 0, true, 1),
            ("ALTER TABLE t ADD c INT", 5, true, 5),
        ] {
            let mut timeline = timeline(statements);
            timeline.last_gap = Coordinates::new(1, last_gap);
            let record = Record::Table { name: TableName::new("d", "t"), definition: Arc::default() };
            assert_eq!(
                timeline.take_back(record, START, follows_renames).holds_from.offset,
                holds_from,
                "{statements}"
            );
        }
    }
}
