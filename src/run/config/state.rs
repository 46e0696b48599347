//! Where the state is kept.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{path, with};

#[derive(Deserialize)]
#[serde(default)]
pub struct StateSettings {
    #[serde(deserialize_with = "path")]
    state_dir: PathBuf,
    #[serde(deserialize_with = "folder_name")]
    client_id: String,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self { state_dir: "binferry-state".into(), client_id: "default".into() }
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

pub fn state_folder(pairs: &Pairs) -> Result<PathBuf> {
    let settings: StateSettings = pairs.parse()?;
    Ok(settings.state_dir.join(settings.client_id))
}

pub fn client_id(pairs: &Pairs) -> Result<String> {
    Ok(pairs.parse::<StateSettings>()?.client_id)
}
