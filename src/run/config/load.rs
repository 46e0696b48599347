//! Finds the settings. The environment wins over `.env`, and that over a Maxwell configuration.

use std::path::Path;

use super::names::{Values, is_secret, is_setting, secret_in_file};
use super::server_url::{expand_server_url, renew_server_url};
use super::{env_file, maxwell, typos};
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;

/// Before a secret's name, it makes that of the pair which has the path of its file. No variable can be called so.
const FILE_OF: &str = "file of ";

pub struct Loaded {
    pub pairs: Pairs,
    /// They are logged once logging has been set up from the pairs.
    pub warnings: Vec<String>,
}

/// `maxwell_flags` are Maxwell's options as a command of Maxwell's was given them.
pub fn load(maxwell_config: Option<&Path>, maxwell_flags: Option<Values>) -> Result<Loaded> {
    let mut warnings = Vec::new();
    let mut values = Values::new();
    if maxwell_config.is_some() || maxwell_flags.is_some() {
        values = maxwell::read(maxwell_config, maxwell_flags.unwrap_or_default(), &mut warnings)?;
    }
    let mut other_names = Vec::new();
    let from_environment = read_environment(&mut other_names)?;
    let from_file = env_file::read(Path::new(".env"), &mut other_names, &mut warnings)?;
    lay_over(&mut values, from_file)?;
    lay_over(&mut values, from_environment)?;
    other_names.iter().try_for_each(|name| typos::refuse_near_miss(name))?;
    warnings.extend(other_names.iter().filter_map(|name| typos::near_miss(name, &values)));
    warnings.extend(typos::unknown_zone());
    Ok(Loaded { pairs: Pairs::new(values, is_secret), warnings })
}

pub(super) fn lay_over(values: &mut Values, mut layer: Values) -> Result<()> {
    layer.retain(|_, value| !value.is_empty());
    read_secret_files(&mut layer)?;
    expand_server_url(&mut layer, values)?;
    values.retain(|name, _| name.strip_prefix(FILE_OF).is_none_or(|secret| !layer.contains_key(secret)));
    values.extend(layer);
    Ok(())
}

fn read_environment(other_names: &mut Vec<String>) -> Result<Values> {
    let mut values = Values::new();
    for (name, value) in std::env::vars_os() {
        let Ok(name) = name.into_string() else { continue };
        if !is_setting(&name) {
            other_names.extend((!value.is_empty()).then_some(name));
            continue;
        }
        let value = value.into_string().map_err(|_| Error::usage(format!("{name} is not valid UTF-8")))?;
        values.insert(name, env_file::without_leftovers(&value).to_owned());
    }
    Ok(values)
}

/// Replaces each `NAME_FILE` of a secret with `NAME` and that file's text.
fn read_secret_files(values: &mut Values) -> Result<()> {
    let files: Vec<_> = values.extract_if(.., |name, _| secret_in_file(name).is_some()).collect();
    for (file_name, path) in files {
        let name = file_name.trim_end_matches("_FILE");
        let secret =
            read_secret(&path).map_err(|error| Error::usage(format!("{file_name}: cannot read {path}: {error}")))?;
        if values.contains_key(name) {
            return Err(Error::usage(format!("both {name} and {file_name} are set; keep one")));
        }
        values.insert(name.to_owned(), secret);
        values.insert(format!("{FILE_OF}{name}"), path);
    }
    Ok(())
}

fn read_secret(path: &str) -> std::io::Result<String> {
    Ok(std::fs::read_to_string(path)?.trim_start_matches('\u{FEFF}').trim_end_matches(['\r', '\n']).to_owned())
}

/// The settings with what the secrets' files hold now. `None` if that is the same.
pub fn with_rotated_secrets(pairs: &Pairs) -> Option<Pairs> {
    let read = |(name, path): (&str, &str)| Some((name.to_owned(), read_secret(path).ok()?));
    let mut values = pairs.to_map();
    values.extend(pairs.with_prefix(FILE_OF).filter_map(read).filter(|(_, secret)| !secret.is_empty()));
    renew_server_url(&mut values).ok()?;
    (values != pairs.to_map()).then(|| Pairs::new(values, is_secret))
}
