//! From a `kinesis://` URL to the sink.

use std::collections::HashMap;

use serde::Deserialize;
use url::Url;

use super::client::StreamAccess;
use super::publisher::KinesisSink;
use super::record::{Aggregation, RecordForm};
use crate::base::error::Result;
use crate::base::settings::value::{choice, flag};
use crate::base::settings::{AWS_PREFIX, Pairs, Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::messages::sink::{Sink, SinkConfig, SinkContext, SinkUrl};
use crate::pipeline::routing::{PartitionSettings, Partitioning, Routing};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    #[serde(deserialize_with = "choice")]
    kinesis_aggregation: Aggregation,
    #[serde(deserialize_with = "flag")]
    kinesis_md5_keys: bool,
}

pub struct KinesisConfig {
    stream: StreamAccess,
    form: RecordForm,
    partitioning: Partitioning,
}

impl SinkConfig for KinesisConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let name = destination.after_scheme().trim_end_matches('/');
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        if !(1..=128).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(destination.invalid(
                "expected kinesis://STREAM, with the stream's name alone; the rest goes in AWS's variables, such as \
                 AWS_REGION",
            ));
        }
        let pairs = destination.pairs;
        let settings: Settings = pairs.parse()?;
        Ok(Self {
            stream: StreamAccess {
                name: name.to_owned(),
                endpoint: endpoint(pairs)?,
                variables: aws_variables(pairs),
                tls: Tls::load(pairs)?,
            },
            form: RecordForm { aggregation: settings.kinesis_aggregation, hashes_keys: settings.kinesis_md5_keys },
            partitioning: PartitionSettings::read(pairs)?,
        })
    }

    fn settings() -> Vec<Setting> {
        [settings_of::<Settings>(), settings_of::<PartitionSettings>(), settings_of::<TlsSettings>()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(KinesisSink::new(self.stream.clone(), self.form, context)))
    }

    fn routing(&self) -> Routing {
        Routing::PartitionKeys(self.partitioning.clone())
    }
}

fn aws_variables(pairs: &Pairs) -> HashMap<String, String> {
    pairs.with_prefix(AWS_PREFIX).map(|(name, value)| (format!("{AWS_PREFIX}{name}"), value.to_owned())).collect()
}

fn endpoint(pairs: &Pairs) -> Result<Option<Url>> {
    for name in ["AWS_ENDPOINT_URL_KINESIS", "AWS_ENDPOINT_URL"] {
        if let Some(text) = pairs.get(name) {
            let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            return url.map(Some).ok_or_else(|| pairs.invalid(name, "expected a URL such as http://localhost:4566"));
        }
    }
    Ok(None)
}
