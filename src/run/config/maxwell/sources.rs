//! Where Maxwell's options come from: its file, and the environment if the file says so.

use std::path::Path;

use serde_json::{Map, Value};

use super::java_properties;
use crate::run::config::env_file;
use crate::run::config::names::Values;

pub const KINESIS_FILE: &str = "kinesis-producer-library.properties";

pub fn gather(path: Option<&Path>) -> Result<Values, String> {
    let bytes = path.map_or(Ok(Vec::new()), std::fs::read).map_err(|error| error.to_string())?;
    let mut options = parse(&bytes);
    if let Some(prefix) = options.remove("env_config_prefix").filter(|prefix| !prefix.is_empty()) {
        for (name, value) in std::env::vars_os() {
            if let Some(option) = name.to_string_lossy().to_lowercase().strip_prefix(&prefix.to_lowercase()) {
                let value = value.into_string().map_err(|_| format!("{} is not valid UTF-8", name.display()))?;
                options.extend(given(option, &value));
            }
        }
    }
    if let Some(variable) = options.remove("env_config") {
        options.extend(options_from_json(&variable)?);
    }
    Ok(options)
}

/// The options in the environment variable of this name.
pub fn options_from_json(variable: &str) -> Result<Values, String> {
    let parsed = std::env::var(variable).ok().and_then(|text| serde_json::from_str::<Map<_, _>>(&text).ok());
    let object = parsed.ok_or_else(|| format!("env_config {variable}: that variable holds no JSON object"))?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(object
        .iter()
        .filter(|(_, value)| !value.is_null())
        .filter_map(|(name, value)| given(name, &text(value)))
        .collect())
}

/// The options of AWS's producer library, which Maxwell reads from its working folder. Empty if there is no such file.
pub fn kinesis_library_options() -> Result<Values, String> {
    match std::fs::read(KINESIS_FILE) {
        Ok(bytes) => Ok(parse(&bytes)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Values::new()),
        Err(error) => Err(format!("{KINESIS_FILE}: {error}")),
    }
}

/// `None` for an empty value, which counts as not set here as it does in the file.
fn given(option: &str, value: &str) -> Option<(String, String)> {
    (!value.trim().is_empty()).then(|| (option.to_lowercase(), value.trim().to_owned()))
}

fn parse(bytes: &[u8]) -> Values {
    // Java reads these files as latin1.
    let text = env_file::decode(bytes).unwrap_or_else(|| encoding_rs::mem::decode_latin1(bytes).into_owned());
    java_properties::parse(&text)
}
