//! The tables at one moment.

use std::collections::{BTreeSet, HashMap, HashSet};

use rustc_hash::FxHashMap;

use crate::base::error::{Error, Remedy};
use crate::change::filter::is_system_database;
use crate::pipeline::load::DumpFile;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Reference;
use crate::schema::sql::mentions::Mentions;
use crate::schema::{Connection, NameCase, Schema};

pub const DUMP_ALL: Remedy = Remedy::new("Give --dump a dump that has all its rows, or name other tables with --table");

pub struct Inventory {
    /// The target can run the log's statements.
    pub(super) runs_statements: bool,
    /// An empty one, which folds names.
    pub(super) names: Schema,
    /// Those that the dump or the log has defined. A temporary table's name ends in its session.
    pub(super) tables: FxHashMap<TableName, Table>,
    /// What all the routines that have had a name mention. The name is in lower case.
    pub(super) routines: HashMap<TableName, Mentions>,
    /// The tables that are surely gone, each with the last place at which it was there.
    pub ended: HashMap<TableName, String>,
    /// The place between transactions that reading has come to.
    pub last_place: String,
    /// Those that the dump has, or the log has made.
    pub databases: BTreeSet<String>,
    /// The tables whose rows change in the log, and that nothing has defined.
    pub unknown: BTreeSet<TableName>,
    /// The names that a table has had whose rows differ from the source's, as a transaction was skipped.
    pub diverged: HashSet<TableName>,
    /// What else must be built for a name, at any time. A name with no table stands for a database's routines.
    needs: HashMap<TableName, HashSet<TableName>>,
    /// Every child of a table that cannot be built is marked so too.
    pub(super) has_marked_children: bool,
    /// The names in the log that nothing had defined.
    strangers: HashSet<TableName>,
    /// The log has named a table in another case, and nothing says whether the server took that for the same.
    pub doubt: Option<Error>,
}

#[derive(Clone, Default)]
pub struct Table {
    pub kind: Kind,
    /// Why it cannot be built.
    pub lack: Option<Error>,
    pub(super) parents: Vec<Reference>,
    /// By their names.
    pub(super) triggers: Vec<(String, Mentions)>,
    pub(super) engine: Option<String>,
}

#[derive(Clone, Default)]
pub enum Kind {
    #[default]
    Rows,
    Sequence,
    View(Mentions),
}

/// The name that SQL has for a table, and whether it is a temporary one.
pub fn plain_name(key: &TableName) -> (TableName, bool) {
    let (table, session) = key.table.split_once('\0').unwrap_or((&key.table, ""));
    (TableName::new(&key.database, table), !session.is_empty())
}

impl Inventory {
    pub fn new(name_case: NameCase, runs_statements: bool) -> Self {
        Self {
            runs_statements,
            names: Schema::new(name_case),
            tables: FxHashMap::default(),
            routines: HashMap::new(),
            ended: HashMap::new(),
            last_place: String::new(),
            databases: BTreeSet::new(),
            unknown: BTreeSet::new(),
            diverged: HashSet::new(),
            needs: HashMap::new(),
            has_marked_children: false,
            strangers: HashSet::new(),
            doubt: None,
        }
    }

    pub fn key(&self, name: &TableName) -> TableName {
        self.names.key(name).into_owned()
    }

    pub(super) fn temporary_key(&self, name: &TableName, session: Connection) -> TableName {
        let TableName { database, table } = self.key(name);
        TableName::new(database, format!("{table}\0{}.{}", session.server_id, session.thread_id))
    }

    /// The table that a session means by the name.
    pub(super) fn resolve(&self, name: &TableName, session: Option<Connection>) -> TableName {
        let temporary = session.map(|session| self.temporary_key(name, session));
        temporary.filter(|key| self.tables.contains_key(key)).unwrap_or_else(|| self.key(name))
    }

    pub fn table(&self, key: &TableName) -> Option<&Table> {
        self.tables.get(key)
    }

    /// But for temporary ones.
    pub fn tables(&self) -> impl Iterator<Item = (&TableName, &Table)> {
        self.tables.iter().filter(|(key, _)| !key.table.contains('\0'))
    }

    pub fn can_build(&self, key: &TableName) -> bool {
        self.tables.get(key).is_some_and(|table| table.lack.is_none())
    }

