//! Message keys and hashes, for the sinks that spread messages over partitions or lanes.

mod columns;
mod key;
mod keyed;
mod partition;
mod router;
mod settings;

pub use key::KeyFormat;
pub use keyed::KeyedRouting;
#[cfg(feature = "kafka")]
pub use partition::PartitionHash;
pub use partition::Partitioning;
pub use router::Routing;
pub use settings::PartitionSettings;
