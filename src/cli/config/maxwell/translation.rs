//! Maxwell's `config.properties`, as settings. Each option is honoured or refused by name.

use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};

use super::names::Values;
use super::{env_file, java_properties};
use crate::error::{Error, Result};
use crate::settings::KAFKA_PREFIX;
use crate::settings::url::parse_url;
use crate::settings::value::parse_flag;

/// Options that are settings of the same name.
const SAME: &str = "bootstrapper client_id log_level replay include_dbs exclude_dbs include_tables exclude_tables blacklist_dbs \
    blacklist_tables output_ddl output_binlog_position output_gtid_position output_commit_info output_xoffset output_nulls \
    output_null_zerodates output_server_id output_thread_id output_row_query row_query_max_length output_push_timestamp \
    output_primary_keys output_primary_key_columns kafka_key_format kafka_partition_hash producer_partition_by \
    producer_partition_columns producer_partition_by_fallback rabbitmq_exchange rabbitmq_exchange_type \
    rabbitmq_declare_exchange rabbitmq_exchange_durable rabbitmq_exchange_autodelete rabbitmq_routing_key_template \
    rabbitmq_message_persistent";

/// Later entries win, as the replication server does over the one that holds Maxwell's own tables.
const RENAMED: &[(&str, &str)] = &[
    ("host", "DATABASE_HOST"),
    ("port", "DATABASE_PORT"),
    ("user", "DATABASE_USER"),
    ("password", "DATABASE_PASSWORD"),
    ("ssl", "DATABASE_SSL_MODE"),
    ("replication_host", "DATABASE_HOST"),
    ("replication_port", "DATABASE_PORT"),
    ("replication_user", "DATABASE_USER"),
    ("replication_password", "DATABASE_PASSWORD"),
    ("replication_ssl", "DATABASE_SSL_MODE"),
    ("replica_server_id", "DATABASE_REPLICA_ID"),
    ("kafka_topic", "PRODUCER_QUEUE_NAME"),
    ("ddl_kafka_topic", "KAFKA_DDL_TOPIC"),
];

const DEFAULTS: &[(&str, &str)] = &[
    ("OUTPUT_FORMAT", "maxwell"),
    ("STATEMENT_EVENTS", "skip"),
    ("OUTPUT_TRUNCATE", "false"),
    ("START_FROM", "latest"),
    ("BOOTSTRAPPER", "async"),
    ("CLIENT_ID", "maxwell"),
    ("PRODUCER_QUEUE_NAME", "maxwell"),
    ("RABBITMQ_EXCHANGE", "maxwell"),
    ("RABBITMQ_EXCHANGE_DURABLE", "false"),
];

const RABBITMQ_ADDRESS: [&str; 6] =
    ["rabbitmq_host", "rabbitmq_port", "rabbitmq_user", "rabbitmq_pass", "rabbitmq_virtual_host", "rabbitmq_use_ssl"];

/// Options for what binferry lacks, which are honoured only at the value that turns them off.
const OFF: &[(&str, &str)] = &[
    ("encrypt", "none"),
    ("output_schema_id", "false"),
    ("master_recovery", "false"),
    ("ha", "false"),
    ("ignore_producer_error", "false"),
];

/// `flags` are options from the command line, which win over the file's.
pub fn read(path: Option<&Path>, flags: Values, warnings: &mut Vec<String>) -> Result<Values> {
    let wrong =
        |problem: String| Error::usage(format!("--config {}: {problem}", path.unwrap_or("".as_ref()).display()));
    let bytes = path.map_or(Ok(Vec::new()), std::fs::read).map_err(|error| wrong(error.to_string()))?;
    // Java reads these files as latin1.
    let text = env_file::decode(&bytes).unwrap_or_else(|| encoding_rs::mem::decode_latin1(&bytes).into_owned());
    let mut options = java_properties::parse(&text);
    options.extend(flags);
    let defaults = DEFAULTS.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Translation { options, settings: defaults.collect() }.run(warnings).map_err(wrong)
}

/// Each step takes the options that it knows, so whatever is left at the end cannot be honoured.
struct Translation {
    options: Values,
    settings: Values,
}

