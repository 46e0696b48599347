//! A copy's target in memory, with transactions. It spells SQL so that the few statements of a copy split at spaces.

use std::collections::BTreeMap;

use tokio::runtime::Handle;

use super::promises;
use super::world::{Actor, Kind, World};
use crate::base::error::{Error, Result};
use crate::input::options::ReadOptions;
use crate::schema::sql::TableName;
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};
use crate::tables::target::contract::Definition;
use crate::tables::target::{Additions, Attempt, Failure, HIDDEN_PREFIX, Replacement, Spelling, Target, TargetConfig};

pub type Tables = BTreeMap<String, Table>;

#[derive(Clone, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

#[derive(Default)]
pub struct Copied {
    pub tables: Tables,
    /// Counts the times that the lock was seized.
    lock: u64,
}

struct Session {
    actor: Actor,
    lock: Option<u64>,
    /// The tables as the open transaction has them, once it has written.
    written: Option<Tables>,
}

impl TargetConfig for Actor {
    fn describe(&self) -> String {
        "the model".into()
    }

    fn keeps_charsets(&self) -> bool {
        true
    }

    fn connect(&self, _runtime: &Handle, _options: &ReadOptions) -> Result<Box<dyn Target>> {
        drop(self.ask("connects to the target")?);
        Ok(Box::new(Session { actor: self.clone(), lock: None, written: None }))
    }
}

fn texts(row: Tuple) -> Vec<String> {
    row.cells().map(|cell| String::from_utf8_lossy(cell.content().unwrap()).into_owned()).collect()
}

fn value_of(literal: &str) -> String {
    match literal.strip_prefix('x') {
        Some(digits) => String::from_utf8(const_hex::decode(digits).unwrap()).unwrap(),
        None => literal.trim_matches('\'').into(),
    }
}

impl Table {
    /// The position and the values of each `column = value` and `column IN (values)`.
    fn terms(&self, text: &str) -> Vec<(usize, Vec<String>)> {
        let words: Vec<_> = text.split(' ').map(|word| word.trim_end_matches(',')).collect();
        let term = |words: &[&str]| {
            let position = self.columns.iter().position(|name| name == words[0]).unwrap();
            (position, words[2].trim_matches(['(', ')']).split(',').map(value_of).collect())
        };
        words.windows(3).filter(|words| ["=", "IN"].contains(&words[1])).map(term).collect()
    }

    fn test(&self, condition: &str) -> impl Fn(&Vec<String>) -> bool + use<> {
        let terms = self.terms(condition);
        move |row| terms.iter().all(|(position, values)| values.contains(&row[*position]))
    }

    fn find(&self, shape: &Shape, row: &[String]) -> Option<usize> {
        let has_key = |known: &Vec<String>| shape.key.iter().all(|&part| known[part] == row[part]);
        self.rows.iter().position(has_key).filter(|_| !shape.key.is_empty())
    }
}

/// The name of a hidden table is random, and so must not be in the steps.
fn shown(table: &str) -> &str {
    if table.starts_with(HIDDEN_PREFIX) { "a hidden table" } else { table }
}

fn missing(name: &str) -> Failure {
    Failure::Rejected(format!("there is no table {name}"))
}

impl Session {
    fn require_lock(&self, world: &World) -> Result<()> {
        if self.lock.is_some_and(|lock| lock != world.copied.lock) {
            return Err(Error::unavailable("injected: another session has ended this one"));
        }
        Ok(())
    }

    fn read<T>(&mut self, look: impl FnOnce(&Tables) -> T) -> Result<T> {
        let world = self.actor.step("reads the target")?;
        self.require_lock(&world)?;
        Ok(look(self.written.as_ref().unwrap_or(&world.copied.tables)))
    }

    fn tables(&mut self, call: &str) -> Result<&mut Tables> {
        let world = self.actor.ask(call)?;
        self.require_lock(&world)?;
        Ok(self.written.get_or_insert_with(|| world.copied.tables.clone()))
    }

