//! Moves a schema over one DDL statement.

use std::sync::Arc;

use super::alter::altered;
use super::context::Context;
use super::sql::ddl::{Action, Alter, Cascade, CharsetChoice, ColumnSource, Create, DefaultCharset, Selected};
use super::sql::mode;
use super::sql::{Author, TableName, same_name};
use super::table_change::AlterSummary;
use super::{ColumnDef, ColumnOrigin, Connection, DatabaseDef, Record, Removal, SchemaHistory, TableChange, TableDef};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::ForeignKeyEdits;

/// What a statement did to one table or database. Temporary tables give none.
#[derive(Debug, Clone, Default)]
pub struct Effect {
    /// The table is empty for a database.
    pub name: TableName,
    pub renamed_to: Option<TableName>,
    pub before: Option<Arc<TableDef>>,
    pub after: Option<Arc<TableDef>>,
    /// The default charset of a database.
    pub charset: Option<Charset>,
    /// `CREATE TABLE ... SELECT` logged as text, which also inserts rows.
    pub fills: bool,
    pub change: TableChange,
    pub removal: Option<Removal>,
    pub foreign_keys: ForeignKeyEdits,
}

impl Effect {
    /// Its table under the old name and the new.
    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        [&self.name].into_iter().chain(&self.renamed_to)
    }

    /// What an ALTER TABLE calls the column afterwards. `None` if it drops it, or cannot be followed.
    pub fn later_name(&self, column: &str) -> Option<&str> {
        let TableChange::Altered(summary) = &self.change else { return None };
        let was_it = |origin: &ColumnOrigin| origin.former_name().is_some_and(|former| same_name(former, column));
        Some(&self.after.as_ref()?.columns[summary.columns.iter().position(was_it)?].name)
    }
}

impl SchemaHistory {
    /// What cannot be followed makes its table unknown; nothing here fails.
    pub fn apply(&mut self, action: &Action, context: &Context) -> Vec<Effect> {
        let owner = context.connection;
        let server_charset = DefaultCharset::certain(context.server_charset);
        self.forget_ended_temporary(action, context);
        self.trace_lineage(action, context);
        match action {
            Action::CreateDatabase { name, charset, if_not_exists, or_replace } => {
                let charset = charset.resolve(server_charset, server_charset);
                let is_known = self.schema.database(name).is_some();
                if *or_replace || !if_not_exists || context.surely_created && !is_known {
                    self.record(Record::DropDatabase(name.clone()));
                    self.set_database(name, DatabaseDef { has_all_tables: true, ..DatabaseDef::with_charset(charset) });
                } else if !is_known {
                    // The statement is logged even if the database was there, with any charset.
                    self.set_database(name, DatabaseDef::with_charset(charset.assumed()));
                }
                let change = if *or_replace { TableChange::Dropped } else { TableChange::None };
                vec![Effect { change, removal: or_replace.then_some(Removal::Replaced), ..self.database_effect(name) }]
            }
            Action::AlterDatabase { name, charset } => {
                if *charset != CharsetChoice::Unstated {
                    let charset = charset.resolve(DefaultCharset::default(), server_charset);
                    let has_all_tables = self.has_all_tables(name);
                    self.set_database(name, DatabaseDef { has_all_tables, ..DatabaseDef::with_charset(charset) });
                }
                vec![self.database_effect(name)]
            }
            Action::DropDatabase(name) => {
                self.record(Record::DropDatabase(name.clone()));
                vec![Effect {
                    change: TableChange::Dropped,
                    removal: Some(Removal::Dropped),
                    ..self.database_effect(name)
                }]
            }
            Action::CreateTable(create) if create.temporary => {
                self.record(Record::Temporary { owner, name: create.name.clone(), exists: true });
                Vec::new()
            }
            Action::CreateTable(create) => vec![self.create_table(create, context)],
            Action::AlterTable(alter) if self.schema.is_temporary(owner, &alter.name) => {
                if let Some(new_name) = &alter.new_name {
                    self.rename_temporary(owner, &alter.name, new_name);
                }
                Vec::new()
            }
            Action::AlterTable(alter) => self.alter_table(alter, context),
            Action::Rename { pairs, if_exists } => {
                pairs.iter().filter_map(|(from, to)| self.rename(from, to, *if_exists, context)).collect()
            }
            Action::DropTables { names, temporary } => {
                names.iter().filter_map(|name| self.drop_table(owner, name, *temporary)).collect()
            }
            Action::Other(name) => {
                let definition = self.schema.table(name).cloned();
                vec![Effect { name: name.clone(), before: definition.clone(), after: definition, ..Effect::default() }]
            }
            Action::Unreadable(name) if self.schema.is_temporary(owner, name) => Vec::new(),
            Action::Unreadable(name) => vec![self.replace(name, None, None)],
        }
    }

