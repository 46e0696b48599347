//! What DDL does to the inventory.

use super::statements::session_of;
use super::tables::{Inventory, Kind, Table};
use crate::base::error::Error;
use crate::binlog::format::Flavour;
use crate::change::LoggedQuery;
use crate::schema::Connection;
use crate::schema::sql::ddl::{
    Action, Alter, ColumnSource, Create, Ddl, DdlKind, DdlObject, DdlVerb, Reference, TriggerDdl,
};
use crate::schema::sql::mentions::{Mentions, dropped_views, has_any_word};
use crate::schema::sql::{Cursor, TableName};
use crate::tables::remedy::USE_OWN_KIND;
use crate::tables::restore::request::place_of;

/// Any other engine may keep its rows on another server or in a file, where a restore must not write.
const OWN_ENGINES: &[&str] =
    &["innodb", "innobase", "myisam", "aria", "maria", "memory", "heap", "csv", "archive", "rocksdb", "blackhole"];

/// What a server that builds the tables has to do for a statement.
pub enum Step {
    Nothing,
    /// The statement is about this database, or one of its routines, events or triggers.
    InDatabase(String),
    /// It can run if the first of these tables, by its name afterwards, can be built. If not, none of them can.
    OnTables(Vec<TableName>),
    Drop(Vec<TableName>),
    /// A table that cannot be built gets no new name.
    Rename(Vec<(TableName, Option<TableName>)>),
}

impl Inventory {
    /// `logged` is `None` for a dump's statement.
    pub fn take_ddl(&mut self, ddl: &Ddl, cursor: Cursor, logged: Option<&LoggedQuery>) -> Step {
        self.has_marked_children = false;
        let owner =
            logged.map(|logged| Connection { server_id: logged.origin.server_id, thread_id: logged.query.thread_id });
        match (&ddl.action, ddl.kind) {
            (Action::CreateDatabase { name, if_not_exists, or_replace, .. }, _) => {
                let database = self.database_key(name);
                if *or_replace {
                    self.drop_database(&database);
                }
                if !if_not_exists || logged.is_none() {
                    self.databases.insert(database.clone());
                }
                Step::InDatabase(database)
            }
            (Action::AlterDatabase { name, .. }, _) => Step::InDatabase(self.database_key(name)),
            (Action::DropDatabase(name), _) => {
                let database = self.database_key(name);
                self.drop_database(&database);
                self.databases.remove(&database);
                Step::InDatabase(database)
            }
            (Action::CreateTable(create), _) if create.temporary => {
                self.create(self.temporary_key(&create.name, owner.unwrap_or_default()), create, cursor, logged)
            }
            (Action::CreateTable(create), _) => self.create(self.key(&create.name), create, cursor, logged),
            (Action::Unreadable(name), DdlKind(DdlVerb::Create, _)) => {
                self.create(self.key(name), &Create { name: name.clone(), ..Create::default() }, cursor, logged)
            }
            (Action::AlterTable(alter), _) => self.alter(alter, cursor, logged),
            (Action::Unreadable(name), _) => {
                self.alter(&Alter { name: name.clone(), ..Alter::default() }, cursor, logged)
            }
            (Action::Rename { pairs, if_exists }, _) => {
                let rename = |(from, to): &(TableName, TableName)| {
                    let from = self.resolve(from, owner);
                    let to = self.same_kind_of_key(&from, to, owner);
                    let is_gone = *if_exists && self.ended.contains_key(&from);
                    (!is_gone).then(|| self.rename(&from, &to))?;
                    Some((from, self.can_build(&to).then_some(to)))
                };
                Step::Rename(pairs.iter().filter_map(rename).collect())
            }
            (Action::DropTables { names, temporary }, _) => {
                let key = |name| {
                    if *temporary { self.temporary_key(name, owner.unwrap_or_default()) } else { self.key(name) }
                };
                let keys = names.iter().map(key).filter(|key| !self.is_view(key)).collect();
                self.drop_tables(keys)
            }
            (_, DdlKind(DdlVerb::Drop, DdlObject::View)) => {
                let keys =
                    dropped_views(cursor).iter().map(|name| self.key(name)).filter(|key| self.is_view(key)).collect();
                self.drop_tables(keys)
            }
            (Action::Other(name), DdlKind(_, DdlObject::View)) => self.define_view(self.key(name), cursor),
            (Action::Other(name), DdlKind(_, DdlObject::Sequence)) => Step::OnTables(vec![self.key(name)]),
            // A function that a library has belongs to the whole server.
            (_, DdlKind(DdlVerb::Create, DdlObject::Function)) if has_any_word(cursor, &["SONAME"]) => Step::Nothing,
            (Action::Other(name), _) => {
                self.define_program(ddl, cursor).unwrap_or(Step::InDatabase(self.key(name).database))
            }
        }
    }

