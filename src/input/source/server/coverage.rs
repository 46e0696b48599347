//! The settings of a server that keep changes out of its log, or give its GTIDs another meaning than other servers'.

use std::time::Duration;

use super::catalog::Catalog;
use super::connection::{Answer, Rows};
use crate::base::error::Result;
use crate::binlog::format::Flavour;
use crate::schema::sql::TableName;

/// Changes that never reach the log.
pub struct Omission {
    pub setting: &'static str,
    /// It follows "the server".
    pub problem: String,
}

impl Catalog {
    /// `needs_rows` says that a change which is logged as text is as good as lost.
    pub fn omissions(&mut self, is_wanted: impl Fn(&TableName) -> bool, needs_rows: bool) -> Result<Vec<Omission>> {
        let mut found = Vec::new();
        if needs_rows && self.variable("binlog_format")? != "ROW" {
            let problem = "does not log the rows of every insert, as it lacks binlog_format=ROW".into();
            found.push(Omission { setting: "binlog_format", problem });
        }
        if self.optional_variable("log_slave_updates")?.is_some_and(|logs| logs == "OFF") && self.takes_changes()? {
            let problem = "takes changes from other servers, and does not log them as log_slave_updates is off".into();
            found.push(Omission { setting: "log_slave_updates", problem });
        }
        let status = self.first_answer(&["SHOW MASTER STATUS", "SHOW BINARY LOG STATUS"])?.concat();
        for (column, setting, lists_logged) in [(2, "binlog_do_db", true), (3, "binlog_ignore_db", false)] {
            let Some(databases) = status.get(column).filter(|list| !list.is_empty()) else { continue };
            let is_logged =
                |table: &TableName| format!(",{databases},").contains(&format!(",{},", table.database)) == lists_logged;
            if let Some(table) = self.tables()?.into_iter().find(|table| is_wanted(table) && !is_logged(table)) {
                found.push(Omission {
                    setting,
                    problem: format!("does not log {table}, as it has {setting}={databases}"),
                });
            }
        }
        Ok(found)
    }

    /// How long after its last write a log may be purged. `None` if logs do not expire.
    pub fn retention(&mut self) -> Result<Option<Duration>> {
        for (variable, unit) in [("binlog_expire_logs_seconds", 1.0), ("expire_logs_days", 86_400.0)] {
            let count = self.optional_variable(variable)?.and_then(|text| text.parse::<f64>().ok());
            if let Some(count) = count.filter(|&count| count > 0.0) {
                return Ok(Duration::try_from_secs_f64(count * unit).ok());
            }
        }
        Ok(None)
    }

    /// Each node of such a Galera cluster counts transactions by itself.
    pub fn has_own_gtids(&mut self) -> Result<bool> {
        Ok(self.is_in_cluster()? && self.optional_variable("wsrep_gtid_mode")?.is_some_and(|mode| mode == "OFF"))
    }

    fn is_in_cluster(&mut self) -> Result<bool> {
        Ok(self.status("wsrep_cluster_size")? > 0)
    }

    fn takes_changes(&mut self) -> Result<bool> {
        Ok(match self.connection().flavour {
            // Any account may see this, which is not so for the replica's status.
            Flavour::MariaDb => self.status("Slaves_running")? > 0 || self.status("wsrep_cluster_size")? > 1,
            Flavour::MySql => !self.first_answer(&["SHOW REPLICA STATUS", "SHOW SLAVE STATUS"])?.is_empty(),
        })
    }

    /// 0 for a figure that this server does not have.
    fn status(&mut self, name: &str) -> Result<u64> {
        let rows = self.connection().rows(&format!("SHOW GLOBAL STATUS LIKE '{name}'"))?;
        Ok(rows.concat().get(1).and_then(|figure| figure.parse().ok()).unwrap_or(0))
    }

    /// Versions spell some statements differently. There are no rows if the account may run none of them.
    fn first_answer(&mut self, statements: &[&str]) -> Result<Rows> {
        for statement in statements {
            if let Answer::Given(rows) = self.connection().ask(statement)? {
                return Ok(rows);
            }
        }
        Ok(Rows::new())
    }
}
