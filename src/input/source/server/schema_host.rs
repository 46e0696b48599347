//! Definitions from another server than the one whose log is read.
//!
//! Either of the two can be behind the other, and their files have nothing in common. So GTIDs date the answer.

use std::time::{Duration, Instant};

use super::Settings;
use super::catalog::{Catalog, LogEnd};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::Flavour;
use crate::binlog::gtid::Gtid;
use crate::binlog::position::GtidSet;

const CHECK_SCHEMA_HOST: Remedy = Remedy::new(
    "Check SCHEMA_HOST, SCHEMA_PORT, SCHEMA_USER, SCHEMA_PASSWORD and SCHEMA_SSL_MODE. It must be a primary or a \
     replica of DATABASE_HOST, with GTIDs on both",
);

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
            wait_until_level(definitions, log, schema_host.timeout)?;
            read(definitions)?;
            wait_until_level(log, definitions, log_server.timeout)
        })?;
        log.log_end()
    })
}

pub fn connect_to_schema_host(settings: &Settings) -> Result<Catalog> {
    Catalog::connect(settings).map_err(|error| error.with_remedy(CHECK_SCHEMA_HOST))
}

fn require_gtids(log: &mut Catalog, server: &Settings) -> Result<()> {
    if !is_mysql(log) || log.variable("gtid_mode")? == "ON" {
        return Ok(());
    }
    let message = format!("{} has no GTIDs, so another server's definitions cannot be dated", server.address());
    Err(Error::usage(message).with_remedy(CHECK_SCHEMA_HOST))
}

/// Waits until `behind` has all that `ahead` has now, but for what was written on that one alone.
fn wait_until_level(behind: &mut Catalog, ahead: &mut Catalog, timeout: Duration) -> Result<()> {
    let wanted = gtids(ahead, "gtid_binlog_pos")?;
    let id_variable = if is_mysql(ahead) { "server_uuid" } else { "server_id" };
    let own_id = ahead.variable(id_variable)?;
    let started = Instant::now();
    loop {
        let present = gtids(behind, "gtid_binlog_state")?;
        // A replica's own writes never reach a server that has had none from it.
        let is_local = |gtid: &Gtid| first_server(gtid) == own_id && !present.has_server_of(gtid);
        if present.not_included(&wanted).all(|gtid| is_local(&gtid)) {
            return Ok(());
        }
        if started.elapsed() > timeout {
            let [behind, ahead] = [behind, ahead].map(|server| server.connection().address.clone());
            let message = format!("{behind} is behind {ahead}, so table definitions cannot be dated");
            return Err(Error::unavailable(message).with_remedy(CHECK_SCHEMA_HOST));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn first_server(gtid: &Gtid) -> String {
    match gtid {
        Gtid::MariaDb(gtid) => gtid.server.to_string(),
        Gtid::MySql(gtid) => gtid.source.uuid.to_string(),
    }
}

fn is_mysql(server: &mut Catalog) -> bool {
    server.connection().flavour == Flavour::MySql
}

/// What a server has executed. `logged` is MariaDB's variable for those in its own log.
fn gtids(server: &mut Catalog, logged: &str) -> Result<GtidSet> {
    let garbled = server.connection().broken("its GTIDs are garbled");
    if is_mysql(server) {
        return GtidSet::parse_mysql(&server.variable("gtid_executed")?).ok_or(garbled);
    }
    let mut all = GtidSet::default();
    for name in [logged, "gtid_slave_pos"] {
        let text = server.variable(name)?;
        if !text.is_empty() {
            all.merge(&text.parse().map_err(|_| garbled.clone())?);
        }
    }
    Ok(all)
}
