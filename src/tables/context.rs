//! What a copy's run is given.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::feed::Layouts;
use super::ledger::Ledger;
use super::model::Renames;
use super::source::Source;
use super::target::{Cast, Target, TargetConfig};
use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::pipeline::destination::RunContext;
use crate::pipeline::metrics::SharedMetrics;
use crate::schema::Schema;
use crate::schema::sql::TableName;

#[derive(Clone)]
pub struct CopyConfig {
    pub target: Arc<dyn TargetConfig>,
    pub open_source: Arc<dyn Fn() -> Box<dyn Source> + Send + Sync>,
    /// Names this copy in the target's ledger.
    pub client: String,
    /// Tables and a position that are not this state's own may be replaced.
    pub takes_over: bool,
    /// Stands for the settings of filters and masks.
    pub rules: String,
    pub layouts: Layouts,
    pub renames: Renames,
    pub casts: Vec<Cast>,
    /// The user has made the tables, and their definitions are never changed.
    pub keeps_definitions: bool,
    /// The source's.
    pub address: String,
    /// `None` for a copy.
    pub restoring: Option<Arc<Restoring>>,
}

/// A restore keeps no ledger, and has no source. Its tables have hidden names until its end.
pub struct Restoring {
    /// A transaction is left out, so rows may be otherwise than later changes say.
    pub has_skipped: bool,
    /// The tables that it has changed. Of a later update, they get only the values that change.
    pub diverged: HashSet<TableName>,
}

impl Restoring {
    /// The table that the dump's rows for this place go to.
    pub fn load_of(place: &TableName) -> TableName {
        TableName::new(&place.database, format!("{}_load", place.table))
    }
}

#[derive(Clone)]
pub struct CopyContext {
    pub config: Arc<CopyConfig>,
    pub options: ReadOptions,
    pub metrics: SharedMetrics,
    pub runtime: Handle,
}

impl CopyContext {
    pub fn new(config: &CopyConfig, context: &RunContext) -> Self {
        let RunContext { options, metrics, runtime } = context.clone();
        Self { config: config.clone().into(), options, metrics, runtime }
    }

    pub fn connect(&self) -> Result<Box<dyn Target>> {
        self.config.target.connect(&self.runtime, &self.options)
    }

    /// A source that is a copy itself has a ledger, which must not land on this one.
    pub fn is_copied(&self, name: &TableName, schema: &Schema) -> bool {
        self.options.policy.filter.by_settings(name, schema.folds_case()).is_some()
            && name.database != Ledger::database()
    }

    pub fn is_restore(&self) -> bool {
        self.config.restoring.is_some()
    }

    /// The table's name on the target.
    pub fn place(&self, name: &TableName) -> TableName {
        self.config.renames.place(name)
    }
}
