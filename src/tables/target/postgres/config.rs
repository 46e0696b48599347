//! From `PRODUCER_HOST` to a target on PostgreSQL.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::server::Postgres;
use crate::base::error::Result;
use crate::change::Warnings;
use crate::tables::target::config::{ServerAddress, TargetConfig, TargetUrl};
use crate::tables::target::contract::Target;

const EXPECTED: &str = "expected postgres://user:password@host:5432/database";

struct Config {
    address: ServerAddress,
    database: String,
}

pub fn configure(url: &TargetUrl) -> Result<Arc<dyn TargetConfig>> {
    let address = ServerAddress::of(url, 5432, EXPECTED)?;
    let database = address.database.clone().ok_or_else(|| url.invalid(format!("it names no database; {EXPECTED}")))?;
    Ok(Arc::new(Config { address, database }))
}

impl TargetConfig for Config {
    fn describe(&self) -> String {
        self.address.describe()
    }

    fn keeps_values(&self) -> bool {
        false
    }

    fn connect(&self, runtime: &Handle, warnings: &Arc<Warnings>) -> Result<Box<dyn Target>> {
        let ServerAddress { server, tls, .. } = &self.address;
        Ok(Box::new(Postgres::connect(server, &self.database, tls, runtime, warnings.clone())?))
    }
}
