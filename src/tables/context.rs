//! What a copy's run is given.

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

    /// The table's name on the target.
    pub fn place(&self, name: &TableName) -> TableName {
        self.config.renames.place(name)
    }
}
