//! All that decides which changes a log gives, whoever takes them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::reader::{Leaps, ReaderOptions, WantedRows};
use super::source::server::{self, Catalog};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::stop::Stop;
use crate::binlog::gtid::Gtid;
use crate::binlog::position::Bound;
use crate::change::addressing::Addressing;
use crate::change::{FormatNeeds, Policy, Warnings};
use crate::schema::{NameCase, SchemaArchive};

#[derive(Clone, Default)]
pub struct ReadOptions {
    pub reader: ReaderOptions,
    pub policy: Arc<Policy>,
    pub warnings: Arc<Warnings>,
    pub schema: SchemaSources,
    /// The run saves no position, and minds no change that its filters hold back. So a log that has only such changes
    /// may be passed over.
    pub leaps_over_filtered: bool,
    /// Transactions that count as rolled back.
    pub skipped: Vec<Gtid>,
    pub stop: Stop,
    pub clock: Clock,
}

/// Where definitions come from, beside the log itself.
#[derive(Clone, Default)]
pub struct SchemaSources {
    pub file: Option<PathBuf>,
    pub file_at: Option<DumpTime>,
    /// The run reads several series, so the start and the end of this one need not be those of all.
    pub is_one_of_several: bool,
    pub server: Option<server::Settings>,
    /// Asked for definitions in the place of `server`.
    pub schema_host: Option<server::Settings>,
    pub past: Option<PastSchemas>,
    /// Whether the server folds the case of table names, if the user has said.
    pub fold_case: Option<bool>,
}

/// The schemas that a state has had.
#[derive(Clone)]
pub struct PastSchemas {
    pub archive: Arc<dyn SchemaArchive>,
    /// The run belongs to that state, so the tables that it has loaded count as loaded.
    pub restores_loads: bool,
}

/// When the schema file was taken.
#[derive(Debug, Clone)]
pub enum DumpTime {
    /// Before the logs that are read.
    Start,
    /// After them.
    End,
    At(Bound),
}

impl SchemaSources {
    /// Asks the server, if the user has not said.
    pub fn name_case(&self) -> Result<NameCase> {
        let folds = match (self.fold_case, &self.server) {
            (Some(given), _) => given,
            (None, Some(server)) => Catalog::with(server, |catalog| catalog.variable("lower_case_table_names"))? != "0",
            (None, None) => return Ok(NameCase::Unknown),
        };
        Ok(if folds { NameCase::Folded } else { NameCase::Sensitive })
    }
}

impl ReadOptions {
    /// Returns early if a stop is requested.
    pub fn sleep(&self, duration: Duration) {
        self.clock.sleep(duration, &self.stop);
    }

    /// Masks follow values through every statement, so with them no log is passed over.
    pub fn leaps(&self, start: Option<&Bound>, until: Option<&Bound>) -> Leaps {
        if !self.policy.masks.is_empty() {
            return Leaps::default();
        }
        let is_narrow = self.leaps_over_filtered && self.policy.filter.hides_values();
        Leaps {
            start: start.cloned(),
            until: until.cloned(),
            rows: if is_narrow { WantedRows::Published(self.policy.clone()) } else { WantedRows::All },
            // What a state has learnt in a log is taken in at the start of the next, which it has not reached yet.
            kept_log: self.schema.past.as_ref().and_then(|past| past.archive.last_file()).map(|file| file.number),
        }
    }

    /// For a run whose changes go to programs, which read no warnings.
    pub fn for_poller(mut self, loads_tables: bool) -> Self {
        let policy = Arc::make_mut(&mut self.policy);
        policy.requires_certainty = true;
        policy.loads_tables = loads_tables;
        policy.follows_filtered_parents = true;
        self
    }
    pub fn addressed(self, addressing: Addressing) -> Self {
        Self { policy: Arc::new(Policy::clone(&self.policy).addressed(addressing)), ..self }
    }

    pub fn meeting(self, needs: FormatNeeds) -> Self {
        Self { policy: Arc::new(Policy::clone(&self.policy).meeting(needs)), ..self }
    }
}
