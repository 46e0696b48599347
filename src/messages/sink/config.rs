//! From settings to a sink.

use std::path::Path;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::Deserialize;
use tokio::runtime::Handle;

use super::contract::Sink;
use crate::base::error::Result;
use crate::base::settings::destination_url::DestinationUrl;
use crate::base::settings::value::{duration, number, short_text, size};
use crate::base::settings::{Pairs, Setting};
use crate::change::addressing::{Addressing, Template};
use crate::pipeline::message::Encoding;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;

/// The settings that all sinks share.
#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct SinkSettings {
    /// The queue, stream, Kafka topic or Redis key. It may have placeholders. Default: `dumont`.
    #[serde(rename = "producer_queue_name", deserialize_with = "short_text")]
    pub queue: String,
    /// The most changes in one AMQP message or HTTP request; at most 2000. Default: `1`.
    // The ids of a batch travel in an AMQP header, which must fit one frame of 128 KiB.
    #[serde(rename = "producer_batch_rows", deserialize_with = "number::<1, 2000, _, _>")]
    pub batch_rows: usize,
    /// The most bytes in such a batch. Default: `128K`.
    #[serde(rename = "producer_batch_bytes", deserialize_with = "size::<1, _, _>")]
    pub batch_bytes: usize,
    /// Messages that may wait for their confirms. A stream gets up to 16 MiB of them. Default: `4096`.
    #[serde(rename = "producer_window", deserialize_with = "number::<1, 65536, _, _>")]
    pub window: usize,
    /// How long the receiver may be silent. Default: `30`.
    #[serde(rename = "producer_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
    /// The format names topics of its own.
    #[serde(skip)]
    pub has_topics: bool,
    #[serde(skip)]
    pub client_id: String,
}

impl Default for SinkSettings {
    fn default() -> Self {
        Self {
            queue: "dumont".into(),
            batch_rows: 1,
            batch_bytes: 128 << 10,
            window: 4096,
            timeout: Duration::from_secs(30),
            has_topics: false,
            client_id: String::new(),
        }
    }
}

pub type SinkUrl<'a> = DestinationUrl<'a, SinkSettings>;

/// The template in a setting. `None` if it is not set.
pub fn address_in(setting: &str, pairs: &Pairs) -> Result<Option<Template>> {
    let parse = |text: &str| Template::of_address(text.trim()).map_err(|problem| pairs.invalid(setting, problem));
    pairs.get(setting).map(parse).transpose()
}

/// How a receiver tells one message from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carriage {
    /// By line breaks.
    Lines,
    /// Each comes by itself, as any bytes.
    Bodies,
    /// The same, with headers.
    BodiesAndHeaders,
}

/// What a sink is given when it is built.
#[derive(Clone)]
pub struct SinkContext {
    pub settings: SinkSettings,
    pub runtime: Handle,
    pub metrics: SharedMetrics,
    /// A later run goes on where this one ends.
    pub saves_state: bool,
}

/// A destination whose settings are valid.
pub trait SinkConfig {
    /// Checks the URL and the sink's own settings. It connects to nothing.
    fn new(destination: &SinkUrl) -> Result<Self>
    where
        Self: Sized;

    /// Its own settings, from [`settings_of`](crate::base::settings::settings_of).
    fn settings() -> Vec<Setting>
    where
        Self: Sized,
    {
        Vec::new()
    }

    /// Connects to nothing yet.
    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>>;

    /// The encoding that it takes; `None` if it carries any bytes.
    fn encoding(&self) -> Option<Encoding> {
        None
    }

    /// The keys and hashes that it needs in envelopes.
    fn routing(&self) -> Routing {
        Routing::None
    }

    /// The addresses and headers that it needs in batches.
    fn addressing(&self) -> Addressing {
        Addressing::default()
    }

    /// Whether a new address makes a queue or a topic, which stays.
    fn makes_addresses(&self) -> bool {
        false
    }

    /// Whether headers choose who gets a message.
    fn routes_by_headers(&self) -> bool {
        false
    }

    fn carriage(&self, _settings: &SinkSettings) -> Carriage {
        Carriage::Lines
    }

    /// Whether it keeps its messages, and does not just print or count them.
    fn is_receiver(&self) -> bool {
        true
    }

    /// The file that it writes, if it does.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Tries the destination for `binferry check`. It must send no message.
    fn check(&self, sink: &mut dyn Sink, _timeout: Duration) -> Result<()> {
        sink.open()
    }
}

pub struct SinkKind {
    /// In lower case.
    pub schemes: &'static [&'static str],
    pub settings: fn() -> Vec<Setting>,
    pub configure: fn(&SinkUrl) -> Result<Box<dyn SinkConfig>>,
}

impl SinkKind {
    pub const fn of<C: SinkConfig + 'static>(schemes: &'static [&'static str]) -> Self {
        Self { schemes, settings: C::settings, configure: |destination| Ok(Box::new(C::new(destination)?)) }
    }
}
