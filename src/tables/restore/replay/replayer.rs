//! What is known while the dump and the log are run again. Its methods have a file for each kind of work.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::session::Session;
use super::staged_table::StagedTable;
use super::staging::Staging;
use super::variables::Variable;
use crate::base::error::Error;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DdlObject;
use crate::schema::{Record, Schema};
use crate::tables::restore::inventory::Inventory;
use crate::tables::restore::request::Request;
use crate::tables::restore::selection::Selection;
use crate::tables::restore::survey::Survey;
use crate::tables::target::Failure;

pub struct Replayer<'a> {
    pub request: &'a Request,
    pub survey: &'a Survey,
    pub selection: &'a Selection,
    pub session: Session,
    pub staging: Staging,
    /// As at the change under way.
    pub inventory: Inventory,
    /// Those that have had rows since the last DDL.
    pub tables: FxHashMap<TableName, StagedTable>,
    pub buffered_bytes: usize,
    pub uncommitted_bytes: usize,
    /// The highest id that a table has had, if its counter may not have seen that row.
    pub highest_ids: BTreeMap<TableName, u64>,
    /// For the next statement.
    pub variables: Vec<Variable>,
    /// Statements that the source has rolled back are running, after a savepoint.
    pub is_undoing: bool,
    /// The DEFINER clauses of programs, by their kinds and their names in lower case. Until the end, the restore's own
    /// account stands in for them, as only that has rights on its databases.
    pub definers: HashMap<(DdlObject, TableName), Vec<u8>>,
    /// The programs that the target has refused, with the reasons.
    pub refused: BTreeMap<String, String>,
    /// The databases that have got a table while their own charset was not known.
    pub guessed_charsets: BTreeSet<String>,
    /// The target's definitions of the tables whose DDL only it could follow.
    pub definitions: HashMap<TableName, Record>,
    /// A schema of the scan's, and the same with those.
    pub completed: Option<[Arc<Schema>; 2]>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        request: &'a Request,
        survey: &'a Survey,
        selection: &'a Selection,
        session: Session,
        staging: Staging,
    ) -> Self {
        Self {
            request,
            survey,
            selection,
            session,
            staging,
            inventory: Inventory::new(survey.schema.name_case(), true),
            tables: FxHashMap::default(),
            buffered_bytes: 0,
            uncommitted_bytes: 0,
            highest_ids: BTreeMap::new(),
            variables: Vec::new(),
            is_undoing: false,
            definers: HashMap::new(),
            refused: BTreeMap::new(),
            guessed_charsets: BTreeSet::new(),
            definitions: HashMap::new(),
            completed: None,
        }
    }

    pub fn is_built(&self, key: &TableName) -> bool {
        self.selection.built.contains(key) && self.inventory.can_build(key)
    }

    pub fn complete(&mut self, schema: &Arc<Schema>) -> Arc<Schema> {
        if self.definitions.is_empty() {
            return schema.clone();
        }
        self.completed.take_if(|[known, _]| !Arc::ptr_eq(known, schema));
        let complete = || {
            let mut completed = Schema::clone(schema);
            self.definitions.values().for_each(|record| completed.replay(record));
            [schema.clone(), Arc::new(completed)]
        };
        self.completed.get_or_insert_with(complete)[1].clone()
    }

    /// With the source's names in the place of the restore's own.
    pub fn in_users_words(&self, text: &str) -> String {
        let mut databases: Vec<_> = self.staging.staged_databases().collect();
        databases.sort_by_key(|(_, staged)| std::cmp::Reverse(staged.len()));
        databases.iter().fold(text.to_owned(), |text, (name, staged)| text.replace(staged, name))
    }

    /// `what` says which statement or row has failed.
    pub fn explain(&self, failure: Failure, what: &str) -> Error {
        match failure.into_reason() {
            Ok(reason) => {
                let has = |code: u16| reason.contains(&format!("(error {code})"));
                let advice = match () {
                    () if has(1305) => "the dump must be made with --routines",
                    () if has(1418) || has(1419) => {
                        "set log_bin_trust_function_creators=1 on the target, or give the account SUPER"
                    }
                    () if has(3822) => "restore it into another database, with --rename",
                    () if has(1298) => "load the time zone tables on the target",
                    () if !self.request.options.skipped.is_empty() => {
                        "it may depend on a transaction that --skip leaves out"
                    }
                    () if has(1146) => {
                        "a statement may use only what the dump or the logs make, so give a dump that has that too"
                    }
                    () => {
                        "check that the dump belongs to these logs, and that the target is the same release as the source"
                    }
                };
                Error::lasting(format!("the target has refused {what}: {}; {advice}", self.in_users_words(&reason)))
            }
            Err(error) => error,
        }
    }
}
