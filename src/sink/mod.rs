//! Where messages go. Every sink keeps the contract of [`Sink`]; retries, limits and the checkpoint are the caller's.

pub mod amqp;
mod dead_letter;
pub mod file;
pub mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
mod stdout;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::format::Batch;
pub use dead_letter::DeadLetters;
pub use stdout::Stdout;

/// Messages that a sink confirms or refuses as one.
#[derive(Clone)]
pub struct BatchSlice {
    pub batch: Arc<Batch>,
    pub range: Range<usize>,
    /// How many messages this client has delivered before these. A repeat has the same number.
    pub sequence: u64,
    /// DDL lies between these messages and the ones before.
    pub follows_ddl: bool,
}

impl BatchSlice {
    /// One bare message, or JSON lines for a sink that is set to batch.
    fn payload(&self, as_lines: bool) -> &[u8] {
        if as_lines { self.batch.lines(self.range.clone()) } else { self.batch.body(self.range.start) }
    }

    fn first_id(&self) -> String {
        self.batch.messages()[self.range.start].id.to_string()
    }

    /// The ids of all its messages, joined by commas.
    fn ids(&self) -> String {
        use std::fmt::Write;
        let mut ids = String::new();
        for message in &self.batch.messages()[self.range.clone()] {
            let _ = write!(ids, "{}{}", if ids.is_empty() { "" } else { "," }, message.id);
        }
        ids
    }

    fn gtid(&self) -> Option<String> {
        self.batch.commit(self.range.start).gtid.as_ref().map(ToString::to_string)
    }
}

pub enum Ack {
    Confirmed,
    /// The receiver will never take it, for this reason.
    Refused(String),
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How many parcels may wait for their verdicts.
    pub window: usize,
    /// How many messages they may hold together, which is how many a crash can repeat.
    pub window_rows: u64,
    pub parcel_rows: usize,
    /// A single message may be larger.
    pub parcel_bytes: usize,
    /// The largest message that the receiver is known to take.
    pub message_bytes: usize,
    /// The sink notices a silent receiver by itself, so a long wait for a verdict is no reason to open it again.
    pub has_own_timeouts: bool,
}

impl Limits {
    const NONE: Self = Self {
        window: 1,
        window_rows: u64::MAX,
        parcel_rows: usize::MAX,
        parcel_bytes: usize::MAX,
        message_bytes: usize::MAX,
        has_own_timeouts: true,
    };
}

/// What a sink keeps in the checkpoint.
pub type SinkOffset = serde_json::Value;

/// The contract:
///
/// - Parcels are sent in order, and verdicts come back in that order. `Confirmed` means that the receiver has the
///   messages for good, or will have once [`Sink::sync`] has returned.
/// - The receiver gets the messages of any one key in the order sent.
/// - An error of kind `Unavailable` is worth a retry: the caller opens the sink again and sends anew from the first
///   parcel without a verdict. Any other error ends the run.
pub trait Sink {
    /// Connects, and forgets every parcel that has no verdict yet.
    fn open(&mut self) -> Result<()>;

    fn limits(&self) -> Limits;

    /// Whether the message at `next` may share a parcel with the ones before it.
    fn joins(&self, _parcel: &BatchSlice, _next: usize) -> bool {
        true
    }

    /// Does not wait for the receiver.
    fn send(&mut self, parcel: BatchSlice) -> Result<()>;

    /// The verdict on the oldest parcel that has none, if it comes within `patience`.
    fn next_verdict(&mut self, patience: Duration) -> Result<Option<Ack>>;

    /// The receiver in messages, without its secrets.
    fn describe(&self) -> String;

    /// Why the receiver, though connected, is taking nothing.
    fn obstacle(&self) -> Option<String> {
        None
    }

    /// How often the sink has retried by itself since it was last asked.
    fn take_retries(&mut self) -> u64 {
        0
    }

    /// Takes the offset of the saved checkpoint, before the first `open`.
    fn restore(&mut self, _offset: &SinkOffset) {}

    /// Called before each `send`. Returns whether that made the offset change, so that it must be saved first.
    fn announce_writes(&mut self) -> bool {
        false
    }

    /// No more will be sent in this run.
    fn finish_writes(&mut self) {}

    /// False once the receiver is known to have gone, even with nothing to send.
    fn is_connected(&self) -> bool {
        true
    }

    /// Makes all that was confirmed durable, and gives the offset to save with it.
    fn sync(&mut self) -> Result<Option<SinkOffset>> {
        Ok(None)
    }

    /// Whether the sink must see a checkpoint before it takes more.
    fn needs_checkpoint(&self) -> bool {
        false
    }

    /// The checkpoint has been saved. Returns whether that made the offset change, so that it must be saved again.
    fn after_checkpoint(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn close(&mut self) {}
}

#[derive(Clone)]
pub enum Target {
    Stdout,
    Amqp(amqp::Settings),
    #[cfg(feature = "kafka")]
    Kafka(kafka::Settings),
    Http(http::Settings),
    File(file::Settings),
}

/// What all sinks are told.
#[derive(Debug, Clone)]
pub struct Common {
    /// The queue or topic.
    pub queue: String,
    pub batch_rows: usize,
    pub batch_bytes: usize,
    pub window: usize,
    pub timeout: Duration,
}

impl Target {
    /// Connects to nothing yet.
    pub fn build(&self, common: &Common, runtime: &tokio::runtime::Handle) -> Box<dyn Sink> {
        let (common, runtime) = (common.clone(), runtime.clone());
        match self.clone() {
            Self::Stdout => Box::new(Stdout::default()),
            Self::Amqp(settings) => Box::new(amqp::Amqp::new(settings, common, runtime)),
            #[cfg(feature = "kafka")]
            Self::Kafka(settings) => Box::new(kafka::Kafka::new(settings, common, runtime)),
            Self::Http(settings) => Box::new(http::Http::new(settings, common, runtime)),
            Self::File(settings) => Box::new(file::FileSink::new(settings)),
        }
    }
}

/// Waits for a future that may be waited for again.
fn within<T>(runtime: &tokio::runtime::Handle, patience: Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future);
    // Most verdicts are there already, and a timer would round even no patience up to a millisecond.
    match future.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop())) {
        std::task::Poll::Ready(value) => Some(value),
        std::task::Poll::Pending if patience.is_zero() => None,
        std::task::Poll::Pending => runtime.block_on(async { tokio::time::timeout(patience, future).await.ok() }),
    }
}

/// Fills each placeholder in one pass, so that a name that looks like a placeholder stays a name.
fn fill_template(mut template: &str, values: &[(&str, &str)]) -> String {
    let mut text = String::new();
    while let Some(first) = template.chars().next() {
        let (taken, given) = values.iter().copied().find(|(key, _)| template.starts_with(key)).unwrap_or_else(|| {
            let character = &template[..first.len_utf8()];
            (character, character)
        });
        text.push_str(given);
        template = &template[taken.len()..];
    }
    text
}

/// A task that ends when its owner lets go of it.
struct Task(tokio::task::JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
