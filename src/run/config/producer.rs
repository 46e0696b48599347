//! The choice of a sink, or of a copy.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::copy::{copy_config, is_copy};
use super::output::output_format;
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::text;
use crate::messages::sink::{Destination, ProfilerConfig, SINKS, SinkConfig, SinkSettings, StdoutConfig};
use crate::pipeline::format::KeyedFormat;
use crate::state::Delivered;
use crate::tables::target::TargetConfig;
use crate::tables::{CopyConfig, StateUser, require_own_state};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProducerChoice {
    #[serde(deserialize_with = "text")]
    producer_host: String,
}

pub enum ProducerKind {
    Sink(Box<dyn SinkConfig>),
    Copy(Arc<CopyConfig>),
}

pub struct Producer {
    pub kind: ProducerKind,
    pub settings: SinkSettings,
    pub is_stdout: bool,
    /// It only prints or counts its messages.
    pub is_viewer: bool,
}

impl Producer {
    pub fn new(pairs: &Pairs) -> Result<Self> {
        let text = pairs.parse::<ProducerChoice>()?.producer_host;
        let topics = output_format(pairs)?.as_keyed().map(KeyedFormat::topics);
        let settings = SinkSettings { topics, ..pairs.parse()? };
        if settings.topics.is_none() && settings.queue.contains("%{topic}") {
            return Err(
                pairs.invalid("PRODUCER_QUEUE_NAME", "this OUTPUT_FORMAT has no topics; use %{database} and %{table}")
            );
        }
        let is_stdout = text.eq_ignore_ascii_case("stdout");
        let destination = Destination { text: &text, settings: &settings, pairs };
        let kind = match text.to_lowercase().as_str() {
            "stdout" => ProducerKind::Sink(Box::new(StdoutConfig)),
            "profiler" => ProducerKind::Sink(Box::new(ProfilerConfig)),
            _ if is_copy(pairs) => ProducerKind::Copy(copy_config(&destination)?.into()),
            _ => ProducerKind::Sink(by_scheme(&destination)?),
        };
        Ok(Self { kind, settings, is_stdout, is_viewer: is_stdout || text.eq_ignore_ascii_case("profiler") })
    }

    /// Fails if the state is that of a destination which would miss what this one takes.
    pub fn require_own_state(&self, folder: &Path, delivered: &Delivered) -> Result<()> {
        let user = match self.kind {
            ProducerKind::Sink(_) if self.is_viewer => StateUser::Viewer,
            ProducerKind::Sink(_) => StateUser::Sink,
            ProducerKind::Copy(_) => StateUser::Copy,
        };
        require_own_state(user, folder, delivered)
    }

    /// `None` for a copy.
    pub fn sink(&self) -> Option<&dyn SinkConfig> {
        match &self.kind {
            ProducerKind::Sink(config) => Some(&**config),
            ProducerKind::Copy(_) => None,
        }
    }
}

fn by_scheme(destination: &Destination) -> Result<Box<dyn SinkConfig>> {
    let scheme = destination.text.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default();
    if let Some(kind) = SINKS.iter().find(|kind| kind.schemes.contains(&scheme.as_str())) {
        return (kind.configure)(destination);
    }
    Err(if scheme == "kafka" {
        destination.invalid("this build has no Kafka; install with `--features kafka`, or use the container image")
    } else if destination.text.is_empty() {
        destination.invalid(format!("it is not set; {}", Destination::EXPECTED))
    } else {
        let schemes: Vec<_> =
            SINKS.iter().flat_map(|kind| kind.schemes).chain(TargetConfig::SCHEMES).copied().collect();
        destination.invalid(format!("{}; the schemes are {}", Destination::EXPECTED, schemes.join(", ")))
    })
}