    /// The tables with a foreign key to this one that `counts`.
    pub fn children(&self, key: &TableName, counts: fn(&Reference) -> bool) -> Vec<TableName> {
        let is_child =
            |table: &Table| table.parents.iter().any(|reference| reference.parent == *key && counts(reference));
        self.tables.iter().filter(|(_, table)| is_child(table)).map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn need(&mut self, key: &TableName, other: &TableName) {
        if key != other && !self.needs.get(key).is_some_and(|known| known.contains(other)) {
            self.needs.entry(key.clone()).or_default().insert(other.clone());
        }
    }

    /// These names, and all that must be built for them.
    pub fn with_needs(&self, wanted: impl IntoIterator<Item = TableName>) -> HashSet<TableName> {
        let mut unvisited = Vec::from_iter(wanted);
        let mut found = HashSet::from_iter(unvisited.iter().cloned());
        while let Some(name) = unvisited.pop() {
            unvisited.extend(
                self.needs.get(&name).into_iter().flatten().filter(|other| found.insert((*other).clone())).cloned(),
            );
        }
        found
    }

    /// The first reason stays.
    pub(super) fn mark(&mut self, key: &TableName, lack: Error) {
        if let Some(table) = self.tables.get_mut(key).filter(|table| table.lack.is_none()) {
            table.lack = Some(lack);
            self.has_marked_children = false;
        }
    }

    /// The lack of a table whose rows depend on this one's. `None` if this one can be built.
    pub(super) fn lack_through(&self, key: &TableName, how: impl FnOnce() -> String) -> Option<Error> {
        let name = plain_name(key).0;
        match self.tables.get(key) {
            Some(table) => Some(table.lack.clone()?.about(format_args!("{} {name}, which cannot be restored", how()))),
            // MariaDB has every such table of numbers.
            None if name.table.starts_with("seq_") && name.table.contains("_to_") => None,
            None if is_system_database(&name.database) || name.database.to_lowercase().ends_with("_schema") => {
                Some(Error::lasting(format!(
                    "{} {name}, which is the server's own; end before that with --to, or give a later dump",
                    how()
                )))
            }
            None => Some(
                Error::usage(format!("{} {name}, which neither the dump nor the logs make", how()))
                    .with_remedy(DUMP_ALL),
            ),
        }
    }

    pub fn end_dump(&mut self, dump: &DumpFile) {
        let whole: HashSet<_> = dump.whole_tables().collect();
        self.ended.clear();
        for (key, table) in &mut self.tables {
            self.databases.insert(key.database.clone());
            if matches!(table.kind, Kind::Rows) && !whole.contains(key) {
                table.lack.get_or_insert(Error::usage("the dump does not have all its rows").with_remedy(DUMP_ALL));
            }
        }
    }

    /// The log has named this as if it were there. A name with no table stands for a database.
    #[inline]
    pub fn check_case(&mut self, name: &TableName) {
        if self.names.name_case() != NameCase::Unknown
            || self.tables.contains_key(name)
            || self.strangers.contains(name)
        {
            return;
        }
        self.strangers.insert(name.clone());
        let is_twin = |one: &str, other: &str| one.to_lowercase() == other.to_lowercase();
        let table =
            self.tables.keys().find(|known| known.database == name.database && is_twin(&known.table, &name.table));
        let database = self.databases.iter().find(|known| is_twin(known, &name.database));
        let database = database.filter(|_| !self.databases.contains(&name.database));
        if let Some(known) = table.map(TableName::to_string).or(database.cloned()) {
            self.doubt.get_or_insert(Error::usage(format!(
                "the log names {}, which may or may not mean {known}; set LOWER_CASE_TABLE_NAMES as the server has it, to 1 or 0",
                name.to_string().trim_end_matches('.')
            )));
        }
    }

    /// The log has changed rows of this table.
    #[inline]
    pub fn note_change(&mut self, key: &TableName) {
        match self.tables.get(key) {
            Some(table) if table.lack.is_none() => return,
            Some(table) if matches!(table.engine.as_deref(), Some("merge" | "mrg_myisam")) => {
                let lack = Error::lasting(format!(
                    "rows were changed through the MERGE table {key}, and the log does not say in which of its tables"
                ));
                for table in self.tables.values_mut().filter(|table| table.engine.as_deref() == Some("myisam")) {
                    table.lack.get_or_insert_with(|| lack.clone());
                }
            }
            None if is_system_database(&key.database) => return,
            None if !self.unknown.contains(key) => drop(self.unknown.insert(key.clone())),
            _ => {}
        }
        // It may be a parent, or a parent's parent, whose cascades are not in the log.
        while !std::mem::replace(&mut self.has_marked_children, true) {
            let lack_of = |(name, table): (&TableName, &Table)| {
                let mut parents =
                    table.parents.iter().filter(|key| key.cascades && !self.ended.contains_key(&key.parent));
                let lack =
                    parents.find_map(|key| self.lack_through(&key.parent, || "its foreign key cascades from".into()));
                Some((name.clone(), lack?))
            };
            let unmarked = self.tables.iter().filter(|(_, table)| table.lack.is_none());
            for (name, lack) in unmarked.filter_map(lack_of).collect::<Vec<_>>() {
                self.mark(&name, lack);
            }
        }
    }

    /// `None` stands for any table.
    pub fn note_skipped(&mut self, tables: Option<&[TableName]>) {
        let mut unvisited: Vec<_> = match tables {
            Some(names) => names.iter().map(|name| self.key(name)).collect(),
            None => return self.diverged.extend(self.tables.keys().cloned()),
        };
        while let Some(key) = unvisited.pop() {
            if self.diverged.insert(key.clone()) {
                unvisited.extend(self.children(&key, |reference| reference.cascades));
            }
        }
    }
}
