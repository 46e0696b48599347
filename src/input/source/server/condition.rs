//! What tells whether a server is one to read from, among several.

use super::catalog::Catalog;
use crate::base::error::{Error, Result};
use crate::binlog::format::Flavour;
use crate::binlog::position::GtidSet;

#[derive(Clone, PartialEq)]
pub struct Condition {
    /// All that it has logged.
    pub gtids: GtidSet,
    /// MariaDB's last of each domain that it has got as a replica, or with the backup that it was made from.
    pub applied: GtidSet,
    is_writable: bool,
    is_in_cluster: bool,
}

impl Condition {
    /// Whether it takes writes, and has logged all that the other has, and more. The nodes of a cluster count apart.
    pub fn leads(&self, other: &Self) -> bool {
        self.is_writable
            && !other.is_in_cluster
            && self.gtids.includes_all(&other.gtids)
            && !other.gtids.includes_all(&self.gtids)
    }
}

impl Catalog {
    /// A Galera node that is cut off from its cluster still answers, and counts as unavailable.
    pub fn condition(&mut self) -> Result<Condition> {
        let connection = self.connection();
        let status =
            connection.rows("SHOW GLOBAL STATUS WHERE variable_name IN ('wsrep_provider_name', 'wsrep_ready')")?;
        let has = |wanted: &str| status.iter().any(|row| row.get(1).is_some_and(|value| value == wanted));
        let is_in_cluster = has("Galera");
        if is_in_cluster && !has("ON") {
            return Err(Error::unavailable(format!(
                "the database server {} is not in touch with its cluster",
                connection.address
            )));
        }
        let (gtids, applied) = match connection.flavour {
            Flavour::MariaDb => {
                (self.variable("gtid_binlog_state")?.parse().ok(), self.variable("gtid_slave_pos")?.parse().ok())
            }
            Flavour::MySql => (GtidSet::parse_mysql(&self.variable("gtid_executed")?), None),
        };
        let is_writable = ["0", "OFF"].contains(&self.variable("read_only")?.as_str());
        Ok(Condition {
            gtids: gtids.unwrap_or_default(),
            applied: applied.unwrap_or_default(),
            is_writable,
            is_in_cluster,
        })
    }
}
