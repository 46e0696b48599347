//! Message keys and hashes, for the sinks that spread messages over partitions or lanes.

mod columns;
mod key;
// Only Kafka has partitions.
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
mod partition;
mod router;

pub use key::KeyFormat;
#[cfg(feature = "kafka")]
pub use partition::{PartitionBy, PartitionHash, Partitioning};
pub use router::Routing;
