//! From `PRODUCER_HOST` to a target on MariaDB or MySQL.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::server::MySql;
use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::tables::target::config::{ServerAddress, TargetConfig, TargetUrl};
use crate::tables::target::contract::Target;

struct Config(ServerAddress);

pub fn configure(url: &TargetUrl) -> Result<Arc<dyn TargetConfig>> {
    url.refuse_casts()?;
    let address = ServerAddress::of(url, 3306, "expected mariadb://user:password@host:3306")?;
    if address.tls.identity.is_some() {
        return Err(url
            .pairs
            .invalid("PRODUCER_CERT_FILE", "binferry shows no certificate to MariaDB or MySQL; remove it"));
    }
    Ok(Arc::new(Config(address)))
}

impl TargetConfig for Config {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn keeps_charsets(&self) -> bool {
        true
    }

    fn mysql_server(&self) -> Option<&ServerAddress> {
        Some(&self.0)
    }

    fn connect(&self, _runtime: &Handle, options: &ReadOptions) -> Result<Box<dyn Target>> {
        Ok(Box::new(MySql::connect(&self.0, options)?))
    }
}
