//! Where the state is kept.

use std::path::PathBuf;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::storage::Invalid;
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::base::settings::url::parse_url;
use crate::base::settings::value::{expand_home, path, url_text, with};
use crate::run::stores;
use crate::state::leased::{Connect, LeasedStore};
use crate::state::{FolderStore, STORES, SharedStore};
use crate::tables::target::{CopySettings, ServerAddress, TargetUrl};

/// Of one request to a server that keeps the state.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct StateSettings {
    /// The folder for the position, the schema's history and the spool. Default: `./binferry-state`.
    #[serde(deserialize_with = "path")]
    state_dir: PathBuf,
    /// A server that keeps the state instead: `mariadb://`, `mysql://`, `postgres://` or `s3://`.
    #[serde(deserialize_with = "url_text")]
    state_url: String,
    /// The authority of that database's certificate.
    #[serde(deserialize_with = "path")]
    state_ca_file: Option<PathBuf>,
    /// The state's name. Instances with different ids can share a source and a store. Default: `default`.
    #[serde(deserialize_with = "folder_name")]
    client_id: String,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self {
            state_dir: "binferry-state".into(),
            state_url: String::new(),
            state_ca_file: None,
            client_id: "default".into(),
        }
    }
}

fn folder_name<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    with(input, |name| {
        if is_folder_name(name) {
            Ok(name.to_owned())
        } else {
            Err("expected letters, digits, dots, dashes and underscores")
        }
    })
}

pub(super) fn is_folder_name(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    !name.starts_with('.') && name.chars().all(is_plain)
}

pub fn state_store(pairs: &Pairs) -> Result<SharedStore> {
    let settings: StateSettings = pairs.parse()?;
    if settings.state_url.is_empty() {
        return Ok(FolderStore::at(settings.state_dir.join(settings.client_id)));
    }
    store_at_url(&settings.state_url, &|problem| pairs.invalid("STATE_URL", problem), pairs)
}

/// `text` is what `STATE_DIR` or `STATE_URL` could be.
pub fn store_at(text: &str, pairs: &Pairs) -> Result<SharedStore> {
    if text.contains("://") {
        return store_at_url(text, &|problem| Error::usage(format!("a URL is wrong: {problem}")), pairs);
    }
    Ok(FolderStore::at(expand_home(text).join(client_id(pairs)?)))
}

fn store_at_url(text: &str, invalid: Invalid, pairs: &Pairs) -> Result<SharedStore> {
    const EXPECTED: &str =
        "expected mariadb://, mysql:// or postgres://user:password@host:port/database, or s3://bucket/prefix";
    let client = client_id(pairs)?;
    #[cfg(feature = "s3")]
    if let Some(place) = text.strip_prefix("s3://") {
        return super::bucket::store(place, &client, TIMEOUT, invalid, pairs);
    }
    #[cfg(not(feature = "s3"))]
    if text.starts_with("s3://") {
        return Err(invalid(super::storage::NO_S3));
    }
    let url = parse_url(text).map_err(|problem| invalid(&problem))?;
    let (port, connect): (u16, fn(_, _, _) -> Connect) = match url.scheme() {
        "mariadb" | "mysql" => (3306, stores::sql::on_mysql),
        "postgres" | "postgresql" => (5432, stores::sql::on_postgres),
        scheme => {
            let kind = STORES.iter().find(|kind| kind.scheme == scheme).ok_or_else(|| invalid(EXPECTED))?;
            return (kind.open)(&url, &client).map_err(|problem| invalid(&problem));
        }
    };
    let authority = pairs
        .parse::<StateSettings>()?
        .state_ca_file
        .map(|path| ("PRODUCER_CA_FILE".to_owned(), path.display().to_string()));
    let given = TargetUrl {
        text,
        settings: &CopySettings { timeout: TIMEOUT, ..CopySettings::default() },
        pairs: &Pairs::new(authority, |_| true),
    };
    let address = ServerAddress::of(&given, port, EXPECTED).map_err(|error| {
        invalid(&error.message().trim_start_matches("PRODUCER_HOST: ").replace("PRODUCER_CA_FILE", "STATE_CA_FILE"))
    })?;
    let database = address.database.clone().ok_or_else(|| invalid(&format!("it names no database; {EXPECTED}")))?;
    let description = format!("{}://{}/{}/{client}", url.scheme(), address.server.address(), database.escape_debug());
    Ok(LeasedStore::on(description, connect(address, database, client)))
}

pub fn client_id(pairs: &Pairs) -> Result<String> {
    Ok(pairs.parse::<StateSettings>()?.client_id)
}
