//! From a `kinesis://` URL to the sink.

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::client::StreamAccess;
use super::publisher::KinesisSink;
use super::record::{Aggregation, RecordForm};
use crate::base::aws;
use crate::base::error::Result;
use crate::base::settings::value::{choice, flag};
use crate::base::settings::{Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl};
use crate::pipeline::routing::{PartitionSettings, Partitioning, Routing};

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
struct Settings {
    /// `lines` or `kpl` packs the changes of one partition key into a record. Default: `none`.
    #[serde(deserialize_with = "choice")]
    kinesis_aggregation: Aggregation,
    /// Use each partition key's MD5. Default: `false`.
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
                endpoint: aws::endpoint(pairs, "KINESIS")?,
                variables: aws::variables(pairs),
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

    fn carriage(&self, _common: &SinkSettings) -> Carriage {
        if self.form.aggregation == Aggregation::Lines { Carriage::Lines } else { Carriage::Bodies }
    }

    fn routing(&self) -> Routing {
        Routing::PartitionKeys(self.partitioning.clone())
    }
}
