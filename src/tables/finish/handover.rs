//! Marks a copy as ended, and completes its tables. One that is cut short can be run again.

use std::collections::BTreeSet;

use super::blueprint;
use crate::base::error::{Error, Result};
use crate::schema::sql::TableName;
use crate::tables::context::CopyContext;
use crate::tables::ledger::{Ending, Ledger, State};
use crate::tables::target::Target;
use crate::tables::target::successor::{Addition, Blueprint, Successor};

pub struct Handover {
    context: CopyContext,
    ledger: Ledger,
    target: Box<dyn Target>,
}

/// A line for each thing that the target is left without.
#[derive(Default)]
pub struct Lacks {
    pub untranslated: Vec<String>,
    /// The target has refused their statements, for a cause that a user may be able to remove.
    pub refused: Vec<String>,
}

impl Handover {
    pub fn connect(context: &CopyContext) -> Result<Self> {
        let mut target = context.connect()?;
        if target.as_successor().is_none() {
            return Err(Error::usage("a migration can be finished only into PostgreSQL, MariaDB or MySQL"));
        }
        Ok(Self { context: context.clone(), ledger: Ledger::new(&context.config.client), target })
    }

    pub fn ending(&mut self) -> Result<Option<Ending>> {
        let row =
            if Ledger::exists(&mut *self.target)? { self.ledger.position(&mut *self.target, false)? } else { None };
        self.target.roll_back()?;
        Ok(row.and_then(|row| row.position.ending))
    }

    /// This also fences any poller.
    fn mark(&mut self, ending: Ending) -> Result<()> {
        let lost = || Error::lasting("the target's ledger has lost this client's position");
        let mut position = self.ledger.position(&mut *self.target, true)?.ok_or_else(lost)?.position;
        position.ending = Some(ending);
        self.ledger.claim_position(&mut *self.target, "finish", &position)?;
        Ok(self.target.commit()?)
    }

    /// The ending stays begun, so that a refused statement can be tried again.
    pub fn complete_tables(&mut self) -> Result<Lacks> {
        let mut source = (self.context.config.open_source)();
        let mut records = self.ledger.records(&mut *self.target)?;
        records.retain(|record| record.state == State::Complete);
        let mut tables = Vec::new();
        for record in &records {
            let shape = record.shape.clone().unwrap_or_default();
            tables.push((&record.name, blueprint::read(source.catalog()?, &self.context, &record.name, &shape)?));
        }
        let mut lacks = Lacks::default();
        for database in records.iter().map(|record| &record.name.database).collect::<BTreeSet<_>>() {
            lacks.untranslated.extend(blueprint::other_objects(source.catalog()?, database)?);
        }
        self.mark(Ending::Begun)?;
        let successor = self.target.as_successor().expect("`connect` has seen to it");
        if !self.context.config.keeps_definitions {
            define(successor, &tables, &mut lacks)?;
        }
        for (name, table) in &tables {
            successor.next_id(table).map_or(Ok(()), |addition| lacks.add(successor, name, addition))?;
        }
        Ok(lacks)
    }

    pub fn end(mut self) -> Result<()> {
        self.mark(Ending::Done)
    }
}

fn define(successor: &mut dyn Successor, tables: &[(&TableName, Blueprint)], lacks: &mut Lacks) -> Result<()> {
    for (name, table) in tables {
        let referenced = columns_in_foreign_keys(table, tables.iter().map(|(_, other)| other));
        for addition in successor.completions(table, &referenced)?.into_iter().chain(untranslated(table)) {
            lacks.add(successor, name, addition)?;
        }
    }
    for (name, table) in tables {
        for key in &table.foreign_keys {
            let addition = match tables.iter().any(|(_, parent)| parent.place == key.parent) {
                true => successor.foreign_key(table, key)?,
                false => {
                    Some(Addition::new(format!("the foreign key `{}`, whose parent is not copied", key.name), None))
                }
            };
            addition.map_or(Ok(()), |addition| lacks.add(successor, name, addition))?;
        }
    }
    Ok(())
}

fn columns_in_foreign_keys<'a>(table: &'a Blueprint, all: impl Iterator<Item = &'a Blueprint>) -> Vec<&'a str> {
    let as_parent = all
        .flat_map(|other| &other.foreign_keys)
        .filter(|key| key.parent == table.place)
        .flat_map(|key| &key.parent_columns);
    table.foreign_keys.iter().flat_map(|key| &key.columns).chain(as_parent).map(String::as_str).collect()
}

fn untranslated(table: &Blueprint) -> impl Iterator<Item = Addition> {
    let options = table.creation.split_once("\n)").map_or("", |(_, options)| options);
    let lost = [("PARTITION BY", "its partitions"), ("WITH SYSTEM VERSIONING", "its history")];
    let lost =
        lost.into_iter().filter(move |(words, _)| options.contains(words)).map(|(_, subject)| subject.to_owned());
    let masked = table.shape.columns.iter().filter(|column| column.mask.is_some()).map(|column| &column.name);
    let masked = masked.chain(&table.shape.hidden).map(|name| format!("the values of `{name}`, which are masked"));
    lost.chain(masked).map(|subject| Addition::new(subject, None))
}

impl Lacks {
    fn add(&mut self, successor: &mut dyn Successor, name: &TableName, addition: Addition) -> Result<()> {
        let Addition { subject, sql } = addition;
        match sql.map(|sql| successor.try_statement(&sql)) {
            None => self.untranslated.push(format!("{name}: {subject}")),
            Some(Ok(())) => {}
            Some(Err(failure)) => self.refused.push(format!("{name}: {subject}: {}", failure.into_reason()?)),
        }
        Ok(())
    }
}
