//! The choice of a sink.

use serde::Deserialize;

use super::output::output_format;
use crate::error::Result;
use crate::format::KeyedFormat;
use crate::settings::Pairs;
use crate::settings::value::text;
use crate::sink::{Destination, ProfilerConfig, SINKS, SinkConfig, SinkSettings, StdoutConfig};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProducerChoice {
    #[serde(deserialize_with = "text")]
    producer_host: String,
}

pub struct Producer {
    pub config: Box<dyn SinkConfig>,
    pub settings: SinkSettings,
    pub is_stdout: bool,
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
        let config: Box<dyn SinkConfig> = match text.to_lowercase().as_str() {
            "stdout" => Box::new(StdoutConfig),
            "profiler" => Box::new(ProfilerConfig),
            _ => by_scheme(&destination)?,
        };
        Ok(Self { config, settings, is_stdout })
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
        let schemes: Vec<_> = SINKS.iter().flat_map(|kind| kind.schemes).copied().collect();
        destination.invalid(format!("{}; the schemes are {}", Destination::EXPECTED, schemes.join(", ")))
    })
}
