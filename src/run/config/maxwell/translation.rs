//! The steps from Maxwell's options to settings.

use std::path::Path;

use super::filter::{column_value_rules, everywhere, respelled_filter};
use super::options::{DEFAULTS, FORMER_NAMES, NOTED, OFF, RENAMED, SAME};
use super::producer::ProducerTranslation;
use super::sources::gather;
use crate::base::error::{Error, Result};
use crate::base::settings::settings_of;
use crate::base::settings::value::parse_flag;
use crate::run::config::names::Values;
use crate::run::monitor::maxwell;

/// `flags` are options from the command line, which win over the file's.
pub fn read(path: Option<&Path>, flags: Values, warnings: &mut Vec<String>) -> Result<Values> {
    let wrong =
        |problem: String| Error::usage(format!("--config {}: {problem}", path.unwrap_or("".as_ref()).display()));
    let mut options = gather(path).map_err(wrong)?;
    options.extend(flags);
    let defaults = DEFAULTS.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    let mut translation = Translation { options, settings: defaults.collect(), notes: Vec::new() };
    translation.run().map_err(wrong)?;
    warnings.extend(translation.notes.iter().map(|note| format!("--config: {note}")));
    Ok(translation.settings)
}

/// Each step takes the options that it knows, so whatever is left at the end cannot be honoured.
struct Translation {
    options: Values,
    settings: Values,
    notes: Vec<String>,
}

impl Translation {
    fn run(&mut self) -> Result<(), String> {
        for (former, present) in FORMER_NAMES {
            if let Some(value) = self.options.remove(*former) {
                self.options.entry((*present).to_owned()).or_insert(value);
            }
        }
        self.take_filters()?;
        self.take_start()?;
        ProducerTranslation { options: &mut self.options, settings: &mut self.settings, notes: &mut self.notes }
            .run()?;
        self.take_monitoring();
        if self.options.contains_key("schema_host") {
            self.options.entry("schema_port".into()).or_insert("3306".into());
        }
        for option in SAME.split(' ') {
            self.rename(option, &option.to_uppercase());
        }
        if self.options.contains_key("replication_host") {
            self.options.entry("replication_port".into()).or_insert("3306".into());
            self.keep_own_server();
        }
        for (option, name) in RENAMED {
            self.rename(option, name);
        }
        self.take_idle_options();
        if self.options.is_empty() {
            return Ok(());
        }
        let names = self.options.keys().cloned().collect::<Vec<_>>().join(", ");
        Err(format!(
            "binferry cannot honour {names}; remove each, and see docs/reference/maxwell.md for what takes its place"
        ))
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.settings.insert(name.to_owned(), value.into());
    }

    fn rename(&mut self, option: &str, name: &str) {
        if let Some(value) = self.options.remove(option) {
            self.set(name, value);
        }
    }

    /// Beside a replication server, `host` is the one that has Maxwell's own tables.
    fn keep_own_server(&mut self) {
        if self.options.contains_key("host") {
            self.set("BOOTSTRAP_PORT", "3306");
            for option in ["host", "port", "user", "password"] {
                if let Some(value) = self.options.get(option).cloned() {
                    self.set(&format!("BOOTSTRAP_{}", option.to_uppercase()), value);
                }
            }
        }
    }

    fn take_filters(&mut self) -> Result<(), String> {
        let own_database = self.options.remove("schema_database").unwrap_or("maxwell".into());
        let mut rules = column_value_rules(&self.options.remove("include_column_values").unwrap_or_default())?;
        rules.extend(self.options.remove("filter").as_deref().map(respelled_filter));
        // Maxwell never publishes its own tables, or the heartbeats that it writes there.
        rules.push(format!("blacklist: `{own_database}`.*"));
        self.set("FILTER", rules.join(", "));
        self.set("BOOTSTRAP_DATABASE", own_database);
        if let Some(columns) = self.options.remove("exclude_columns") {
            self.set("EXCLUDE_COLUMNS", columns.split(',').map(everywhere).collect::<Vec<_>>().join(","));
        }
        Ok(())
    }

