//! From settings to a sink.

use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use tokio::runtime::Handle;

use super::contract::Sink;
use crate::base::error::Result;
use crate::base::settings::Setting;
use crate::base::settings::destination_url::DestinationUrl;
use crate::base::settings::value::{duration, number, short_text, size};
use crate::pipeline::message::{Encoding, Topics};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;

/// The settings that all sinks share.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct SinkSettings {
    /// The queue or topic.
    #[serde(rename = "producer_queue_name", deserialize_with = "short_text")]
    pub queue: String,
    /// The ids of a batch travel in an AMQP header, which must fit one frame of 128 KiB.
    #[serde(rename = "producer_batch_rows", deserialize_with = "number::<1, 2000, _, _>")]
    pub batch_rows: usize,
    #[serde(rename = "producer_batch_bytes", deserialize_with = "size::<1, _, _>")]
    pub batch_bytes: usize,
    #[serde(rename = "producer_window", deserialize_with = "number::<1, 65536, _, _>")]
    pub window: usize,
    #[serde(rename = "producer_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
    /// Set for a format that names its own.
    #[serde(skip)]
    pub topics: Option<Topics>,
}

impl Default for SinkSettings {
    fn default() -> Self {
        Self {
            queue: "dumont".into(),
            batch_rows: 1,
            batch_bytes: 128 << 10,
            window: 4096,
            timeout: Duration::from_secs(30),
            topics: None,
        }
    }
}

pub type SinkUrl<'a> = DestinationUrl<'a, SinkSettings>;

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
