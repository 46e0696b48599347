//! Message keys and hashes, for the sinks that spread messages over partitions or lanes.

mod columns;
mod keyed;
mod partition;
mod router;
mod settings;

pub use columns::Columns;
pub use keyed::{KeyedRouting, kafka_hash};
#[cfg(feature = "kafka")]
pub use partition::PartitionHash;
pub use partition::Partitioning;
pub use router::{KeyWriter, Routing, write_stand_in_uuid};
pub use settings::PartitionSettings;