    fn database_key(&self, name: &str) -> String {
        self.names.database_key(name)
    }

    pub fn is_view(&self, key: &TableName) -> bool {
        self.tables.get(key).is_some_and(|table| matches!(table.kind, Kind::View(_)))
    }

    fn same_kind_of_key(&self, key: &TableName, name: &TableName, owner: Option<Connection>) -> TableName {
        if key.table.contains('\0') { self.temporary_key(name, owner.unwrap_or_default()) } else { self.key(name) }
    }

    fn remove(&mut self, key: &TableName) -> Option<Table> {
        self.unknown.remove(key);
        if !key.table.contains('\0') {
            self.ended.entry(key.clone()).or_insert_with(|| self.last_place.clone());
        }
        self.tables.remove(key)
    }

    /// `None` is a table that is there, and that nothing has defined.
    fn put(&mut self, key: &TableName, table: Option<Table>) {
        self.ended.remove(key);
        match table {
            Some(table) => self.tables.insert(key.clone(), table),
            None => self.tables.remove(key),
        };
    }

    fn drop_tables(&mut self, keys: Vec<TableName>) -> Step {
        keys.iter().for_each(|key| drop(self.remove(key)));
        Step::Drop(keys)
    }

    fn drop_database(&mut self, database: &str) {
        let keys = self.tables().map(|(key, _)| key).chain(&self.unknown).filter(|key| key.database == database);
        self.drop_tables(keys.cloned().collect());
    }

    fn rename(&mut self, from: &TableName, to: &TableName) {
        let table = self.remove(from);
        self.put(to, table);
        self.need(to, from);
        self.need(from, to);
        for reference in self.tables.values_mut().flat_map(|table| &mut table.parents).filter(|key| key.parent == *from)
        {
            reference.parent = to.clone();
        }
        if self.diverged.contains(from) {
            self.diverged.insert(to.clone());
        }
    }

    fn create(&mut self, key: TableName, create: &Create, cursor: Cursor, logged: Option<&LoggedQuery>) -> Step {
        if create.if_not_exists && !create.temporary && self.tables.contains_key(&key) {
            return Step::Nothing;
        }
        let fills = matches!(create.origin, ColumnSource::Select { .. } | ColumnSource::Query);
        let may_have_found = |logged: &LoggedQuery| {
            create.if_not_exists
                && logged.dialect.flavour == Flavour::MySql
                && logged.effects.iter().any(|effect| effect.after.is_none())
        };
        if !fills && !self.ended.contains_key(&key) && logged.is_some_and(may_have_found) {
            return Step::Nothing;
        }
        let kind = if create.options.sequence == Some(true) { Kind::Sequence } else { Kind::Rows };
        let mut table = Table { kind, ..Table::default() };
        if let ColumnSource::Like(name) = &create.origin {
            let model = self.resolve(name, logged.and_then(session_of));
            if let Some(known) = self.tables.get(&model) {
                (table.kind, table.engine) = (known.kind.clone(), known.engine.clone());
            }
            if self.runs_statements {
                table.lack = self.lack_through(&model, || "it is made like".into());
                self.need(&key, &model);
            }
        }
        self.put(&key, Some(table));
        self.take_table_text(&key, &create.name, create.options.engine.as_deref(), cursor, logged);
        if let Some(logged) = logged.filter(|_| fills) {
            let (read, mut mentions) = self.read_by(logged, cursor);
            // Its types and keys have parentheses too.
            mentions.calls.clear();
            self.take_change(logged, vec![key.clone()], &read, &mentions);
        }
        Step::OnTables(vec![key])
    }

