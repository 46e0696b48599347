//! Parallel lanes, for any receiver that answers one request at a time.
//!
//! A sink gets them by implementing [`Transport`] and asking for [`Routing::Lanes`](crate::pipeline::routing::Routing). The
//! messages of a key stay in one lane, and each lane retries by itself, so a slow key holds up only its own lane.

mod dispatcher;
mod lane;
mod transport;

pub use dispatcher::Lanes;
pub use transport::{Attempt, Distribution, LaneOptions, Transport};
