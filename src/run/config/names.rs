//! All settings, taken from the structs that read them.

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
use crate::base::tls::TlsSettings;
use crate::messages::addressing::AddressingSettings;
use crate::messages::delivery::DeliverySettings;
use crate::messages::format::FORMATS;
use crate::messages::sink::{SINKS, SinkSettings};
use crate::pipeline::load::LoadSettings;
use crate::pipeline::routing::PartitionSettings;
use crate::run::monitor::{StatsdSettings, maxwell};
use crate::tables::target::CopySettings;

/// Settings as they are found in one place, by name.
pub type Values = BTreeMap<String, String>;

/// In upper case.
pub static NAMES: LazyLock<BTreeSet<String>> =
    LazyLock::new(|| DECLARED.iter().map(|setting| setting.name.clone()).collect());

static DECLARED: LazyLock<Vec<Setting>> =
    LazyLock::new(|| topics().into_iter().flat_map(|topic| topic.settings).collect());

static SECRETS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let of_maxwell = settings_of::<maxwell::Settings>();
    DECLARED.iter().chain(&of_maxwell).filter(|setting| setting.is_secret).map(|setting| setting.name.clone()).collect()
});

/// Settings that the help and the manual list together.
pub struct Topic {
    pub title: String,
    pub settings: Vec<Setting>,
}

impl Topic {
    fn new(title: impl Into<String>, groups: impl IntoIterator<Item = Vec<Setting>>) -> Self {
        Self { title: title.into(), settings: groups.into_iter().flatten().collect() }
    }
}

/// A setting may be in several.
pub fn topics() -> Vec<Topic> {
    let common = [
        Topic::new(
            "Source",
            [
                settings_of::<SourceChoice>(),
                settings_of::<DatabaseAddress>(),
                settings_of::<DatabaseAccess>(),
                settings_of::<SshSettings>(),
                settings_of::<FetchSettings>(),
                settings_of::<ReaderSettings>(),
                settings_of::<ArchiveSettings>(),
            ],
        ),
        Topic::new(
            "Destination",
            [
                settings_of::<DestinationChoice>(),
                settings_of::<FormatChoice>(),
                settings_of::<SinkSettings>(),
                settings_of::<AddressingSettings>(),
                settings_of::<PartitionSettings>(),
                settings_of::<DeliverySettings>(),
                settings_of::<TlsSettings>(),
            ],
        ),
        Topic::new(
            "Schedule and state",
            [settings_of::<ScheduleSettings>(), settings_of::<StateSettings>(), settings_of::<WorkerSettings>()],
        ),
        Topic::new("What is published", [settings_of::<FilterSettings>()]),
        Topic::new("Column names", [settings_of::<SchemaSettings>(), settings_of::<SchemaHost>()]),
        Topic::new("Loads", [settings_of::<LoadSettings>(), settings_of::<BootstrapAddress>()]),
        Topic::new("Copies", [settings_of::<CopySettings>()]),
        Topic::new(
            "Monitoring",
            [settings_of::<MonitorSettings>(), settings_of::<StatsdSettings>(), settings_of::<LogSettings>()],
        ),
    ];
    let of_formats =
        FORMATS.iter().map(|format| Topic::new(format!("The format {}", format.name), [(format.settings)()]));
    let of_sinks =
        SINKS.iter().map(|sink| Topic::new(format!("Sending to {}://", sink.schemes[0]), [(sink.settings)()]));
    common.into_iter().chain(of_formats).chain(of_sinks).collect()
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
    fn every_setting_is_described_once() {
        let mut comments: BTreeMap<_, BTreeSet<_>> = NAMES.iter().map(|name| (name.clone(), BTreeSet::new())).collect();
        for Setting { name, description, .. } in topics().into_iter().flat_map(|topic| topic.settings) {
            comments.entry(name).or_default().extend(description.map(|description| description.meaning));
        }
        comments.retain(|_, meanings| meanings.len() != 1);
        assert_eq!(comments, BTreeMap::new());
    }
}