    /// The log can miss the end of a temporary table. DDL on its name that is not marked shows that it is gone.
    fn forget_ended_temporary(&mut self, action: &Action, context: &Context) {
        let name = match action {
            Action::AlterTable(alter) => &alter.name,
            Action::Unreadable(name) => name,
            _ => return,
        };
        if !context.may_use_temporary && self.schema.is_temporary(context.connection, name) {
            self.record(Record::Temporary { owner: context.connection, name: name.clone(), exists: false });
        }
    }

    /// What becomes of a table's rows when it ends. `None` if it surely had none.
    fn removal_of(&self, name: &TableName, removal: Removal) -> Option<Removal> {
        let may_have_rows = match self.schema.table(name) {
            Some(table) => !table.sequence,
            None => !self.has_all_tables(&name.database) || self.schema.was_renamed_away(name),
        };
        may_have_rows.then_some(removal)
    }

    fn database_effect(&self, name: &str) -> Effect {
        let charset = self.schema.database_charset(name).charset;
        Effect { name: TableName::new(name, ""), charset, ..Effect::default() }
    }

    fn set_database(&mut self, name: &str, definition: DatabaseDef) {
        self.record(Record::Database { name: name.to_owned(), definition });
    }

    fn has_all_tables(&self, database: &str) -> bool {
        self.schema.database(database).is_some_and(|known| known.has_all_tables)
    }

    /// The table is there, and its definition is not known.
    fn make_unknown(&mut self, name: &TableName) {
        self.forget(name);
        if let Some(known) = self.schema.database(&name.database).filter(|known| known.has_all_tables) {
            self.set_database(&name.database, DatabaseDef { has_all_tables: false, ..known });
        }
    }

    fn remove(&mut self, name: &TableName) -> Effect {
        let before = self.schema.table(name).cloned();
        let removal = self.removal_of(name, Removal::Dropped);
        self.forget(name);
        Effect { name: name.clone(), before, change: TableChange::Dropped, removal, ..Effect::default() }
    }

    /// Ends the table `name`, and puts `definition` under its new name or the same.
    fn replace(&mut self, name: &TableName, renamed_to: Option<&TableName>, definition: Option<TableDef>) -> Effect {
        let before = self.schema.table(name).cloned();
        if renamed_to.is_some() {
            self.forget(name);
        }
        let target = renamed_to.unwrap_or(name);
        let after = definition.map(Arc::new);
        match after.clone() {
            Some(definition) => self.record(Record::Table { name: target.clone(), definition }),
            None => self.make_unknown(target),
        }
        let change = TableChange::UNKNOWN;
        Effect { name: name.clone(), renamed_to: renamed_to.cloned(), before, after, change, ..Effect::default() }
    }

    fn forget(&mut self, name: &TableName) {
        if self.schema.table(name).is_some() {
            self.record(Record::DropTable(name.clone()));
        }
    }

