//! What survives a restart. `docs/state.md` gives the stored format.

mod checkpoint;
mod disk;
mod journal;
pub mod loads;
mod migration;
mod past;
mod prepared;
mod progress;
mod requests;
mod sent;
mod store;
mod stored_lineage;

pub use checkpoint::Checkpoint;
pub use past::StoredArchive;
pub use prepared::{Prepared, PreparedByXid};
pub use progress::{Delivered, Progress, ResumePoint, SinkPosition};
pub use requests::RequestFolder;
pub use sent::{ProducerName, SentFile, SentMessage};
pub use store::Store;