impl Translation {
    fn run(mut self, warnings: &mut Vec<String>) -> Result<Values, String> {
        self.take_filters();
        self.take_start()?;
        self.take_producer(warnings)?;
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
        let is_off = |option: &str, value: &str| {
            OFF.iter().any(|(known, off)| *known == option && off.eq_ignore_ascii_case(value))
        };
        self.options.retain(|option, value| !is_off(option, value));
        if self.options.is_empty() {
            return Ok(self.settings);
        }
        let names = self.options.into_keys().collect::<Vec<_>>().join(", ");
        Err(format!("binferry cannot honour {names}; remove each, and see docs/switching.md for what takes its place"))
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

    fn take_filters(&mut self) {
        let own_database = self.options.remove("schema_database").unwrap_or("maxwell".into());
        // Maxwell never publishes its own tables, or the heartbeats that it writes there.
        let own = format!("blacklist: `{own_database}`.*");
        self.set("BOOTSTRAP_DATABASE", own_database);
        match self.options.remove("filter") {
            Some(rules) => self.set("FILTER", format!("{}, {own}", respelled_filter(&rules))),
            None => self.set("FILTER", own),
        }
        if let Some(columns) = self.options.remove("exclude_columns") {
            self.set("EXCLUDE_COLUMNS", columns.split(',').map(everywhere).collect::<Vec<_>>().join(","));
        }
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

    fn take_producer(&mut self, warnings: &mut Vec<String>) -> Result<(), String> {
        if self.options.get("rabbitmq_exchange_type").is_some_and(|kind| kind != "fanout") {
            self.set("RABBITMQ_UNROUTABLE", "drop");
        }
        let url = producer(&mut self.options)?;
        self.options.retain(|option, _| !RABBITMQ_ADDRESS.contains(&option.as_str()));
        let kafka_options: Vec<_> = self.options.extract_if(.., |option, _| option.starts_with("kafka.")).collect();
        for (option, value) in kafka_options {
            let property = &option["kafka.".len()..];
            if !matches!(property, "acks" | "retries" | "enable.idempotence") {
                self.set(&format!("{KAFKA_PREFIX}{}", property.replace('.', "_").to_uppercase()), value);
            } else if url.starts_with("kafka:") {
                warnings.push(format!(
                    "--config: {option} is overruled: binferry is idempotent, waits for all replicas and retries until \
                     they answer"
                ));
            }
        }
        self.set("PRODUCER_HOST", url);
        Ok(())
    }
}

/// Maxwell's pattern must match the whole name, of a column of any table.
fn everywhere(column: &str) -> String {
    match column.trim().strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(regex) => format!("*.*./^(?:{regex})$/"),
        None => format!("*.*.`{}`", column.trim()),
    }
}

/// In Maxwell, commas between rules are optional, and a quoted name is a regex that must match the whole name.
fn respelled_filter(rules: &str) -> String {
    let token = Regex::new(
        r#"(?x) /(?:\\.|[^/\\])*/ | (?<quoted>"[^"]*"|'[^']*'|`[^`]*`) (?<equals>\s*=)?
        | [\s,]* \b(?<verb>(?i:include|exclude|blacklist))\s*:"#,
    );
    let respell = |found: &Captures| match (found.name("verb"), found.name("quoted"), found.name("equals")) {
        (Some(verb), ..) => format!(", {}:", verb.as_str()),
        // Before `=` stands a column, which is a plain name.
        (_, Some(quoted), None) => anchored(&quoted.as_str()[1..quoted.len() - 1]).unwrap_or(found[0].to_owned()),
        _ => found[0].to_owned(),
    };
    token.expect("the pattern is valid").replace_all(rules, respell).trim_matches([',', ' ']).to_owned()
}

/// `None` for a name that is no regex, or that means the same as one.
fn anchored(name: &str) -> Option<String> {
    let literal = regex::escape(name);
    (literal != name && Regex::new(name).is_ok())
        .then(|| format!("/^(?:{})$/", format!("{name}|{literal}").replace('/', r"\/")))
}

/// Each option that is given takes the place of its part of `rabbitmq_uri`.
fn rabbitmq_url(options: &mut Values) -> Result<String, String> {
    const WRONG: &str = "rabbitmq_uri, rabbitmq_host and rabbitmq_port do not make a valid address";
    let uri = options.remove("rabbitmq_uri").unwrap_or("amqp://localhost".into());
    let mut url = parse_url(&uri).map_err(|problem| format!("rabbitmq_uri: {problem}"))?;
    let mut take = |option: &str| options.remove(option);
    let escaped = |text: String| utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
    if let Some(host) = take("rabbitmq_host") {
        url.set_host(Some(&host)).map_err(|_| WRONG)?;
    }
    if let Some(port) = take("rabbitmq_port") {
        url.set_port(Some(port.parse().map_err(|_| WRONG)?)).map_err(|()| WRONG)?;
    }
    let user = take("rabbitmq_user").map(escaped).or(Some(url.username().to_owned()).filter(|user| !user.is_empty()));
    let password = take("rabbitmq_pass").map(escaped).or(url.password().map(str::to_owned));
    url.set_username(user.as_deref().unwrap_or("guest")).map_err(|()| WRONG)?;
    url.set_password(password.as_deref().or(Some("guest"))).map_err(|()| WRONG)?;
    if let Some(vhost) = take("rabbitmq_virtual_host") {
        url.set_path(&escaped(vhost));
    }
    // As in Maxwell, the option can turn TLS on, and never off.
    if parse_flag(&take("rabbitmq_use_ssl").unwrap_or("false".into()))
        .ok_or("rabbitmq_use_ssl must be true or false")?
    {
        url.set_scheme("amqps").map_err(|()| WRONG)?;
    }
    Ok(url.into())
}

fn producer(options: &mut Values) -> Result<String, String> {
    let rabbitmq = rabbitmq_url(options);
    let mut take = |option: &str, default: &str| options.remove(option).unwrap_or(default.to_owned());
    let brokers = take("kafka.bootstrap.servers", "");
    let file = take("output_file", "");
    match take("producer", "stdout").to_lowercase().as_str() {
        "stdout" => Ok("stdout".into()),
        "rabbitmq" => rabbitmq,
        "kafka" => Ok(format!("kafka://{}", brokers.replace(' ', ""))),
        "file" => Ok(format!(
            "file://{}",
            std::path::absolute(file).map_err(|_| "producer=file needs output_file")?.display()
        )),
        other => Err(format!("binferry cannot honour producer={other}; it has stdout, file, rabbitmq and kafka")),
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
    fn filters_are_read_as_maxwell_reads_them() {
        for (given, respelled) in [
            ("exclude: *.* include: a.b, blacklist:c.*,", "exclude: *.*, include: a.b, blacklist:c.*"),
            ("include: 'shop'.\"log_.*\"", r"include: 'shop'./^(?:log_.*|log_\.\*)$/"),
            ("include: a./ include: '/.`c.d` = 'x('", "include: a./ include: '/.`c.d` = 'x('"),
        ] {
            assert_eq!(respelled_filter(given), respelled);
        }
    }
}
