//! Takes the table's changes, and keeps those of the rows that it follows.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::Arc;

use super::entry::Entry;
use super::key::{KeyId, KeyReader, WantedKey};
use super::moves::{EarlierKey, Moves};
use crate::base::error::Result;
use crate::binlog::value::Scratch;
use crate::change::statement::Field;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::recovery::undo::stack::{no_room, temporary_file};
use crate::schema::Removal;
use crate::schema::sql::ddl::DdlVerb;
use crate::schema::sql::same_name;

pub struct Finder<'a> {
    wanted: &'a WantedKey,
    /// The other keys that the wanted rows have now.
    followed: HashSet<KeyId>,
    /// Those that they will have, the latest first.
    earlier_keys: Vec<EarlierKey>,
    /// How many changes the table has had.
    changes: u64,
    pub moves: Moves,
    /// A line of JSON for each.
    pub entries: BufWriter<File>,
    pub entry_count: u64,
    /// The layouts that its rows have had.
    pub plans: Vec<Arc<TablePlan>>,
    pub has_statements: bool,
    /// Changes that may be of the row, and do not show it.
    pub unreadable_rows: u64,
    pub vague_statements: u64,
    scratch: Scratch,
}

pub struct Prepared {
    plan: Arc<TablePlan>,
    reader: Option<KeyReader>,
}

impl<'a> Finder<'a> {
    pub fn new(wanted: &'a WantedKey, earlier_keys: Vec<EarlierKey>) -> Result<Self> {
        Ok(Self {
            wanted,
            followed: HashSet::new(),
            earlier_keys,
            changes: 0,
            moves: Moves::new()?,
            entries: temporary_file()?,
            entry_count: 0,
            plans: Vec::new(),
            has_statements: false,
            unreadable_rows: 0,
            vague_statements: 0,
            scratch: Scratch::default(),
        })
    }

    /// Returns the change's number.
    #[inline]
    fn next_change(&mut self) -> u64 {
        while let Some(due) = self.earlier_keys.pop_if(|earlier| earlier.from_change <= self.changes) {
            self.followed.insert(due.key);
        }
        self.changes += 1;
        self.changes - 1
    }

    #[inline]
    fn is_followed(&self, key: Option<KeyId>) -> bool {
        key.is_some_and(|key| key == KeyId::WANTED || !self.followed.is_empty() && self.followed.contains(&key))
    }

    fn keep(&mut self, entry: &Entry) -> EmitResult {
        self.entry_count += 1;
        let written = serde_json::to_writer(&mut self.entries, entry).map_err(Into::into);
        Ok(written.and_then(|()| self.entries.write_all(b"\n")).map_err(no_room)?)
    }

    fn empty_table(&mut self) -> Result<()> {
        let number = self.next_change();
        self.followed.clear();
        self.moves.add_emptying(number)
    }

    /// Whether the fields give the wanted key. `None` if they do not say.
    fn is_wanted_in(&self, fields: &[Field]) -> Option<bool> {
        let mut is_certain = true;
        for part in &self.wanted.parts {
            let field = fields.iter().find(|field| same_name(&field.name, &part.column));
            match field.and_then(|field| part.is_given_by(field.literal.value())) {
                Some(false) => return Some(false),
                Some(true) => {}
                None => is_certain = false,
            }
        }
        is_certain.then_some(true)
    }
}

impl Emitter for Finder<'_> {
    type Prepared = Prepared;

    fn prepare(&self, plan: &Arc<TablePlan>) -> Prepared {
        Prepared { plan: plan.clone(), reader: self.wanted.reader_for(plan) }
    }

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, Prepared { plan, reader }: &Prepared) -> EmitResult {
        if self.plans.last().is_none_or(|last| !Arc::ptr_eq(last, plan)) {
            self.plans.push(plan.clone());
        }
        let number = self.next_change();
        let Some(reader) = reader else {
            self.unreadable_rows += 1;
            return Ok(());
        };
        let before =
            reader.read(|column| change.before.as_ref().filter(|image| image.has(column)), &mut self.scratch)?;
        let after = match &change.after {
            None => None,
            Some(after)
                if before.is_some()
                    && !reader.columns.iter().any(|&column| after.has(column) && change.differs(column)) =>
            {
                before
            }
            Some(_) => reader.read(|column| change.latest(column), &mut self.scratch)?,
        };
        self.unreadable_rows += u64::from(before.is_none() && after.is_none());
        let is_followed = self.is_followed(before) || self.is_followed(after);
        // Without a primary key, other rows may have the same values.
        if let Some(from) = before.filter(|_| before != after && !plan.layout.primary_key.is_empty()) {
            self.moves.add(number, from, after)?;
            if is_followed {
                self.followed.remove(&from);
                self.followed.extend(after);
            }
        }
        if !is_followed {
            return Ok(());
        }
        let entry = Entry::of_row(origin, change, &mut self.scratch)?;
        self.keep(&entry)
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        self.has_statements = true;
        if change.operation == Operation::Truncate {
            self.empty_table()?;
            return self.keep(&Entry::new(origin, change.operation.name()));
        }
        let naming = if change.operation == Operation::Insert { change.data } else { change.old };
        match self.is_wanted_in(naming) {
            Some(true) => return self.keep(&Entry::of_statement(origin, change)),
            _ if self.is_wanted_in(change.data) == Some(true) => {
                return self.keep(&Entry::of_statement(origin, change));
            }
            Some(false) => {}
            None => self.vague_statements += 1,
        }
        Ok(())
    }

    /// Only DDL that takes all rows away, or brings others, is part of a row's history.
    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        let effect = change.effect;
        self.has_statements |= !effect.name.table.is_empty();
        match effect.removal {
            // The row may be in another partition, and so is followed on.
            Some(Removal::Partial) => {}
            // CREATE OR REPLACE comes as a drop, and then as itself.
            Some(Removal::Replaced) if change.kind.0 != DdlVerb::Drop => return Ok(()),
            Some(_) => self.empty_table()?,
            None if effect.renamed_to.is_some() => self.empty_table()?,
            None => return Ok(()),
        }
        self.keep(&Entry::new(origin, &change.kind.to_string()))
    }
}
