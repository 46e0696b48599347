//! The destination that publishes each change as a message: a format writes it, and delivery hands it to a sink.

pub mod addressing;
pub mod config;
pub mod delivery;
pub mod format;
pub mod sink;