    fn table(&mut self, verb: &str, name: &str) -> Attempt<&mut Table> {
        self.tables(&format!("{verb} {}", shown(name)))?.get_mut(name).ok_or_else(|| missing(name))
    }

    fn move_table(&mut self, from: &TableName, to: &TableName) -> Attempt<()> {
        self.define(&format!("shows {to}"), |tables| {
            let table = tables.remove(&from.table).ok_or_else(|| missing(&from.table))?;
            tables.insert(to.table.clone(), table);
            Ok(())
        })
    }

    fn define(&mut self, call: &str, change: impl FnOnce(&mut Tables) -> Attempt<()>) -> Attempt<()> {
        let commits = !self.has_transactional_ddl();
        if commits {
            self.commit()?;
        }
        change(self.tables(call)?)?;
        if commits { self.commit() } else { Ok(()) }
    }
}

impl Spelling for Session {
    fn column_name(&self, name: &str) -> String {
        name.into()
    }

    fn write_literal(&self, _column: &Column, cell: Cell, out: &mut Vec<u8>) {
        out.extend(format!("x{}", const_hex::encode(cell.content().unwrap())).bytes());
    }
}

impl Target for Session {
    fn table_name(&self, name: &TableName) -> String {
        name.table.clone()
    }

    fn has_transactional_ddl(&self) -> bool {
        self.actor.world.lock().plan.kind == Kind::Copy { has_transactional_ddl: true }
    }

    fn keeps_collation(&mut self, _column: &Column) -> Result<bool> {
        Ok(true)
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        let sql = str::from_utf8(sql).unwrap();
        let (action, condition) = sql.split_once(" WHERE ").unwrap_or((sql, ""));
        match action.split(' ').collect::<Vec<_>>()[..] {
            ["DELETE", "FROM", name] => {
                let table = self.table("deletes from", name)?;
                let is_meant = table.test(condition);
                Ok(table.rows.extract_if(.., |row| is_meant(row)).count() as u64)
            }
            ["UPDATE", name, ..] => {
                let table = self.table("updates", name)?;
                let (is_meant, assignments) = (table.test(condition), table.terms(action));
                let assign =
                    |row: &mut Vec<String>| assignments.iter().for_each(|(at, value)| row[*at] = value.concat());
                Ok(table.rows.iter_mut().filter(|row| is_meant(row)).map(assign).fold(0, |count, ()| count + 1))
            }
            _ => panic!("the model does not know {sql}"),
        }
    }