    fn create_table(&mut self, create: &Create, context: &Context) -> Effect {
        let existing = self.schema.table(&create.name).cloned();
        let is_logged_as_made = context.surely_created && context.dialect.flavour == Flavour::MySql;
        if create.if_not_exists && existing.is_some() && !is_logged_as_made {
            return Effect {
                name: create.name.clone(),
                before: existing.clone(),
                after: existing,
                ..Effect::default()
            };
        }
        let is_new = |table: &TableDef| {
            let would_be_marked = context.marks_innodb_ddl && table.engine.as_ref().is_none_or(|name| name == "innodb");
            !context.may_have_found(create) || !would_be_marked && self.has_all_tables(&create.name.database)
        };
        let definition = self.define(create, context).filter(is_new);
        let fills = matches!(create.origin, ColumnSource::Select { .. } | ColumnSource::Query);
        let change = if definition.is_some() && !fills { TableChange::Created } else { TableChange::UNKNOWN };
        let removal = self.removal_of(&create.name, Removal::Replaced).filter(|_| create.or_replace);
        Effect { fills, change, removal, ..self.replace(&create.name, None, definition) }
    }

    fn define(&self, create: &Create, context: &Context) -> Option<TableDef> {
        let owner = context.connection;
        let is_temporary = |name| context.may_use_temporary && self.schema.is_temporary(owner, name);
        let source = |name| self.schema.table(name).filter(|_| !is_temporary(name));
        let database_charset = self.schema.database_charset(&create.name.database);
        let may_be_left_out = context.dialect.author == Author::ServerWithoutOptions;
        let unstated = if may_be_left_out { database_charset.assumed() } else { database_charset };
        let charset = create.options.charset.resolve(unstated, database_charset);
        let mut table = TableDef {
            columns: create.columns.iter().map(|spec| ColumnDef::new(spec, charset)).collect(),
            indexes: Vec::new(),
            charset: charset.charset,
            assumed_charset: charset.is_assumed,
            cascades: Vec::new(),
            restricting_keys: Vec::new(),
            may_lack_keys: false,
            period: create.period.clone(),
            partitioned: create.options.partitioned.unwrap_or(false),
            engine: create.options.engine.clone(),
            versioned: create.options.versioned,
            sequence: create.options.sequence.unwrap_or(false),
        };
        table.add_foreign_keys(create.foreign_keys.iter().filter(|key| context.keeps(key)), 0);
        match &create.origin {
            ColumnSource::Nowhere => {}
            ColumnSource::Like(name) => {
                return Some(TableDef {
                    cascades: Vec::new(),
                    restricting_keys: Vec::new(),
                    ..TableDef::clone(source(name)?)
                });
            }
            ColumnSource::Select { from, items } => add_selected(&mut table, source(from)?, items)?,
            ColumnSource::Query => return None,
        }
        for index in &create.indexes {
            table.add_index(index.clone());
        }
        Some(table)
    }

    fn alter_table(&mut self, alter: &Alter, context: &Context) -> Vec<Effect> {
        let database_charset = self.schema.database_charset(&alter.name.database);
        let old = self.schema.table(&alter.name);
        let (definition, summary) = old.and_then(|old| altered(old, alter, database_charset, context)).unzip();
        let change = match summary {
            Some(summary) if !alter.changes_rows => {
                // A strict session would have failed at such a date.
                let may_zero_dates = context.dialect.has(mode::NO_ZERO_DATES) && !context.dialect.has(mode::STRICT);
                TableChange::Altered(AlterSummary { may_zero_dates, ..summary }.into())
            }
            _ => TableChange::Unknown { exchanged: alter.exchanged.clone() },
        };
        let renamed_to = alter.new_name.as_ref().filter(|new_name| **new_name != alter.name);
        let removal = alter.changes_rows.then_some(Removal::Partial);
        let replaced = self.replace(&alter.name, renamed_to, definition.clone());
        let mut effects = vec![Effect { change, removal, foreign_keys: alter.foreign_keys.clone(), ..replaced }];
        self.follow_parent(&effects[0]);
        if let Some(name) = &alter.split_off {
            effects.push(self.replace(name, None, definition));
        }
        if let Some(name) = &alter.absorbed {
            effects.push(self.remove(name));
        }
        effects
    }