    fn take_start(&mut self) -> Result<(), String> {
        if let Some(value) = self.options.remove("gtid_mode") {
            let is_on = parse_flag(&value).ok_or("gtid_mode must be true or false")?;
            self.set("RESUME_BY", if is_on { "gtid" } else { "position" });
        }
        // A third part would be Maxwell's heartbeat.
        if let Some(position) = self.options.remove("init_position") {
            self.set("START_FROM", position.split(':').take(2).collect::<Vec<_>>().join(":"));
        }
        Ok(())
    }

    fn take_monitoring(&mut self) {
        if self.options.get("metrics_type").is_some_and(|types| types.to_lowercase().contains("jmx")) {
            self.notes.push("jmx in metrics_type has no effect: there is no JVM".into());
        }
        for setting in settings_of::<maxwell::Settings>() {
            self.rename(&setting.name.to_lowercase(), &setting.name);
        }
    }

    fn take_idle_options(&mut self) {
        let is_off = |option: &str, value: &str| {
            OFF.iter().any(|(known, off)| *known == option && off.eq_ignore_ascii_case(value))
        };
        self.options.retain(|option, value| !is_off(option, value.trim()));
        for (options, reason) in NOTED {
            for option in options.split(' ') {
                if self.options.remove(option).is_some() {
                    self.notes.push(format!("{option} has no effect: {reason}"));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(properties: &str, name: &str) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, properties.replace(';', "\n")).unwrap();
        read(Some(file.path()), Values::new(), &mut Vec::new()).unwrap()[name].clone()
    }

    #[test]
    fn rabbitmq_options_override_the_uri() {
        for (properties, url) in [
            ("", "amqp://guest:guest@localhost"),
            ("rabbitmq_uri=amqps://u:p@h:1/v;rabbitmq_use_ssl=false", "amqps://u:p@h:1/v"),
            (
                "rabbitmq_uri=amqp://h;rabbitmq_user=a@b;rabbitmq_pass=%/;rabbitmq_virtual_host=/",
                "amqp://a%40b:%25%2F@h/%2F",
            ),
            (
                "rabbitmq_uri=amqp://u:p@h:1/v;rabbitmq_host=i;rabbitmq_port=2;rabbitmq_use_ssl=true",
                "amqps://u:p@i:2/v",
            ),
        ] {
            assert_eq!(setting(&format!("producer=rabbitmq;{properties}"), "PRODUCER_HOST"), url);
        }
    }

    #[test]
    fn the_replication_server_has_its_own_port() {
        assert_eq!(setting("host=a;port=1", "DATABASE_PORT"), "1");
        assert_eq!(setting("host=a;port=1;replication_host=b", "DATABASE_PORT"), "3306");
    }

    #[test]
    fn redis_options_make_a_url_and_a_key() {
        assert_eq!(setting("producer=redis", "PRODUCER_HOST"), "redis://localhost:6379/0");
        let all = "producer=redis;redis_host=::1;redis_port=7;redis_auth=a@/;redis_database=3;kafka_topic=t";
        assert_eq!(setting(all, "PRODUCER_HOST"), "redis://:a%40%2F@[::1]:7/3");
        assert_eq!(setting(all, "PRODUCER_QUEUE_NAME"), "maxwell");
        assert_eq!(setting("producer=redis;redis_type=xadd;redis_key=a;redis_list_key=b", "PRODUCER_QUEUE_NAME"), "b");
    }

    #[test]
    fn the_manual_has_every_option() {
        let manual = include_str!("../../../../docs/reference/maxwell.md");
        let renamed = RENAMED.iter().chain(FORMER_NAMES).chain(OFF).chain(NOTED).map(|(options, _)| *options);
        let of_metrics: Vec<_> =
            settings_of::<maxwell::Settings>().iter().map(|setting| setting.name.to_lowercase()).collect();
        let listed = renamed.chain([SAME]).chain(of_metrics.iter().map(String::as_str));
        let options = listed.flat_map(str::split_whitespace);
        assert_eq!(options.filter(|option| !manual.contains(&format!("`{option}`"))).collect::<Vec<_>>(), [""; 0]);
    }
}
