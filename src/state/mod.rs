//! What survives a restart. `docs/state.md` gives the stored format.

mod checkpoint;
mod disk;
mod journal;
mod migration;
mod prepared;
mod progress;
mod store;

pub use checkpoint::Checkpoint;
pub use prepared::Prepared;
pub use progress::{Delivered, Progress, ResumePoint, SinkPosition};
pub use store::Store;
