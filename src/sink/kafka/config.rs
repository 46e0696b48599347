//! From a `kafka://` URL to the sink.

use serde::{Deserialize, Deserializer};

use super::producer::{Cluster, KafkaSink};
use crate::error::{Error, Result};
use crate::routing::{KeyFormat, PartitionBy, PartitionHash, Partitioning, Routing};
use crate::settings::value::{Choice, choice, choose, list, short_text, with};
use crate::settings::{KAFKA_PREFIX, Secret, names_of};
use crate::sink::{Destination, Sink, SinkConfig, SinkContext};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    #[serde(deserialize_with = "short_text")]
    kafka_ddl_topic: Option<String>,
    #[serde(deserialize_with = "choice")]
    kafka_key_format: KeyFormat,
    #[serde(deserialize_with = "choice")]
    kafka_partition_hash: PartitionHash,
    #[serde(deserialize_with = "choice")]
    producer_partition_by: PartitionBy,
    #[serde(deserialize_with = "names")]
    producer_partition_columns: Vec<String>,
    #[serde(deserialize_with = "fallback")]
    producer_partition_by_fallback: PartitionBy,
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    list(input, str::parse)
}

fn fallback<'de, D: Deserializer<'de>>(input: D) -> Result<PartitionBy, D::Error> {
    let words: Vec<_> = PartitionBy::WORDS.iter().copied().filter(|(_, by)| *by != PartitionBy::Column).collect();
    with(input, |text| choose(text, &words))
}

pub struct KafkaConfig {
    cluster: Cluster,
    routing: Routing,
}

impl SinkConfig for KafkaConfig {
    fn new(destination: &Destination) -> Result<Self> {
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
        if settings.producer_partition_by == PartitionBy::Column && settings.producer_partition_columns.is_empty() {
            return Err(pairs.invalid("PRODUCER_PARTITION_COLUMNS", "PRODUCER_PARTITION_BY=column needs it"));
        }
        let partitioning = Partitioning {
            by: settings.producer_partition_by,
            columns: settings.producer_partition_columns,
            fallback: settings.producer_partition_by_fallback,
            hash: settings.kafka_partition_hash,
        };
        Ok(Self {
            cluster: Cluster { brokers: brokers.to_owned(), ddl_topic: settings.kafka_ddl_topic, properties },
            routing: Routing::Partitions(partitioning, settings.kafka_key_format),
        })
    }

    fn setting_names() -> Vec<&'static str> {
        names_of::<Settings>().to_vec()
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KafkaSink::new(self.cluster.clone(), context)))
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
