//! Kafka: an idempotent producer that waits for all replicas, with Maxwell's keys and partitions.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer, PurgeConfig};
use rdkafka::{ClientConfig, ClientContext};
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

/// Keeps the client's latest report of why it cannot reach the cluster. Its calls themselves only time out.
#[derive(Clone, Default)]
struct Reports(Arc<Mutex<Option<(Code, String)>>>);

impl Reports {
    fn replace(&self, report: Option<(Code, String)>) -> Option<(Code, String)> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), report)
    }

    fn latest(&self) -> Option<(Code, String)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, reason: &str) {
        if let Some(code) = error.rdkafka_error_code().filter(|&code| code != Code::AllBrokersDown) {
            self.replace(Some((code, reason.to_owned())));
        }
    }
}

pub struct Kafka {
    settings: Settings,
    common: Common,
    runtime: Handle,
    producer: Option<FutureProducer<Reports>>,
    reports: Reports,
    /// These two are learnt from refusals, since a topic's limit is not announced.
    batch_limit: Option<usize>,
    message_limit: usize,
    partitions: HashMap<String, (u32, Instant)>,
    pending: VecDeque<Pending>,
}

struct Pending {
    bytes: usize,
    /// The code, if the client refused it at once.
    delivery: Result<DeliveryFuture, Code>,
}

impl Kafka {
    pub fn new(settings: Settings, common: Common, runtime: Handle) -> Self {
        Self {
            settings,
            common,
            runtime,
            producer: None,
            reports: Reports::default(),
            batch_limit: None,
            message_limit: usize::MAX,
            partitions: HashMap::new(),
            pending: VecDeque::new(),
        }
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

    fn producer(&self) -> Result<&FutureProducer<Reports>> {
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
        match self.reports.latest() {
            Some((Code::SSL, reason)) if reason.contains("certificate verify failed") => Error::usage(format!(
                "the certificate of {} is not trusted: {reason}; check KAFKA_PROPERTY_SSL_CA_LOCATION and PRODUCER_HOST",
                self.describe()
            )),
            Some((Code::Authentication, reason)) => self.failure_with(Some(Code::Authentication), &reason),
            Some((_, reason)) => self.failure_with(error.rdkafka_error_code(), &format!("{error} ({reason})")),
            None => self.failure_with(error.rdkafka_error_code(), &error.to_string()),
        }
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

    /// The code if the error is about what was sent; any other failure is an error.
    fn refusal(&self, error: &KafkaError) -> Result<Code> {
        match error.rdkafka_error_code() {
            Some(code @ (Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord)) => Ok(code),
            _ => Err(self.failure(error)),
        }
    }

    /// A broker refuses a whole batch, so the oldest message is at fault only if it went alone. After an error here,
    /// the caller sends that message by itself.
    fn judge_refusal(&mut self, code: Code, went_alone: bool) -> Result<Ack> {
        const LEAST_BATCH_BYTES: usize = 1024;
        let is_about_size = code != Code::InvalidRecord;
        let cluster = self.describe();
        if !went_alone {
            if is_about_size {
                let sent: usize = self.pending.iter().map(|pending| pending.bytes).sum();
                let limit = self.batch_limit.unwrap_or(1_000_000).min(sent) / 2;
                self.batch_limit = Some(limit.max(LEAST_BATCH_BYTES));
            }
            return Err(Error::unavailable(format!(
                "{cluster} refused a batch ({code}), which is sent again in parts"
            )));
        }
        let bytes = self.pending.front().map_or(0, |pending| pending.bytes);
        if is_about_size && bytes > LEAST_BATCH_BYTES {
            // The caller then shortens the message, or gives it up.
            self.message_limit = bytes - 1;
            return Err(Error::unavailable(format!(
                "{cluster} refused a message of {bytes} bytes; see message.max.bytes of the client and of the topic"
            )));
        }
        Ok(Ack::Refused(format!("Kafka refused it: {code}")))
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
        if let Some(limit) = self.batch_limit {
            config.set("batch.size", limit.to_string());
        }
        self.reports.replace(None);
        config.set("bootstrap.servers", &self.settings.brokers).set("enable.idempotence", "true").set("acks", "all");
        let producer: FutureProducer<_> =
            config.create_with_context(self.reports.clone()).map_err(|error| match error {
                // The error's own text would show the value, which may be a password.
                KafkaError::ClientConfig(_, reason, name, value) => Error::usage(format!(
                    "the Kafka property {name} is refused: {}",
                    reason.replace(&format!("\"{value}\""), "its value")
                )),
                other => Error::usage(format!("the Kafka properties are refused: {other}")),
            })?;
        // Asking in short turns lets a refused login or certificate show at once.
        let deadline = Instant::now() + self.common.timeout;
        let mut turn = Duration::from_secs(1);
        while let Err(error) = producer.client().fetch_metadata(None, turn.min(self.common.timeout)) {
            let failure = self.failure(&error);
            if failure.kind() != crate::ErrorKind::Unavailable || Instant::now() >= deadline {
                return Err(failure);
            }
            turn = (turn * 2).min(deadline.saturating_duration_since(Instant::now()));
        }
        self.reports.replace(None);
        self.producer = Some(producer);
        Ok(())
    }

    fn limits(&self) -> Limits {
        // Kafka batches by itself, and every row has its own key.
        Limits {
            window: self.common.window,
            parcel_rows: 1,
            message_bytes: self.message_limit,
            has_own_timeouts: false,
            ..Limits::NONE
        }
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
        self.pending.push_back(Pending { bytes: parcel.payload(false).len(), delivery: outcome });
        Ok(())
    }

    fn next_verdict(&mut self, patience: Duration) -> Result<Option<Ack>> {
        let verdict = match self.pending.front_mut().map(|pending| &mut pending.delivery) {
            None => return Ok(None),
            Some(&mut Err(code)) => self.judge_refusal(code, true)?,
            Some(Ok(future)) => match within(&self.runtime, patience, future) {
                None => return Ok(None),
                Some(Ok(Ok(_))) => Ack::Confirmed,
                Some(Ok(Err((error, _)))) => self.judge_refusal(self.refusal(&error)?, self.pending.len() == 1)?,
                Some(Err(_)) => return Err(self.failure_with(None, "the client has stopped")),
            },
        };
        self.pending.pop_front();
        self.reports.replace(None);
        Ok(Some(verdict))
    }

    fn describe(&self) -> String {
        format!("Kafka at {}", self.settings.brokers)
    }

    fn is_connected(&self) -> bool {
        // A report can be of one broker among several, or of an idle connection that was closed.
        self.reports.replace(None).is_none()
            || self.producer().is_ok_and(|producer| producer.client().fetch_metadata(None, self.common.timeout).is_ok())
    }

    fn close(&mut self) {
        self.pending.clear();
        self.partitions.clear();
        if let Some(producer) = self.producer.take() {
            producer.purge(PurgeConfig::default().queue().inflight());
        }
    }
}
