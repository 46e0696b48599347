//! Settings: gathered from the environment, `.env` and a Maxwell configuration, and then checked where they are used.

mod env_file;
mod maxwell_config;
mod producer;
mod reading;
mod schedule;
mod typos;
mod variable;

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result};
use crate::secret::Secret;
use variable::Variable;

const KAFKA_PREFIX: &str = "KAFKA_PROPERTY_";
/// These may also come from `NAME_FILE`, and no message shows their values.
const SECRETS: &[&str] = &[
    "PRODUCER_HOST",
    "BINLOG_SOURCE",
    "DATABASE_PASSWORD",
    "SSH_PASSWORD",
    "SSH_KEY_PASSPHRASE",
    "BINLOG_KEY_PASSWORD",
    "HASH_KEY",
    "HTTP_HEADERS",
];

type Values = BTreeMap<String, String>;

macro_rules! variables {
    ($($field:ident)*) => {
        /// Every setting, under its name in lower case.
        pub struct Variables {
            $(pub $field: Variable,)*
            #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
            kafka_properties: Vec<(String, Secret)>,
            /// Warnings from before logging was set up.
            pub remarks: Vec<String>,
        }

        const NAMES: &[&str] = &[$(stringify!($field)),*];

        impl Variables {
            fn from_values(values: Values, remarks: Vec<String>) -> Result<Self> {
                #[derive(serde::Deserialize)]
                struct Given {
                    $($field: Option<String>,)*
                }
                let property = |(name, value): (&String, &String)| Some((name.strip_prefix(KAFKA_PREFIX)?.to_lowercase().replace('_', "."), Secret::new(value)));
                let kafka_properties = values.iter().filter_map(property).collect();
                let given: Given = envy::from_iter(values).map_err(|error| Error::usage(format!("the settings cannot be read: {error}")))?;
                Ok(Self { $($field: Variable::new(stringify!($field), given.$field),)* kafka_properties, remarks })
            }
        }
    };
}

variables! {
    execute_interval max_consumers chunk_bytes state_dir client_id start_from resume_by accept_gap replay
    retry_timeout shutdown_timeout
    binlog_source binlog_basename binlog_key_file binlog_key_password binlog_key_pbkdf2 source_timeout spool_max_bytes
    database_name database_host database_port database_user database_password database_ssl_mode database_ssl_ca
    database_replica_id
    ssh_key_file ssh_key_passphrase ssh_password ssh_known_hosts ssh_host_fingerprint
    schema_file schema_file_at lower_case_table_names unknown_columns statement_events
    include_dbs exclude_dbs include_tables exclude_tables blacklist_dbs blacklist_tables filter include_operations
    changed_columns exclude_columns mask_columns hash_columns hash_key
    output_format output_ddl output_truncate raw_query_max_bytes output_binlog_position output_gtid_position output_id
    output_commit_info output_xoffset output_nulls output_null_zerodates output_server_id output_thread_id
    output_row_query row_query_max_length output_push_timestamp output_primary_keys output_primary_key_columns
    producer_host producer_queue_name producer_batch_rows producer_batch_bytes producer_window producer_timeout
    producer_ca_file max_message_bytes dead_letter_file
    rabbitmq_exchange rabbitmq_exchange_type rabbitmq_declare_exchange rabbitmq_exchange_durable
    rabbitmq_exchange_autodelete rabbitmq_routing_key_template rabbitmq_message_persistent rabbitmq_unroutable
    kafka_ddl_topic kafka_key_format kafka_partition_hash producer_partition_by producer_partition_columns
    producer_partition_by_fallback
    http_style http_dmux_version http_method http_headers http_lanes http_distribution http_retry_interval
    http_dead_letter_statuses
    file_rotate_bytes
    monitor_addr health_timeout metrics_file log_level log_format
}

fn is_secret(name: &str) -> bool {
    SECRETS.contains(&name) || name.starts_with(KAFKA_PREFIX)
}

fn is_setting(name: &str) -> bool {
    let is_listed = || name == name.to_uppercase() && NAMES.contains(&name.to_lowercase().as_str());
    is_secret(name) || name.strip_suffix("_FILE").is_some_and(is_secret) || is_listed()
}

impl Variables {
    /// The environment wins over `.env`, and that over a Maxwell configuration.
    pub fn load(maxwell_config: Option<&Path>) -> Result<Self> {
        let mut remarks = Vec::new();
        let mut values =
            maxwell_config.map(|path| maxwell_config::read(path, &mut remarks)).transpose()?.unwrap_or_default();
        let mut environment = Values::new();
        for (name, value) in std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok().filter(|name| is_setting(name))?, value)))
        {
            let value = value.into_string().map_err(|_| Error::usage(format!("{name} is not valid UTF-8")))?;
            environment.insert(name, env_file::without_leftovers(&value).to_owned());
        }
        let mut names: Vec<_> = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
        for mut layer in [env_file::read(Path::new(".env"), &mut names, &mut remarks)?, environment] {
            layer.retain(|_, value| !value.is_empty());
            read_secret_files(&mut layer)?;
            values.extend(layer);
        }
        remarks.extend(typos::near_misses(names.into_iter(), &values).into_iter().chain(typos::unknown_zone()));
        Self::from_values(values, remarks)
    }
}

fn read_secret_files(values: &mut Values) -> Result<()> {
    let files: Vec<_> = values.extract_if(.., |name, _| name.strip_suffix("_FILE").is_some_and(is_secret)).collect();
    for (file_name, path) in files {
        let name = file_name.trim_end_matches("_FILE");
        let text = std::fs::read_to_string(&path)
            .map_err(|error| Error::usage(format!("{file_name}: cannot read {path}: {error}")))?;
        if values
            .insert(name.to_owned(), text.trim_start_matches('\u{FEFF}').trim_end_matches(['\r', '\n']).to_owned())
            .is_some()
        {
            return Err(Error::usage(format!("both {name} and {file_name} are set; keep one")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_has_every_setting() {
        let manual = include_str!("../../../docs/settings.md");
        let missing: Vec<_> =
            super::NAMES.iter().filter(|name| !manual.contains(&format!("`{}`", name.to_uppercase()))).collect();
        assert_eq!(missing, Vec::<&&str>::new());
    }
}
