//! Definitions from another server than the one whose log is read.
//!
//! Either of the two can be behind the other, and their files have nothing in common. So GTIDs date the answer.

use std::time::{Duration, Instant};

use super::Settings;
use super::catalog::{Catalog, LogEnd};
use crate::binlog::format::Flavour;
use crate::error::{Error, Remedy, Result};
use crate::position::GtidSet;

/// Runs `read` on the schema host once that has all that is in the log. Returns an end of the log that lies past all
/// that `read` can have seen.
pub fn read_level_with_log(
    schema_host: &Settings,
    log_server: &Settings,
    read: impl FnOnce(&mut Catalog) -> Result<()>,
) -> Result<Option<LogEnd>> {
    Catalog::with(log_server, |log| {
        connect_to_schema_host(schema_host)?.run_and_quit(|definitions| {
            // One server under two names needs no GTIDs.
            let uuid = log.optional_variable("server_uuid")?;
            if uuid.is_some() && uuid == definitions.optional_variable("server_uuid")? {
                return read(definitions);
            }
            require_gtids(log, log_server)?;
            let logged = executed(log)?;
            wait_until_level(schema_host, log_server, || Ok(executed(definitions)?.first_missing(&logged).is_none()))?;
            read(definitions)?;
            let seen = executed(definitions)?;
            // What was written on the schema host alone will never be in the log.
            wait_until_level(log_server, schema_host, || {
                let logged = executed(log)?;
                Ok(!logged.missing(&seen).any(|gtid| logged.has_stream_of(&gtid)))
            })
        })?;
        log.log_end()
    })
}

pub fn connect_to_schema_host(settings: &Settings) -> Result<Catalog> {
    Catalog::connect(settings).map_err(|error| error.with_remedy(Remedy::CheckSchemaHost))
}

fn require_gtids(log: &mut Catalog, server: &Settings) -> Result<()> {
    if log.connection().flavour == Flavour::MariaDb || log.variable("gtid_mode")? == "ON" {
        return Ok(());
    }
    let message = format!("{} has no GTIDs, so another server's definitions cannot be dated", server.address());
    Err(Error::usage(message).with_remedy(Remedy::CheckSchemaHost))
}

fn executed(server: &mut Catalog) -> Result<GtidSet> {
    let garbled = server.connection().broken("its GTIDs are garbled");
    if server.connection().flavour == Flavour::MySql {
        return GtidSet::parse_mysql(&server.variable("gtid_executed")?).ok_or(garbled);
    }
    let mut all = GtidSet::default();
    for name in ["gtid_binlog_pos", "gtid_slave_pos"] {
        let text = server.variable(name)?;
        if !text.is_empty() {
            all.merge(&text.parse().map_err(|_| garbled.clone())?);
        }
    }
    Ok(all)
}

fn wait_until_level(behind: &Settings, ahead: &Settings, mut is_level: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    let timeout = behind.timeout;
    while !is_level()? {
        if started.elapsed() > timeout {
            let message =
                format!("{} is behind {}, so table definitions cannot be dated", behind.address(), ahead.address());
            return Err(Error::unavailable(message).with_remedy(Remedy::CheckSchemaHost));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
