//! The settings of each pipeline of a folder: its `NAME.env`, laid over those of the process.

use std::path::{Path, PathBuf};

use super::load::lay_over;
use super::names::{Values, is_secret};
use super::state::is_folder_name;
use super::{env_file, typos};
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;

/// These are about the process, so a pipeline cannot have its own.
const COMMON_ONLY: &[&str] = &[
    "LOG_FORMAT",
    "LOG_LEVEL",
    "MAX_CONSUMERS",
    "METRICS_FILE",
    "MONITOR_ADDR",
    "STATSD_ADDR",
    "STATSD_INTERVAL",
    "STATSD_TAGS",
];

#[derive(Clone)]
pub struct NamedPairs {
    pub name: String,
    pub file: PathBuf,
    pub pairs: Pairs,
}

impl NamedPairs {
    pub fn blame(&self, error: Error) -> Error {
        error.about(self.file.display())
    }
}

/// `path` is a folder, or one file of it. There is at least one pipeline, and they are in the order of their names.
pub fn read_pipelines(path: &Path, common: &Pairs) -> Result<Vec<NamedPairs>> {
    let wrong = |problem: &dyn std::fmt::Display| Error::usage(format!("--pipelines {}: {problem}", path.display()));
    let mut files = vec![path.to_owned()];
    if !path.is_file() {
        let entries = std::fs::read_dir(path).map_err(|error| wrong(&error))?;
        files =
            entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>().map_err(|error| wrong(&error))?;
        files.sort();
    }
    let mut pipelines = Vec::new();
    for file in files {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        // Editors and Kubernetes keep files of their own under names with a dot first.
        if file_name.starts_with('.') {
            continue;
        }
        if let Some(name) = file_name.strip_suffix(".env") {
            pipelines.push(read_one(name, &file, common)?);
        } else if file_name.to_lowercase().trim_end_matches(".txt").ends_with(".env") {
            log::warn!("{} is passed over, since its name does not end in .env", file.display());
        }
    }
    if pipelines.is_empty() {
        return Err(wrong(&"it has no file such as orders.env; expected one NAME.env for each pipeline"));
    }
    Ok(pipelines)
}

fn read_one(name: &str, file: &Path, common: &Pairs) -> Result<NamedPairs> {
    let wrong = |problem: &str| Error::usage(format!("{}: {problem}", file.display()));
    if !is_folder_name(name) {
        return Err(wrong("a pipeline's name may have letters, digits, dots, dashes and underscores; rename the file"));
    }
    if !file.is_file() {
        return Err(wrong("it is no file, or a link that leads nowhere"));
    }
    let mut other_names = Vec::new();
    let mut warnings = Vec::new();
    let own = env_file::read(file, &mut other_names, &mut warnings)?;
    if let Some(setting) = COMMON_ONLY.iter().find(|&&setting| own.get(setting).is_some_and(|value| !value.is_empty()))
    {
        return Err(wrong(&format!("{setting} holds for all pipelines; set it in the environment")));
    }
    // The file is binferry's alone, so any other name in it is a slip.
    for other in other_names {
        typos::refuse_near_miss(&other).map_err(|error| error.about(file.display()))?;
        let remark = typos::near_miss(&other, &Values::new());
        warnings.push(format!(
            "{}: {}",
            file.display(),
            remark.unwrap_or(format!("{other} is no setting and is passed over"))
        ));
    }
    for warning in warnings {
        log::warn!("{warning}");
    }
    let mut values = common.to_map();
    drop_overruled(&mut values, &own, file);
    values.insert("CLIENT_ID".into(), name.to_owned());
    lay_over(&mut values, own).map_err(|error| error.about(file.display()))?;
    Ok(NamedPairs { name: name.to_owned(), file: file.to_owned(), pairs: Pairs::new(values, is_secret) })
}

/// Removes the common settings that the file clears with an empty value, and credentials that would mix with its own.
fn drop_overruled(common: &mut Values, own: &Values, file: &Path) {
    const MASKS: [&str; 3] = ["EXCLUDE_COLUMNS", "HASH_COLUMNS", "MASK_COLUMNS"];
    const AWS_ACCOUNT: [&str; 4] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE"];
    for (setting, value) in own {
        if MASKS.contains(&setting.as_str()) && common.get(setting).is_some_and(|inherited| inherited != value) {
            log::warn!(
                "{}: its {setting} takes the place of the common one, which does not apply to it",
                file.display()
            );
        }
        if AWS_ACCOUNT.contains(&setting.as_str()) {
            common.retain(|name, _| !AWS_ACCOUNT.contains(&name.as_str()));
        } else if value.is_empty() {
            common.remove(setting);
        }
    }
}
