//! From ordered batches to a sink, and from the sink's confirms to the checkpoint.

mod dead_letter;
mod in_flight;
mod loss;
mod refusal;
mod sender;
mod unsent;

pub use loss::check_receiver;
pub use refusal::require_to_fit;
pub use sender::{Delivery, DeliverySettings};
