//! From ordered batches to a sink, and from the sink's confirms to the checkpoint.

pub mod dead_letter;
mod earlier_state;
mod in_flight;
mod loss;
mod refusal;
mod routes;
mod sender;
mod unsent;

pub use earlier_state::require_no_earlier_state;
pub use loss::check_receiver;
pub use refusal::require_to_fit;
pub use routes::Routes;
pub use sender::{Delivery, DeliverySettings};
