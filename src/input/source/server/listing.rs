//! The files that `SHOW BINARY LOGS` lists.

use super::connection::{Answer, Connection};
use crate::base::error::{Error, Result};
use crate::binlog::format::Flavour;
use crate::binlog::position::{BinlogName, ClusterId};

#[derive(Clone)]
pub struct ListedLog {
    pub log: BinlogName,
    pub size: u64,
    /// Only MySQL says so.
    pub is_encrypted: bool,
}

/// Oldest first, each with the size of its events. An InnoDB-based log has no number, and gets 0.
pub fn show_binary_logs(connection: &mut Connection) -> Result<Vec<ListedLog>> {
    const NO_BINARY_LOGGING: u16 = 1381;
    let rows = match connection.ask("SHOW BINARY LOGS")? {
        Answer::Given(rows) => rows,
        Answer::Refused(refusal) if refusal.code == NO_BINARY_LOGGING => {
            let address = &connection.address;
            return Err(Error::usage(format!("the database server {address} writes no binlog; start it with log_bin")));
        }
        Answer::Refused(refusal) => {
            let account = connection.account()?;
            return Err(refusal.into_replication_error(&connection.address, &account));
        }
    };
    rows.iter().map(|row| listed_log(row).ok_or_else(|| connection.broken("its list of logs is garbled"))).collect()
}

/// `None` unless the server is a node of MariaDB's Galera cluster.
pub fn cluster_of(connection: &mut Connection) -> Result<Option<ClusterId>> {
    if connection.flavour != Flavour::MariaDb {
        return Ok(None);
    }
    let row = connection.rows("SHOW GLOBAL STATUS LIKE 'wsrep_local_state_uuid'")?.concat();
    Ok(row.get(1).filter(|uuid| !uuid.is_empty()).map(|uuid| ClusterId::of(uuid)))
}

fn listed_log(row: &[String]) -> Option<ListedLog> {
    /// MySQL counts it in a file's size, but in no offset.
    const ENCRYPTION_HEADER_LEN: u64 = 512;
    let [name, size, rest @ ..] = row else { return None };
    let is_encrypted = rest.first().is_some_and(|encrypted| encrypted == "Yes");
    Some(ListedLog {
        log: BinlogName::parse(name).unwrap_or_else(|| BinlogName { name: name.clone(), number: 0 }),
        size: size.parse::<u64>().ok()?.saturating_sub(if is_encrypted { ENCRYPTION_HEADER_LEN } else { 0 }),
        is_encrypted,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_file_is_kept_with_the_size_of_its_events() {
        for (row, number, size) in [
            (&["mariadb-bin.000002", "700"][..], 2, 700),
            (&["binlog.000003", "700", "No"], 3, 700),
            (&["binlog.000004", "700", "Yes"], 4, 188),
            (&["binlog-000000.ibb", "700"], 0, 700),
        ] {
            let listed = listed_log(&row.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
            assert_eq!((listed.log.name.as_str(), listed.log.number, listed.size), (row[0], number, size));
        }
    }
}