    /// The server keeps foreign keys pointing at a table, and at its columns, when they are renamed.
    fn follow_parent(&mut self, effect: &Effect) {
        let children: Vec<_> = self.schema.children_of(&effect.name).map(|(child, _)| child.clone()).collect();
        for name in children {
            let Some(known) = self.schema.table(&name) else { continue };
            let mut child = TableDef::clone(known);
            let refers_to_it = |key: &&mut Cascade| self.schema.key(&key.parent) == self.schema.key(&effect.name);
            for key in child.cascades.iter_mut().filter(refers_to_it) {
                key.parent.clone_from(effect.renamed_to.as_ref().unwrap_or(&key.parent.clone()));
                for column in &mut key.parent_columns {
                    *column = effect.later_name(column).unwrap_or(column).to_owned();
                }
            }
            if child != **known {
                self.record(Record::Table { name, definition: child.into() });
            }
        }
    }

    fn rename_temporary(&mut self, owner: Connection, from: &TableName, to: &TableName) {
        self.record(Record::Temporary { owner, name: from.clone(), exists: false });
        self.record(Record::Temporary { owner, name: to.clone(), exists: true });
    }

    fn rename(&mut self, from: &TableName, to: &TableName, if_exists: bool, context: &Context) -> Option<Effect> {
        let owner = context.connection;
        if self.schema.is_temporary(owner, from) {
            self.rename_temporary(owner, from, to);
            return None;
        }
        // MariaDB logs the statement though it found nothing to rename, as shows when the new name is taken.
        if if_exists
            && self.schema.table(from).is_none()
            && (self.schema.table(to).is_some() || self.has_all_tables(&from.database))
        {
            return None;
        }
        // Under row logging, MariaDB logs nothing of a temporary table but its RENAME TABLE, which looks like any other.
        let may_be_temporary = context.dialect.flavour == Flavour::MariaDb;
        if may_be_temporary && self.schema.table(to).is_some() && self.schema.key(from) != self.schema.key(to) {
            return Some(self.rename_onto_existing(from, to));
        }
        self.move_lineage(from, to, may_be_temporary);
        let definition = self.schema.table(from).map(|table| TableDef::clone(table));
        let effect = Effect { change: TableChange::Renamed, ..self.replace(from, Some(to), definition) };
        self.follow_parent(&effect);
        Some(effect)
    }

    /// Either a temporary table was renamed, or the table `to` was dropped outside the log. So its name may stand for
    /// either of the two, and keeps its definition only if they have the same.
    fn rename_onto_existing(&mut self, from: &TableName, to: &TableName) -> Effect {
        self.add_lineage(to, self.lineage_of(from).descended_from(from));
        let definition = self.schema.table(to).filter(|&existing| Some(existing) == self.schema.table(from));
        self.replace(to, None, definition.map(|table| TableDef::clone(table)))
    }

    /// The server logs the drop of a temporary table with the word TEMPORARY, whatever the client wrote.
    fn drop_table(&mut self, owner: Connection, name: &TableName, temporary: bool) -> Option<Effect> {
        if !temporary {
            return Some(self.remove(name));
        }
        if self.schema.is_temporary(owner, name) {
            self.record(Record::Temporary { owner, name: name.clone(), exists: false });
        }
        None
    }
}

/// Selected columns come last, and one that is also declared takes the declaration.
fn add_selected(table: &mut TableDef, source: &TableDef, items: &[Selected]) -> Option<()> {
    let mut selected = Vec::new();
    for item in items {
        match item {
            Selected::All => selected.extend(source.columns.iter().filter(|column| !column.invisible).cloned()),
            Selected::Column { name, alias } => {
                selected.push(ColumnDef { name: alias.clone(), ..source.columns[source.position(name)?].clone() });
            }
        }
    }
    for column in selected {
        let declared = table.columns.iter().position(|declared| same_name(&declared.name, &column.name));
        let plain = ColumnDef {
            auto_increment: false,
            auto_updated: false,
            invisible: false,
            generated: false,
            stored: false,
            row_end: false,
            former_names: Vec::new(),
            ..column
        };
        let column = declared.map_or(plain, |position| table.columns.remove(position));
        table.columns.push(column);
    }
    Some(())
}
