//! The sink: one record for each message, with its delivery awaited in order.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer, PurgeConfig};
use tokio::runtime::Handle;

use super::failure::{LatestReport, classify, refused_properties};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::settings::Secret;
use crate::change::addressing::header_name;
use crate::messages::sink::task::wait_for;
use crate::messages::sink::{Limits, Reply, Sink, SinkContext, SinkSettings};
use crate::pipeline::message::BatchSlice;

/// As often as Java's client looks for new partitions.
const METADATA_AGE: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Cluster {
    pub brokers: String,
    /// Passed to librdkafka.
    pub properties: Vec<(String, Secret)>,
}

pub struct KafkaSink {
    cluster: Cluster,
    settings: SinkSettings,
    runtime: Handle,
    producer: Option<FutureProducer<LatestReport>>,
    report: LatestReport,
    /// These two are learnt from refusals, since a topic's limit is not announced.
    batch_limit: Option<usize>,
    message_limit: usize,
    topics: HashMap<String, TopicMetadata>,
    pending: VecDeque<Pending>,
}

const TOPIC_CREATION_TIME: Duration = Duration::from_secs(5);

struct TopicMetadata {
    partitions: u32,
    asked_at: Instant,
}

struct Pending {
    bytes: usize,
    /// The code, if the client refused it at once.
    delivery: Result<DeliveryFuture, Code>,
}

impl KafkaSink {
    pub fn new(cluster: Cluster, context: &SinkContext) -> Self {
        Self {
            cluster,
            settings: context.settings.clone(),
            runtime: context.runtime.clone(),
            producer: None,
            report: LatestReport::default(),
            batch_limit: None,
            message_limit: usize::MAX,
            topics: HashMap::new(),
            pending: VecDeque::new(),
        }
    }

    fn client_config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("client.id", "binferry");
        // The caller gives up on a silent cluster, so the client never does, and never skips a message.
        config.set("message.timeout.ms", "0");
        config.set("queue.buffering.max.messages", "0");
        for (name, value) in &self.cluster.properties {
            config.set(name, value.expose());
        }
        if let Some(limit) = self.batch_limit {
            config.set("batch.size", limit.to_string());
        }
        config.set("bootstrap.servers", &self.cluster.brokers);
        config.set("enable.idempotence", "true");
        config.set("acks", "all");
        config
    }

    fn topic(&self, slice: &BatchSlice) -> String {
        let topic = slice.first_address(&self.settings.queue);
        topic.replace(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character), "_")
    }

    fn producer(&self) -> Result<&FutureProducer<LatestReport>> {
        self.producer.as_ref().ok_or_else(|| Error::unavailable(format!("{} is not connected", self.describe())))
    }

    fn partition_count(&mut self, topic: &str) -> Result<u32> {
        if let Some(known) = self.topics.get(topic).filter(|known| known.asked_at.elapsed() < METADATA_AGE) {
            return Ok(known.partitions);
        }
        // A broker that creates the topic has no leader for it at first. To connect anew would send messages twice.
        let deadline = Instant::now() + self.settings.timeout.min(TOPIC_CREATION_TIME);
        let metadata = loop {
            let answer = self.producer()?.client().fetch_metadata(Some(topic), self.settings.timeout);
            let metadata = answer.map_err(|error| self.failure(&error))?;
            let code = metadata.topics().first().and_then(|found| found.error()).map(Code::from);
            if !matches!(code, Some(Code::LeaderNotAvailable | Code::UnknownTopicOrPartition))
                || Instant::now() >= deadline
            {
                break metadata;
            }
            std::thread::sleep(Duration::from_millis(100));
        };
        let found = metadata.topics().first();
        if let Some(code) = found.and_then(|found| found.error()).map(Code::from) {
            return Err(classify(Some(code), &format!("topic {topic}: {code}"), &self.describe()));
        }
        let partitions = found.map_or(0, |found| found.partitions().len() as u32);
        if partitions == 0 {
            return Err(classify(None, &format!("topic {topic} has no partitions"), &self.describe()));
        }
        self.topics.insert(topic.to_owned(), TopicMetadata { partitions, asked_at: Instant::now() });
        Ok(partitions)
    }

    fn failure(&self, error: &KafkaError) -> Error {
        self.report.explain(error, &self.describe())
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
    fn judge_refusal(&mut self, code: Code, went_alone: bool) -> Result<Reply> {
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
        Ok(Reply::Refused(format!("Kafka refused it: {code}")))
    }
}

