//! Kafka: an idempotent producer that waits for all replicas, with Maxwell's keys and partitions.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer, PurgeConfig};
use tokio::runtime::Handle;

use super::{Ack, BatchSlice, Common, Limits, Sink, fill_template, within};
use crate::change::Operation;
use crate::error::{Error, Result};
use crate::secret::Secret;

/// As often as Java's client looks for new partitions.
const METADATA_AGE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    pub ddl_topic: Option<String>,
    /// Passed to librdkafka.
    pub properties: Vec<(String, Secret)>,
}

pub struct Kafka {
    settings: Settings,
    common: Common,
    runtime: Handle,
    producer: Option<FutureProducer>,
    partitions: HashMap<String, (u32, Instant)>,
    /// A parcel that the client refused at once has the reason in place of a future.
    pending: VecDeque<Result<DeliveryFuture, String>>,
}

impl Kafka {
    pub fn new(settings: Settings, common: Common, runtime: Handle) -> Self {
        Self { settings, common, runtime, producer: None, partitions: HashMap::new(), pending: VecDeque::new() }
    }

    fn topic(&self, parcel: &BatchSlice, index: usize) -> String {
        let (name, operation) = (parcel.batch.table(index), parcel.batch.messages()[index].operation);
        let template =
            self.settings.ddl_topic.as_ref().filter(|_| operation == Operation::Ddl).unwrap_or(&self.common.queue);
        let topic = fill_template(
            template,
            &[("%{database}", &name.database), ("%{table}", &name.table), ("%{type}", operation.name())],
        );
        topic.replace(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character), "_")
    }

    fn producer(&self) -> Result<&FutureProducer> {
        self.producer.as_ref().ok_or_else(|| Error::unavailable(format!("{} is not connected", self.describe())))
    }

    fn partition_count(&mut self, topic: &str) -> Result<u32> {
        if let Some((count, _)) = self.partitions.get(topic).filter(|(_, asked)| asked.elapsed() < METADATA_AGE) {
            return Ok(*count);
        }
        let metadata = self
            .producer()?
            .client()
            .fetch_metadata(Some(topic), self.common.timeout)
            .map_err(|error| self.failure(&error))?;
        let count = match metadata.topics().first().map(|found| (found.error(), found.partitions().len())) {
            Some((None, count @ 1..)) => count as u32,
            Some((Some(code), _)) => {
                return Err(self.failure_with(Some(code.into()), &format!("topic {topic}: {}", Code::from(code))));
            }
            _ => return Err(self.failure_with(None, &format!("topic {topic} has no partitions"))),
        };
        self.partitions.insert(topic.to_owned(), (count, Instant::now()));
        Ok(count)
    }

    fn failure(&self, error: &KafkaError) -> Error {
        self.failure_with(error.rdkafka_error_code(), &error.to_string())
    }

    fn failure_with(&self, code: Option<Code>, reason: &str) -> Error {
        let cluster = self.describe();
        match code {
            Some(
                Code::TopicAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::SaslAuthenticationFailed
                | Code::Authentication
                | Code::InvalidTopic,
            ) => Error::usage(format!(
                "{cluster} refused: {reason}; check PRODUCER_QUEUE_NAME, the KAFKA_PROPERTY_* settings and the ACLs"
            )),
            _ => Error::unavailable(format!(
                "{cluster} is not available: {reason}; check that it runs, and the brokers in PRODUCER_HOST"
            )),
        }
    }

    /// Why the message itself will never be taken; any other failure is an error.
    fn refusal(&self, error: &KafkaError) -> Result<String> {
        match error.rdkafka_error_code() {
            Some(code @ (Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord)) => {
                Ok(format!("Kafka refused it: {code}; see message.max.bytes of the client and of the topic"))
            }
            _ => Err(self.failure(error)),
        }
    }
}

impl Sink for Kafka {
    fn open(&mut self) -> Result<()> {
        self.close();
        let mut config = ClientConfig::new();
        // The caller gives up on a silent cluster, so the client never does, and never skips a message.
        config.set("client.id", "binferry").set("message.timeout.ms", "0").set("queue.buffering.max.messages", "0");
        for (name, value) in &self.settings.properties {
            config.set(name, value.expose());
        }
        config.set("bootstrap.servers", &self.settings.brokers).set("enable.idempotence", "true").set("acks", "all");
        let producer: FutureProducer = config.create().map_err(|error| match error {
            // The error's own text would show the value, which may be a password.
            KafkaError::ClientConfig(_, reason, name, value) => Error::usage(format!(
                "the Kafka property {name} is refused: {}",
                reason.replace(&format!("\"{value}\""), "its value")
            )),
            other => Error::usage(format!("the Kafka properties are refused: {other}")),
        })?;
        producer.client().fetch_metadata(None, self.common.timeout).map_err(|error| self.failure(&error))?;
        self.producer = Some(producer);
        Ok(())
    }

    fn limits(&self) -> Limits {
        // Kafka batches by itself, and every row has its own key.
        Limits { window: self.common.window, parcel_rows: 1, has_own_timeouts: false, ..Limits::NONE }
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        let index = parcel.range.start;
        let topic = self.topic(&parcel, index);
        let partition = parcel.batch.messages()[index].route.partition(self.partition_count(&topic)?);
        let mut headers =
            OwnedHeaders::new_with_capacity(2).insert(Header { key: "id", value: Some(&parcel.first_id()) });
        if let Some(gtid) = parcel.gtid() {
            headers = headers.insert(Header { key: "gtid", value: Some(&gtid) });
        }
        let record = FutureRecord::to(&topic)
            .key(parcel.batch.key(index))
            .payload(parcel.payload(false))
            .partition(partition.cast_signed());
        let outcome = match self.producer()?.send_result(record.headers(headers)) {
            Ok(future) => Ok(future),
            Err((error, _)) => Err(self.refusal(&error)?),
        };
        self.pending.push_back(outcome);
        Ok(())
    }

    fn next_verdict(&mut self, patience: Duration) -> Result<Option<Ack>> {
        let verdict = match self.pending.front_mut() {
            None => return Ok(None),
            Some(Err(reason)) => Ack::Refused(reason.clone()),
            Some(Ok(future)) => match within(&self.runtime, patience, future) {
                None => return Ok(None),
                Some(Ok(Ok(_))) => Ack::Confirmed,
                Some(Ok(Err((error, _)))) => Ack::Refused(self.refusal(&error)?),
                Some(Err(_)) => return Err(self.failure_with(None, "the client has stopped")),
            },
        };
        self.pending.pop_front();
        Ok(Some(verdict))
    }

    fn describe(&self) -> String {
        format!("Kafka at {}", self.settings.brokers)
    }

    fn close(&mut self) {
        self.pending.clear();
        self.partitions.clear();
        if let Some(producer) = self.producer.take() {
            producer.purge(PurgeConfig::default().queue().inflight());
        }
    }
}
