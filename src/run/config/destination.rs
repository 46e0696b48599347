//! The choice of a destination: a sink for messages, or a copy.

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::copy::{copy_config, is_copy};
use super::output::output_format;
use super::state::client_id;
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::destination_url::{EXPECTED_DESTINATION, scheme_of};
use crate::base::settings::value::url_text;
use crate::messages::addressing::addressing;
use crate::messages::config::MessagesConfig;
use crate::messages::sink::{ProfilerConfig, SINKS, SinkConfig, SinkSettings, SinkUrl, StdoutConfig};
use crate::pipeline::destination::DestinationConfig;
use crate::pipeline::format::KeyedFormat;
use crate::tables::target::TARGETS;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct DestinationChoice {
    /// Where changes go: `stdout`, or a URL of `amqp`, `amqps`, `rabbitmq-stream`, `rabbitmq-stream+tls`, `kafka`,
    /// `redis`, `rediss`, `kinesis`, `http`, `https` or `file`; or for a copy, of `mariadb`, `mysql`, `postgres` or
    /// `sqlite`. `profiler` discards them.
    #[serde(deserialize_with = "url_text")]
    producer_host: String,
}

pub fn destination(pairs: &Pairs) -> Result<Box<dyn DestinationConfig>> {
    if is_copy(pairs) {
        return Ok(Box::new(copy_config(pairs)?));
    }
    Ok(Box::new(messages_config(pairs)?))
}

pub fn messages_config(pairs: &Pairs) -> Result<MessagesConfig> {
    let format = output_format(pairs)?;
    let topics = format.as_keyed().map(KeyedFormat::topics);
    let has_topics = topics.is_some() || pairs.is_set("OUTBOX_TABLE");
    let sink_settings = SinkSettings { has_topics, client_id: client_id(pairs)?, ..pairs.parse()? };
    let text = pairs.parse::<DestinationChoice>()?.producer_host;
    let sink = sink(&SinkUrl { text: &text, settings: &sink_settings, pairs })?;
    if let Some(taken) = sink.encoding().filter(|taken| *taken != format.encoding()) {
        let (written, taken) = (format.encoding().media_type, taken.media_type);
        return Err(
            pairs.invalid("OUTPUT_FORMAT", format!("it writes {written}, and this PRODUCER_HOST takes {taken}"))
        );
    }
    let addressing = addressing(pairs, &*sink, &sink_settings, topics)?;
    Ok(MessagesConfig { format, sink, sink_settings, addressing, delivery: pairs.parse()? })
}

pub fn prints_messages(pairs: &Pairs) -> bool {
    pairs.get("PRODUCER_HOST").is_some_and(|text| text.trim().eq_ignore_ascii_case("stdout"))
}

fn sink(url: &SinkUrl) -> Result<Box<dyn SinkConfig>> {
    let scheme = scheme_of(url.text);
    if let Some(kind) = SINKS.iter().find(|kind| kind.schemes.contains(&scheme.as_str())) {
        return (kind.configure)(url);
    }
    match url.text.to_lowercase().as_str() {
        "stdout" => Ok(Box::new(StdoutConfig)),
        "profiler" => Ok(Box::new(ProfilerConfig)),
        "" => Err(url.invalid(format!("it is not set; {EXPECTED_DESTINATION}"))),
        _ if scheme == "kafka" => {
            Err(url.invalid("this build has no Kafka; install with `--features kafka`, or use a package or the image"))
        }
        _ => {
            let of_targets = TARGETS.iter().flat_map(|kind| kind.schemes);
            let schemes: Vec<_> = SINKS.iter().flat_map(|kind| kind.schemes).chain(of_targets).copied().collect();
            Err(url.invalid(format!("{EXPECTED_DESTINATION}; the schemes are {}", schemes.join(", "))))
        }
    }
}
