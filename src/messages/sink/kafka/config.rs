//! From a `kafka://` URL to the sink.

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::producer::{Cluster, KafkaSink};
use crate::base::error::{Error, Result};
use crate::base::settings::value::{choice, short_text};
use crate::base::settings::{KAFKA_PREFIX, Secret, Setting, settings_of};
use crate::change::addressing::{Addressing, Template};
use crate::messages::format::maxwell::key::KeyFormat;
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl, address_in};
use crate::pipeline::routing::{PartitionHash, PartitionSettings, Routing};

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
struct Settings {
    /// For DDL messages. Default: the topic.
    #[serde(deserialize_with = "short_text")]
    kafka_ddl_topic: Option<String>,
    #[serde(deserialize_with = "choice")]
    kafka_key_format: KeyFormat,
    /// Or `murmur3`. Default: `default`.
    #[serde(deserialize_with = "choice")]
    kafka_partition_hash: PartitionHash,
}

pub struct KafkaConfig {
    cluster: Cluster,
    routing: Routing,
    addressing: Addressing,
}

impl SinkConfig for KafkaConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let brokers = destination.after_scheme().trim_end_matches('/');
        if brokers.is_empty() || brokers.contains(['@', '/']) {
            return Err(destination.invalid(
                "expected kafka://host:port,host:port; credentials go in KAFKA_PROPERTY_SASL_USERNAME and \
                 KAFKA_PROPERTY_SASL_PASSWORD",
            ));
        }
        let pairs = destination.pairs;
        let properties =
            pairs.with_prefix(KAFKA_PREFIX).map(|(name, value)| property(name, value)).collect::<Result<_>>()?;
        let settings: Settings = pairs.parse()?;
        let partitioning = PartitionSettings::read(pairs)?;
        let address =
            address_in("PRODUCER_QUEUE_NAME", pairs)?.or(destination.settings.has_topics.then(Template::of_topic));
        let ddl_address = settings.kafka_ddl_topic.map(|_| address_in("KAFKA_DDL_TOPIC", pairs)).transpose()?.flatten();
        Ok(Self {
            cluster: Cluster { brokers: brokers.to_owned(), properties },
            addressing: Addressing {
                address: address.filter(|topic| !topic.is_constant()),
                ddl_address,
                ..Addressing::default()
            },
            routing: Routing::Partitions(
                partitioning,
                settings.kafka_partition_hash,
                Some(settings.kafka_key_format.writer()),
            ),
        })
    }

    fn settings() -> Vec<Setting> {
        [settings_of::<Settings>(), settings_of::<PartitionSettings>()].into_iter().flatten().collect()
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KafkaSink::new(self.cluster.clone(), context)))
    }

    fn addressing(&self) -> Addressing {
        self.addressing.clone()
    }

    fn makes_addresses(&self) -> bool {
        true
    }

    fn carriage(&self, _common: &SinkSettings) -> Carriage {
        Carriage::BodiesAndHeaders
    }

    fn routing(&self) -> Routing {
        self.routing.clone()
    }
}

/// A property as librdkafka names it. One that would let a message be lost or reordered is refused.
fn property(name: &str, value: &str) -> Result<(String, Secret)> {
    let name = name.to_lowercase().replace('_', ".");
    let waits_for_fewer = name.ends_with("acks") && !["all", "-1"].contains(&value);
    if waits_for_fewer || name == "enable.idempotence" && value != "true" {
        return Err(Error::usage(format!(
            "the Kafka property {name} cannot be changed: binferry is idempotent and waits for all replicas"
        )));
    }
    Ok((name, Secret::new(value)))
}
