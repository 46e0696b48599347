//! The names of all settings, taken from the structs that read them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::monitoring::{LogSettings, MonitorSettings};
use super::options::{FilterSettings, ReaderSettings, SchemaSettings};
use super::output::{FormatChoice, WorkerSettings};
use super::poller::ScheduleSettings;
use super::producer::ProducerChoice;
use super::snapshot::BootstrapAddress;
use super::source::{DatabaseAccess, DatabaseAddress, FetchSettings, SchemaHost, SourceChoice, SshSettings};
use super::state::StateSettings;
use crate::base::settings::{AWS_PREFIX, is_secret, names_of};
use crate::messages::delivery::DeliverySettings;
use crate::messages::format::FORMATS;
use crate::messages::sink::{SINKS, SinkSettings};
use crate::pipeline::load::LoadSettings;
use crate::run::monitor::StatsdSettings;
use crate::tables::target::CopySettings;

/// Settings as they are found in one place, by name.
pub type Values = BTreeMap<String, String>;

/// In upper case.
pub static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let mut names = [
        names_of::<BootstrapAddress>(),
        names_of::<CopySettings>(),
        names_of::<DatabaseAccess>(),
        names_of::<DatabaseAddress>(),
        names_of::<DeliverySettings>(),
        names_of::<FetchSettings>(),
        names_of::<FilterSettings>(),
        names_of::<FormatChoice>(),
        names_of::<LoadSettings>(),
        names_of::<LogSettings>(),
        names_of::<MonitorSettings>(),
        names_of::<ProducerChoice>(),
        names_of::<ReaderSettings>(),
        names_of::<ScheduleSettings>(),
        names_of::<SchemaSettings>(),
        names_of::<SinkSettings>(),
        names_of::<SourceChoice>(),
        names_of::<SshSettings>(),
        names_of::<StateSettings>(),
        names_of::<StatsdSettings>(),
        names_of::<SchemaHost>(),
        names_of::<WorkerSettings>(),
    ]
    .concat();
    names.extend(FORMATS.iter().flat_map(|format| (format.setting_names)()));
    names.extend(SINKS.iter().flat_map(|sink| (sink.setting_names)()));
    names.into_iter().map(str::to_uppercase).collect()
});

/// The name of the secret that this variable gives the file of.
pub fn secret_in_file(name: &str) -> Option<&str> {
    name.strip_suffix("_FILE").filter(|secret| is_secret(secret))
}

/// It is in the spelling of another program, so it may be meant for that one.
pub fn is_borrowed(name: &str) -> bool {
    let mut prefixes = FORMATS.iter().filter_map(|format| format.setting_prefix).chain([AWS_PREFIX]);
    !NAMES.contains(name) && prefixes.any(|prefix| name.starts_with(prefix))
}

pub fn is_setting(name: &str) -> bool {
    NAMES.contains(name) || is_borrowed(name) || is_secret(name) || secret_in_file(name).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_every_setting() {
        let manual = include_str!("../../../docs/settings.md");
        let missing: Vec<_> = NAMES.iter().filter(|name| !manual.contains(&format!("`{name}`"))).collect();
        assert_eq!(missing, Vec::<&String>::new());
    }

    #[test]
    #[cfg(feature = "kafka")]
    fn every_setting_in_the_manual_is_read() {
        let manual = include_str!("../../../docs/settings.md");
        let first_cells = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
        let is_name =
            |word: &&str| word.contains('_') && word.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_');
        let listed: Vec<_> = first_cells.flat_map(|cell| cell.split('`')).filter(is_name).collect();
        assert!(listed.len() > 90, "{listed:?}");
        assert_eq!(listed.into_iter().filter(|name| !is_setting(name)).collect::<Vec<_>>(), Vec::<&str>::new());
    }
}