    fn select(
        &mut self,
        name: &TableName,
        _columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        let table = self.read(|tables| tables.get(&name.table).cloned())?.ok_or_else(|| missing(&name.table))?;
        let is_meant = table.test(str::from_utf8(clauses).unwrap());
        for row in table.rows.iter().filter(|row| is_meant(row)) {
            let mut tuple = Vec::new();
            row.iter().for_each(|text| Cell::Text(text.as_bytes()).write(&mut tuple));
            visit(Tuple(&tuple))?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Attempt<()> {
        let Some(tables) = self.written.take() else { return Ok(()) };
        Ok(self.actor.write("commits", |world| {
            self.require_lock(world)?;
            // Before it has the lock, a session only makes the ledger's tables.
            if self.lock.is_none() {
                tables.into_iter().for_each(|(name, table)| _ = world.copied.tables.entry(name).or_insert(table));
                return Ok(());
            }
            world.copied.tables = tables;
            promises::check_commit(world);
            Ok(())
        })?)
    }

    fn roll_back(&mut self) -> Attempt<()> {
        self.written = None;
        Ok(())
    }

    fn begin_snapshot(&mut self) -> Attempt<()> {
        Ok(self.tables("begins a snapshot").map(drop)?)
    }

    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()> {
        let table = self.table("inserts into", &name.table)?;
        let rows: Vec<_> = rows.iter().copied().map(texts).collect();
        if !table.columns.iter().eq(shape.columns.iter().map(|column| &column.name)) {
            return Err(Failure::Rejected("it has other columns".into()));
        } else if rows.iter().any(|row| table.find(shape, row).is_some()) {
            return Err(Failure::Duplicate);
        }
        table.rows.extend(rows);
        Ok(())
    }

    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64> {
        let table = self.table("updates", &name.table)?;
        let mut strange = 0;
        for row in rows.iter().copied().map(texts) {
            match table.find(shape, &row) {
                Some(index) => strange += u64::from(std::mem::replace(&mut table.rows[index], row.clone()) == row),
                None => {
                    table.rows.push(row);
                    strange += 1;
                }
            }
        }
        Ok(strange)
    }

    fn equal_rows(&self, _name: &TableName, shape: &Shape, row: Tuple, _count: u64) -> Vec<u8> {
        // No two rows have the same version.
        let terms = shape.columns.iter().zip(texts(row)).map(|(column, text)| format!("{} = '{text}'", column.name));
        format!("WHERE {}", terms.collect::<Vec<_>>().join(" AND ")).into()
    }

    fn describe(&mut self, name: &TableName) -> Attempt<Option<Definition>> {
        Ok(self.read(|tables| tables.get(&name.table).map(|_| Definition::default()))?)
    }

    fn definition_for(&mut self, _shape: &Shape) -> Attempt<Definition> {
        Ok(Definition::default())
    }

    fn is_watched(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(name.table == "b")
    }

    fn additions(&mut self, name: &TableName, _own: &Shape) -> Attempt<Additions> {
        Ok(if self.is_watched(name)? { Additions::Some } else { Additions::None })
    }

    fn replace(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        self.move_table(replacement.hidden, name)
    }

    fn drop_table(&mut self, name: &TableName) -> Attempt<()> {
        self.define(&format!("drops {}", shown(&name.table)), |tables| Ok(_ = tables.remove(&name.table)))
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(self.read(|tables| tables.get(&name.table).is_some_and(|table| !table.rows.is_empty()))?)
    }

    fn count(&mut self, name: &TableName) -> Attempt<u64> {
        Ok(self.read(|tables| tables.get(&name.table).map_or(0, |table| table.rows.len() as u64))?)
    }

    fn empty(&mut self, name: &TableName) -> Attempt<()> {
        self.table("empties", &name.table).map(|table| table.rows.clear())
    }

    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()> {
        let columns = shape.columns.iter().map(|column| column.name.clone()).collect();
        self.define(&format!("makes {}", shown(&name.table)), |tables| {
            match tables.insert(name.table.clone(), Table { columns, rows: Vec::new() }) {
                Some(_) => Err(Failure::Rejected(format!("{name} is there already"))),
                None => Ok(()),
            }
        })
    }

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()> {
        self.define(&format!("alters {}", shown(&name.table)), |tables| {
            let table = tables.get_mut(&name.table).ok_or_else(|| missing(&name.table))?;
            table.columns = migration.new.columns.iter().map(|column| column.name.clone()).collect();
            for row in &mut table.rows {
                let value = |position| match migration.former_position(position) {
                    Some(former) => row[former].clone(),
                    None => texts(Tuple(migration.filling(position))).concat(),
                };
                *row = (0..table.columns.len()).map(value).collect();
            }
            Ok(())
        })
    }

    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        pairs.iter().try_for_each(|(from, to)| self.move_table(from, to))
    }

    fn seize_lock(&mut self, _name: &str) -> Result<()> {
        let copied = &mut self.actor.ask("seizes the lock")?.copied;
        copied.lock += 1;
        self.lock = Some(copied.lock);
        Ok(())
    }

    fn try_privileges(&mut self, _databases: &[String]) -> Result<()> {
        Ok(())
    }
}