    fn alter(&mut self, alter: &Alter, cursor: Cursor, logged: Option<&LoggedQuery>) -> Step {
        let session = logged.and_then(session_of);
        let mut keys = vec![self.resolve(&alter.name, session)];
        self.take_table_text(&keys[0], &alter.name, alter.options.engine.as_deref(), cursor, logged);
        for other in
            [&alter.exchanged, &alter.absorbed].into_iter().flatten().map(|name| self.key(name)).collect::<Vec<_>>()
        {
            for (one, another) in [(&keys[0], &other), (&other, &keys[0])] {
                self.need(one, another);
                if let Some(lack) = self.lack_through(another, || "it has traded rows with".into()) {
                    self.mark(one, lack);
                }
            }
            keys.push(other);
        }
        if let Some(absorbed) = &alter.absorbed {
            self.remove(&self.key(absorbed));
        }
        if let Some(part) = alter.split_off.as_ref().map(|name| self.key(name)) {
            let table = self.tables.get(&keys[0]).map(|table| Table { triggers: Vec::new(), ..table.clone() });
            self.put(&part, table);
            self.need(&part, &keys[0]);
            self.need(&keys[0], &part);
            keys.push(part);
        }
        if let Some(name) = &alter.new_name {
            let key = self.same_kind_of_key(&keys[0], name, session);
            self.rename(&keys[0], &key);
            keys.insert(0, key);
        }
        Step::OnTables(keys)
    }

    /// Notes the engine, the foreign keys and the sequences that a CREATE TABLE or an ALTER TABLE names.
    fn take_table_text(
        &mut self,
        key: &TableName,
        name: &TableName,
        engine: Option<&str>,
        cursor: Cursor,
        logged: Option<&LoggedQuery>,
    ) {
        let mut references = Reference::find(name, cursor);
        references.iter_mut().for_each(|reference| reference.parent = self.key(&reference.parent));
        let Some(table) = self.tables.get_mut(key) else { return };
        table.engine = engine.map(String::from).or(table.engine.take());
        references.retain(|_| table.engine.as_deref().is_none_or(|engine| engine.starts_with("inno")));
        table.parents.extend(references.iter().cloned());
        if let Some(engine) = engine.filter(|engine| !OWN_ENGINES.contains(engine)) {
            self.mark(
                key,
                Error::usage(format!(
                    "its engine, {}, keeps no rows of its own; name other tables with --table",
                    engine.escape_debug()
                )),
            );
        }
        let is_in_doubt =
            !self.runs_statements && references.iter().any(|reference| reference.cascades && reference.is_inline);
        if let Some(logged) = logged.filter(|logged| is_in_doubt && logged.dialect.flavour == Flavour::MySql) {
            let problem = format!(
                "a column gets REFERENCES at {}, which only some releases of MySQL obey",
                place_of(&logged.origin)
            );
            self.mark(key, Error::lasting(problem).with_remedy(USE_OWN_KIND));
        }
        let runs_statements = self.runs_statements;
        for reference in references.iter().filter(|reference| reference.cascades || runs_statements) {
            self.need(key, &reference.parent);
        }
        if runs_statements && has_any_word(cursor, &["NEXTVAL", "NEXT", "LASTVAL", "PREVIOUS"]) {
            self.need_mentioned(key, &Mentions::of(cursor));
        }
    }

    fn need_mentioned(&mut self, key: &TableName, mentions: &Mentions) {
        for name in &mentions.names {
            let other = self.key(name);
            if self.routine(name).is_some() {
                self.need(key, &TableName::new(&other.database, ""));
            }
            if self.tables.contains_key(&other) {
                self.need(key, &other);
            }
        }
    }

    fn define_view(&mut self, key: TableName, cursor: Cursor) -> Step {
        let mut query = Mentions::of(cursor);
        self.need_mentioned(&key, &query);
        // IF NOT EXISTS may have kept the former one.
        if let Some(Table { kind: Kind::View(former), .. }) = self.tables.remove(&key) {
            query.add(former);
        }
        self.put(&key, Some(Table { kind: Kind::View(query), ..Table::default() }));
        Step::OnTables(vec![key])
    }

    /// `None` unless the step is about a table.
    fn define_program(&mut self, ddl: &Ddl, cursor: Cursor) -> Option<Step> {
        let program = ddl.program.as_ref().filter(|program| program.kind != DdlObject::Event)?;
        let Some(trigger) = &ddl.trigger else {
            self.routines.entry(self.routine_key(&program.name)).or_default().add(Mentions::of(cursor));
            return None;
        };
        let name = self.key(&program.name);
        match trigger {
            TriggerDdl::Drop(_) => {
                for (_, table) in self.tables.iter_mut().filter(|(key, _)| key.database == name.database) {
                    table.triggers.retain(|(known, _)| *known != name.table);
                }
                None
            }
            TriggerDdl::Create(trigger) => {
                let key = self.key(&trigger.table);
                self.tables
                    .get_mut(&key)
                    .into_iter()
                    .for_each(|table| table.triggers.push((name.table.clone(), Mentions::of(cursor))));
                Some(Step::OnTables(vec![key]))
            }
        }
    }
}
