//! The settings that choose a message's partition.

use serde::{Deserialize, Deserializer};

use super::partition::{PartitionBy, Partitioning};
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{Choice, choice, choose, list, with};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PartitionSettings {
    #[serde(deserialize_with = "choice")]
    producer_partition_by: PartitionBy,
    #[serde(deserialize_with = "names")]
    producer_partition_columns: Vec<String>,
    #[serde(deserialize_with = "fallback")]
    producer_partition_by_fallback: PartitionBy,
}

impl PartitionSettings {
    pub fn read(pairs: &Pairs) -> Result<Partitioning> {
        let settings: Self = pairs.parse()?;
        if settings.producer_partition_by == PartitionBy::Column && settings.producer_partition_columns.is_empty() {
            return Err(pairs.invalid("PRODUCER_PARTITION_COLUMNS", "PRODUCER_PARTITION_BY=column needs it"));
        }
        Ok(Partitioning {
            by: settings.producer_partition_by,
            is_stated: pairs.is_set("PRODUCER_PARTITION_BY"),
            columns: settings.producer_partition_columns,
            fallback: settings.producer_partition_by_fallback,
        })
    }
}

fn names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    list(input, str::parse)
}

fn fallback<'de, D: Deserializer<'de>>(input: D) -> Result<PartitionBy, D::Error> {
    let words: Vec<_> = PartitionBy::WORDS.iter().copied().filter(|(_, by)| *by != PartitionBy::Column).collect();
    with(input, |text| choose(text, &words))
}
