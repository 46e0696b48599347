//! The parallel step: workers decode and encode chunks, and their output is put back in the log's order.

mod budget;
mod collector;
mod pool;
mod turns;
mod worker;

pub use collector::BatchConsumer;
pub use pool::{PassError, WorkerPool};
pub use turns::Turns;
