//! Which tables a restore gives, and which it builds on the way.

use std::collections::{BTreeSet, HashSet};

use super::inventory::{Inventory, Kind};
use super::request::Request;
use super::survey::Survey;
use crate::base::error::{Error, Result};
use crate::change::filter::is_system_database;
use crate::pipeline::load::DumpFile;
use crate::schema::sql::TableName;

/// So many of the dump's tables that are gone get a warning.
const MOST_TOLD: usize = 20;

pub struct Selection {
    /// In the order of their names.
    pub tables: Vec<TableName>,
    /// Those whose views, routines and events are given too.
    pub databases: BTreeSet<String>,
    /// Every name that is built at some time, as the inventory has it.
    pub built: HashSet<TableName>,
}

impl Selection {
    /// Fails if one of the tables cannot be built. Only a server that runs statements gets anything but tables.
    pub fn make(request: &Request, survey: &Survey, runs_statements: bool) -> Result<Self> {
        let (inventory, folds_case) = (&survey.inventory, survey.schema.folds_case());
        let dumped = survey.dump.iter().flat_map(DumpFile::whole_tables);
        let filter_of = |name: &TableName| request.options.policy.filter.by_settings(name, folds_case);
        let mut databases = BTreeSet::new();
        let mut wanted = BTreeSet::from_iter(request.tables.iter().map(|name| inventory.key(name)));
        if wanted.is_empty() {
            let has_dump = request.dump.is_some();
            let is_wanted = |name: &TableName| {
                (!has_dump || inventory.databases.contains(&name.database))
                    && !is_system_database(&name.database)
                    && filter_of(name).is_some()
            };
            let tables = inventory
                .tables()
                .filter(|(name, table)| is_wanted(name) && (runs_statements || matches!(table.kind, Kind::Rows)));
            wanted.extend(tables.map(|(name, _)| name.clone()));
            databases.extend(inventory.databases.iter().filter(|name| is_wanted(&TableName::new(*name, ""))).cloned());
            databases.extend(wanted.iter().map(|name| name.database.clone()));

            for name in inventory
                .unknown
                .iter()
                .filter(|name| databases.contains(&name.database) && is_wanted(name) && inventory.table(name).is_none())
            {
                log::warn!("{name} is not restored, as neither the dump nor the logs make it");
            }
        }
        let routines = databases.iter().map(|database| TableName::new(database, ""));
        let built = inventory.with_needs(wanted.iter().cloned().chain(routines));
        let missed =
            dumped.filter(|name| request.tables.is_empty() && filter_of(name).is_some() && !built.contains(name));
        for (name, place) in
            BTreeSet::from_iter(missed.filter_map(|name| inventory.ended.get_key_value(name))).iter().take(MOST_TOLD)
        {
            log::warn!("{name} is not restored, as it has been dropped by then; it was last there at --to {place}");
        }
        let tables: Vec<_> =
            wanted.into_iter().filter(|name| databases.is_empty() || !inventory.is_view(name)).collect();
        if tables.is_empty() {
            return Err(Error::usage("there is no table to restore at that place; give --dump, or an earlier --to"));
        }
        for name in &tables {
            require_table(inventory, name, runs_statements)?;
            if filter_of(name).is_some_and(|filter| !filter.passes_all()) {
                return Err(Error::usage(format!(
                    "FILTER holds back rows of {name}, and a restore takes whole tables; unset it"
                )));
            }
        }
        let names_any = |rule: &&TableName| !rule.table.is_empty() || !databases.contains(&rule.database);
        if let Some(rule) = request.renames.unmet(&tables).into_iter().find(names_any) {
            return Err(Error::usage(format!(
                "--rename names {}, which is not restored",
                rule.to_string().trim_end_matches('.')
            )));
        }
        Ok(Self { tables, databases, built })
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.tables.binary_search(name).is_ok()
    }

    /// The names under which the log has the rows that are needed.
    pub fn logged_names(&self) -> Vec<&TableName> {
        self.built.iter().filter(|name| !name.table.is_empty() && !is_system_database(&name.database)).collect()
    }
}

fn require_table(inventory: &Inventory, name: &TableName, runs_statements: bool) -> Result<()> {
    let problem = match (inventory.table(name), inventory.ended.get(name)) {
        _ if is_system_database(&name.database) => "it belongs to the server itself".into(),
        (Some(table), _) => match (&table.lack, &table.kind) {
            (Some(lack), _) => return Err(lack.clone().about(format_args!("{name} cannot be restored"))),
            (_, Kind::View(_)) => "it is a view; name its tables".into(),
            (_, Kind::Sequence) if !runs_statements => "it is a sequence, which only MariaDB has".into(),
            _ => return Ok(()),
        },
        (None, Some(place)) => {
            format!("it has been dropped or renamed by then; to have it as it last was, add --to {place}")
        }
        (None, None) => {
            "neither the dump nor the logs up to there make it; check its name, and give a --dump that has it".into()
        }
    };
    Err(Error::usage(format!("{name} cannot be restored: {problem}")))
}