impl Sink for KafkaSink {
    fn describe(&self) -> String {
        format!("Kafka at {}", self.cluster.brokers)
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        self.report.take();
        let producer: FutureProducer<_> =
            self.client_config().create_with_context(self.report.clone()).map_err(refused_properties)?;
        // Asking in short turns lets a refused login or certificate show at once.
        let deadline = Instant::now() + self.settings.timeout;
        let mut turn = Duration::from_secs(1);
        while let Err(error) = producer.client().fetch_metadata(None, turn.min(self.settings.timeout)) {
            let failure = self.failure(&error);
            if failure.kind() != ErrorKind::Unavailable || Instant::now() >= deadline {
                return Err(failure);
            }
            turn = (turn * 2).min(deadline.saturating_duration_since(Instant::now()));
        }
        self.report.take();
        self.producer = Some(producer);
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        let topic = self.topic(&slice);
        let partition = slice.first().route.partition(self.partition_count(&topic)?);
        let id = slice.first_header(header_name::ID).map_or_else(|| slice.first().id.to_string(), String::from);
        let mut headers = OwnedHeaders::new_with_capacity(2).insert(Header { key: "id", value: Some(&id) });
        if let Some(gtid) = slice.first_gtid() {
            headers = headers.insert(Header { key: "gtid", value: Some(&gtid) });
        }
        for header in slice.first_headers().filter(|header| *header.name != *header_name::ID) {
            headers = headers.insert(Header { key: &header.name, value: Some(&header.value) });
        }
        let mut record = FutureRecord::to(&topic).partition(partition.cast_signed()).headers(headers);
        record.key = Some(slice.first_key()).filter(|key| !key.is_empty());
        record.payload = Some(slice.first_body()).filter(|body| !body.is_empty());
        let delivery = match self.producer()?.send_result(record) {
            Ok(future) => Ok(future),
            Err((error, _)) => Err(self.refusal(&error)?),
        };
        self.pending.push_back(Pending { bytes: slice.first_size(), delivery });
        Ok(())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        let Some(oldest) = self.pending.front_mut() else { return Ok(Reply::Pending) };
        let reply = match &mut oldest.delivery {
            &mut Err(code) => self.judge_refusal(code, true)?,
            Ok(future) => {
                let Some(answer) = wait_for(&self.runtime, timeout, future) else { return Ok(Reply::Pending) };
                match answer.map_err(|_| classify(None, "the client has stopped", &self.describe()))? {
                    Ok(_) => Reply::Confirmed,
                    Err((error, _)) => self.judge_refusal(self.refusal(&error)?, self.pending.len() == 1)?,
                }
            }
        };
        self.pending.pop_front();
        self.report.take();
        Ok(reply)
    }

    /// Kafka batches by itself, and every row has its own key.
    fn limits(&self) -> Limits {
        Limits {
            window: self.settings.window,
            slice_messages: 1,
            message_bytes: self.message_limit,
            reply_timeout: Some(self.settings.timeout),
            ..Limits::default()
        }
    }

    /// A report can be of one broker among several, or of an idle connection that was closed. So it is tested.
    fn is_connected(&self) -> bool {
        let answers =
            |producer: &FutureProducer<_>| producer.client().fetch_metadata(None, self.settings.timeout).is_ok();
        self.report.take().is_none() || self.producer.as_ref().is_some_and(answers)
    }

    fn close(&mut self) {
        self.pending.clear();
        self.topics.clear();
        if let Some(producer) = self.producer.take() {
            producer.purge(PurgeConfig::default().queue().inflight());
        }
    }
}
