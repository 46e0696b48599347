//! The advice that several parts of a copy give.

use crate::base::error::Remedy;
use crate::change::Warnings;
use crate::schema::sql::TableName;

pub const REPAIR_COPY: Remedy = Remedy::new("`binferry verify --repair` finds and mends the differences");

/// A restore has met something that only the log's own kind of server can do again.
pub const USE_OWN_KIND: Remedy =
    Remedy::new("Restore it into a MariaDB server, or a MySQL server if that wrote the logs, with no masks set");

/// A restore's rows are not those that the log was written on.
pub const CHECK_DUMP: Remedy = Remedy::new(
    "Check that the dump is of this server and of one moment, and that nothing was changed with the binlog off. \
     --single-transaction holds only for InnoDB",
);

pub fn warn_of_skip(name: &TableName, warnings: &Warnings) {
    warnings.warn_once("skip", name, || {
        format!("{name}: later changes have met rows that the skipped transaction would have made or removed; where both have a key, the later row is kept")
    });
}
