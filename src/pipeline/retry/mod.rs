//! What happens after a failure, for the source, the sink and each of a sink's lanes alike.

mod policy;
mod waiter;

pub use policy::{Decision, Retries, RetryPolicy};
pub use waiter::Waiter;
