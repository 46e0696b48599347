//! From ordered batches to a sink, and from the sink's confirms to the checkpoint.

mod checkpointer;
mod retry;
mod sender;

pub use checkpointer::Checkpointer;
pub use retry::Retry;
pub use sender::{Delivery, DeliverySettings};
