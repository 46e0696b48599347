//! The names of all settings, taken from the structs that read them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use super::archive::ArchiveSettings;
use super::destination::DestinationChoice;
use super::monitoring::{LogSettings, MonitorSettings};
use super::options::{FilterSettings, ReaderSettings, SchemaSettings};
use super::output::{FormatChoice, WorkerSettings};
use super::poller::ScheduleSettings;
use super::snapshot::BootstrapAddress;
use super::source::{DatabaseAccess, DatabaseAddress, FetchSettings, SchemaHost, SourceChoice};
use super::state::StateSettings;
use super::storage::SshSettings;
use crate::base::settings::{AWS_PREFIX, KAFKA_PREFIX, Setting, settings_of};
use crate::messages::addressing::AddressingSettings;
use crate::messages::delivery::DeliverySettings;
use crate::messages::format::FORMATS;
use crate::messages::sink::{SINKS, SinkSettings};
use crate::pipeline::load::LoadSettings;
use crate::run::monitor::{StatsdSettings, maxwell};
use crate::tables::target::CopySettings;

/// Settings as they are found in one place, by name.
pub type Values = BTreeMap<String, String>;

/// In upper case.
pub static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| declared().map(|setting| setting.name).collect());

static SECRETS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let all = declared().chain(settings_of::<maxwell::Settings>());
    all.filter(|setting| setting.is_secret).map(|setting| setting.name).collect()
});

fn declared() -> impl Iterator<Item = Setting> {
    let common = [
        settings_of::<AddressingSettings>(),
        settings_of::<ArchiveSettings>(),
        settings_of::<BootstrapAddress>(),
        settings_of::<CopySettings>(),
        settings_of::<DatabaseAccess>(),
        settings_of::<DatabaseAddress>(),
        settings_of::<DeliverySettings>(),
        settings_of::<FetchSettings>(),
        settings_of::<FilterSettings>(),
        settings_of::<FormatChoice>(),
        settings_of::<LoadSettings>(),
        settings_of::<LogSettings>(),
        settings_of::<MonitorSettings>(),
        settings_of::<DestinationChoice>(),
        settings_of::<ReaderSettings>(),
        settings_of::<ScheduleSettings>(),
        settings_of::<SchemaSettings>(),
        settings_of::<SinkSettings>(),
        settings_of::<SourceChoice>(),
        settings_of::<SshSettings>(),
        settings_of::<StateSettings>(),
        settings_of::<StatsdSettings>(),
        settings_of::<SchemaHost>(),
        settings_of::<WorkerSettings>(),
    ];
    let of_formats = FORMATS.iter().map(|format| (format.settings)());
    common.into_iter().chain(of_formats).chain(SINKS.iter().map(|sink| (sink.settings)())).flatten()
}

pub fn is_secret(name: &str) -> bool {
    SECRETS.contains(name) || name.starts_with(KAFKA_PREFIX)
}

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
    fn a_setting_is_secret_by_its_parser() {
        let expected = "BINLOG_KEY_PASSWORD BINLOG_SOURCE BOOTSTRAP_PASSWORD DATABASE_PASSWORD HASH_KEY HTTP_HEADERS \
            METRICS_DATADOG_APIKEY PRODUCER_HOST PRODUCER_KEY_PASSWORD REDIS_SENTINELS REDIS_SENTINEL_PASSWORD \
            SCHEMA_PASSWORD SSH_KEY_PASSPHRASE SSH_PASSWORD STATE_URL";
        assert_eq!(expected.split(' ').filter(|name| !is_secret(name)).collect::<Vec<_>>(), Vec::<&str>::new());
        assert!(!is_secret("DATABASE_USER"));
    }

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
