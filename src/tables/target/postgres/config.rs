//! From `PRODUCER_HOST` to a target on PostgreSQL.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::session::Postgres;
use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::tables::target::config::{Cast, ServerAddress, TargetConfig, TargetUrl};
use crate::tables::target::contract::Target;

const EXPECTED: &str = "expected postgres://user:password@host:5432/database";

struct Config {
    address: ServerAddress,
    database: String,
    casts: Vec<Cast>,
}

pub fn configure(url: &TargetUrl) -> Result<Arc<dyn TargetConfig>> {
    let address = ServerAddress::of(url, 5432, EXPECTED)?;
    let database = address.database.clone().ok_or_else(|| url.invalid(format!("it names no database; {EXPECTED}")))?;
    Ok(Arc::new(Config { address, database, casts: url.settings.copy_casts.clone() }))
}

impl TargetConfig for Config {
    fn describe(&self) -> String {
        self.address.describe()
    }

    fn has_substitutes(&self) -> bool {
        true
    }

    fn connect(&self, runtime: &Handle, options: &ReadOptions) -> Result<Box<dyn Target>> {
        Ok(Box::new(Postgres::connect(&self.address, &self.database, &self.casts, runtime, options)?))
    }
}
