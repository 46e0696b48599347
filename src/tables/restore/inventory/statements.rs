//! Which tables a change that was logged as text reads and writes, also through views, triggers and functions.

use std::collections::BTreeSet;

use super::tables::{Inventory, Kind};
use crate::base::error::Error;
use crate::change::LoggedQuery;
use crate::schema::Connection;
use crate::schema::sql::dml::{Dml, Verb};
use crate::schema::sql::mentions::{Mentions, has_any_word};
use crate::schema::sql::reach::{only_table, reach};
use crate::schema::sql::{Cursor, TableName};
use crate::tables::remedy::USE_OWN_KIND;
use crate::tables::restore::request::place_of;

#[derive(Default)]
struct Reached {
    /// With the names that the statement surely reads, though nothing has defined them.
    tables: BTreeSet<TableName>,
    /// The databases of the routines.
    routines: BTreeSet<TableName>,
    /// A program or a view may write to any of the tables.
    writes_all: bool,
    ignores: bool,
    reads_history: bool,
}

/// `None` if the statement cannot mean a temporary table.
pub(super) fn session_of(logged: &LoggedQuery) -> Option<Connection> {
    let connection = Connection { server_id: logged.origin.server_id, thread_id: logged.query.thread_id };
    logged.query.is_thread_specific.then_some(connection)
}

impl Inventory {
    /// Returns the tables that it may write.
    pub fn take_statement(&mut self, logged: &LoggedQuery, cursor: Cursor) -> Vec<TableName> {
        let session = session_of(logged);
        let resolve = |name: &TableName| match session {
            Some(session) if logged.schema.is_temporary(session, name) => self.temporary_key(name, session),
            _ => self.resolve(name, session),
        };
        if let Some(only) = only_table(logged.query.sql, logged.query.database) {
            return self.take_change(logged, vec![resolve(&only)], &[], &Mentions::default());
        }
        let dml = Dml::parse(cursor);
        let mut targets: Vec<_> =
            dml.iter().flat_map(|dml| &dml.targets).map(|target| resolve(&target.table)).collect();
        if dml.as_ref().is_some_and(|dml| dml.verb == Verb::Truncate) {
            return targets;
        }
        let (read, mentions) = self.read_by(logged, cursor);
        // The name of a query can stand among the tables of an UPDATE.
        if mentions.has_with && targets.iter().any(|key| self.tables.contains_key(key)) {
            targets.retain(|key| self.tables.contains_key(key));
        }
        if targets.is_empty() {
            targets.extend(mentions.names.iter().map(resolve).filter(|key| self.tables.contains_key(key)));
        }
        let written = self.take_change(logged, targets, &read, &mentions);
        if has_any_word(cursor, &["INFILE"]) {
            let lack = Error::lasting(format!(
                "LOAD DATA is logged as text at {}, which a restore cannot run; end before that with --to",
                place_of(&logged.origin)
            ));
            written.iter().for_each(|key| self.mark(key, lack.clone()));
        }
        written
    }

    /// The tables that it surely names, and whatever else it may. Only calls of stored functions are left among those.
    pub(super) fn read_by(&self, logged: &LoggedQuery, cursor: Cursor) -> (Vec<TableName>, Mentions) {
        let mut mentions = Mentions::of(cursor);
        let Some(found) = reach(cursor).filter(|_| !mentions.has_with) else { return (Vec::new(), mentions) };
        mentions.calls.clear();
        mentions.names = found.tables.iter().cloned().collect();
        (found.tables.iter().map(|name| self.resolve(name, session_of(logged))).collect(), mentions)
    }

    pub(super) fn take_change(
        &mut self,
        logged: &LoggedQuery,
        targets: Vec<TableName>,
        read: &[TableName],
        mentions: &Mentions,
    ) -> Vec<TableName> {
        let mut reached = Reached { ignores: mentions.ignores, ..Reached::default() };
        self.follow(&mut reached, &targets, mentions, session_of(logged));
        if reached.writes_all {
            // The triggers of the other tables may fire too.
            reached = Reached { writes_all: true, ignores: reached.ignores, ..Reached::default() };
            self.follow(&mut reached, &targets, mentions, session_of(logged));
        }
        let written = if reached.writes_all { Vec::from_iter(reached.tables.iter().cloned()) } else { targets };
        reached.tables.extend(read.iter().cloned());
        for key in &written {
            let parents =
                self.tables.get(key).into_iter().flat_map(|table| &table.parents).map(|reference| &reference.parent);
            reached.tables.extend(parents.filter(|parent| !self.ended.contains_key(parent)).cloned());
            if reached.ignores {
                reached.tables.extend(self.children(key, |_| true));
            }
        }
        let is_at_stake = written.iter().any(|key| self.can_build(key));
        let place = || place_of(&logged.origin);
        let lack = match self.runs_statements {
            _ if !is_at_stake => None,
            true if mentions.reads_history || reached.reads_history => Some(Error::lasting(format!(
                "a statement at {} changes it, and reads a table's history, which a restore does not have; end before that with --to",
                place()
            ))),
            true => reached
                .tables
                .iter()
                .find_map(|key| self.lack_through(key, || format!("a statement at {} changes it, and uses", place()))),
            false => Some(
                Error::lasting(format!("a change of it is logged as SQL text at {}", place()))
                    .with_remedy(USE_OWN_KIND),
            ),
        };
        for key in &written {
            match &lack {
                Some(lack) => self.mark(key, lack.clone()),
                None if is_at_stake => {
                    reached.tables.iter().chain(&reached.routines).for_each(|other| self.need(key, other))
                }
                None => {}
            }
            self.note_change(key);
        }
        written
    }

    fn follow(&self, reached: &mut Reached, targets: &[TableName], mentions: &Mentions, session: Option<Connection>) {
        let mut unvisited: Vec<_> = mentions.names.iter().chain(targets).collect();
        let mut followed = BTreeSet::new();
        // A function that nothing has defined may use any table of its database.
        for call in mentions
            .calls
            .iter()
            .filter(|call| self.routine(call).is_none() && !targets.contains(&self.resolve(call, session)))
        {
            let database = self.key(call).database;
            reached.writes_all = true;
            unvisited.extend(self.tables().map(|(key, _)| key).filter(|key| key.database == database));
        }
        reached.tables.extend(targets.iter().cloned());
        while let Some(name) = unvisited.pop() {
            if !followed.insert(name) {
                continue;
            }
            let key = self.resolve(name, session);
            let is_written = reached.writes_all || targets.contains(&key);
            let mut bodies = Vec::from_iter(self.routine(name));
            if !bodies.is_empty() {
                reached.routines.insert(TableName::new(&key.database, ""));
            }
            if let Some(table) = self.tables.get(&key) {
                if let Kind::View(query) = &table.kind {
                    reached.writes_all |= is_written;
                    bodies.push(query);
                }
                bodies.extend(table.triggers.iter().filter(|_| is_written).map(|(_, body)| body));
                reached.tables.insert(key);
            }
            for body in bodies {
                reached.writes_all |= body.writes;
                reached.ignores |= body.ignores;
                reached.reads_history |= body.reads_history;
                unvisited.extend(&body.names);
            }
        }
    }

    pub(super) fn routine_key(&self, name: &TableName) -> TableName {
        TableName::new(self.key(name).database, name.table.to_lowercase())
    }

    pub(super) fn routine(&self, name: &TableName) -> Option<&Mentions> {
        if self.routines.is_empty() { None } else { self.routines.get(&self.routine_key(name)) }
    }
}
