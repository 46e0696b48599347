//! Where the state is kept.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::url::parse_url;
use crate::base::settings::value::{path, url_text, with};
use crate::state::{FolderStore, STORES, SharedStore};

#[derive(Deserialize)]
#[serde(default)]
pub struct StateSettings {
    #[serde(deserialize_with = "path")]
    state_dir: PathBuf,
    #[serde(deserialize_with = "url_text")]
    state_url: String,
    #[serde(deserialize_with = "folder_name")]
    client_id: String,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self { state_dir: "binferry-state".into(), state_url: String::new(), client_id: "default".into() }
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
    let open = |url: url::Url| match STORES.iter().find(|kind| kind.scheme == url.scheme()) {
        Some(kind) => (kind.open)(&url, &settings.client_id),
        None => {
            Err(format!("the schemes are {}", STORES.iter().map(|kind| kind.scheme).collect::<Vec<_>>().join(", ")))
        }
    };
    parse_url(&settings.state_url).and_then(open).map_err(|problem| pairs.invalid("STATE_URL", problem))
}

pub fn client_id(pairs: &Pairs) -> Result<String> {
    Ok(pairs.parse::<StateSettings>()?.client_id)
}
