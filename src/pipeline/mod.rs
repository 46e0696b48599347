//! From transactions and loaded rows to ordered batches: scan, decode and encode, and the checkpoint behind a destination.

pub mod checkpointer;
pub mod decode;
pub mod destination;
pub mod driver;
pub mod encode;
pub mod format;
pub mod load;
pub mod message;
pub mod metrics;
pub mod partial_transaction;
#[cfg(feature = "cli")]
pub mod progress;
pub mod retry;
pub mod routing;
pub mod runtime;
pub mod scan;
pub mod workers;
