//! The parallel step: workers decode and encode chunks, and their output is put back in the log's order.

mod pool;
mod sequencer;

pub use pool::{Outlet, WorkerPool};
