//! The settings that choose a message's partition.

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::partition::{PartitionBy, Partitioning};
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{Choice, choice, choose, list, with};

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct PartitionSettings {
    /// What chooses a partition or a shard: also `primary_key`, `column`, `transaction_id`, `thread_id` or `random`.
    /// Default: `database`; `table` for a super stream.
    #[serde(deserialize_with = "choice")]
    producer_partition_by: PartitionBy,
    /// With `column`, the columns to hash.
    #[serde(deserialize_with = "names")]
    producer_partition_columns: Vec<String>,
    /// What to use for a row that lacks them. Default: `database`.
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
