//! The settings of loads, and of Maxwell's bootstrap table.

use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::copy::is_copy;
use super::source::database;
use crate::base::error::Result;
use crate::base::settings::value::{number, secret, text};
use crate::base::settings::{Pairs, Secret};
use crate::input::source::server;
use crate::pipeline::load::{BootstrapSettings, FirstLoad, LoadSettings};

/// Where the table is. What is not set is as for the database server.
#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct BootstrapAddress {
    /// The database of that table. Default: `maxwell`.
    #[serde(deserialize_with = "text")]
    bootstrap_database: Option<String>,
    /// Its server. Default: the source's.
    #[serde(deserialize_with = "text")]
    bootstrap_host: Option<String>,
    /// Its port. Default: the source's.
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    bootstrap_port: Option<usize>,
    /// Its account. Default: the source's.
    #[serde(deserialize_with = "text")]
    bootstrap_user: Option<String>,
    /// Its password. Default: the source's.
    #[serde(deserialize_with = "secret")]
    bootstrap_password: Option<Secret>,
}

pub fn load_settings(pairs: &Pairs) -> Result<LoadSettings> {
    let mut settings: LoadSettings = pairs.parse()?;
    if is_copy(pairs) {
        if pairs.is_set("SNAPSHOT") && settings.snapshot != FirstLoad::Initial {
            return Err(pairs.invalid("SNAPSHOT", "a copy always loads its tables; remove it, or set it to initial"));
        }
        settings.snapshot = FirstLoad::Initial;
    }
    if settings.snapshot == FirstLoad::Initial && database(pairs)?.is_none() {
        return Err(
            pairs.invalid("SNAPSHOT", "it needs DATABASE_HOST; to load a dump with no server, set SNAPSHOT_FILE")
        );
    }
    Ok(settings)
}

/// `None` if no server is set.
pub fn bootstrap_settings(pairs: &Pairs, client_id: String) -> Result<Option<BootstrapSettings>> {
    /// The stream waits while the table is read.
    const LONGEST_WAIT: Duration = Duration::from_secs(5);
    let address: BootstrapAddress = pairs.parse()?;
    let Some(source) = database(pairs)? else { return Ok(None) };
    let server = server::Settings {
        host: address.bootstrap_host.unwrap_or(source.host),
        port: address.bootstrap_port.map_or(source.port, |port| port as u16),
        user: address.bootstrap_user.unwrap_or(source.user),
        password: address.bootstrap_password.unwrap_or(source.password),
        timeout: source.timeout.min(LONGEST_WAIT),
        ..source
    };
    let database = address.bootstrap_database.unwrap_or("maxwell".into());
    Ok(Some(BootstrapSettings { server, database, client_id }))
}
