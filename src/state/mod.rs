//! What survives a restart. `docs/internals/state.md` gives the stored format.

mod checkpoint;
pub mod contract;
mod duplicate;
mod failure;
mod folder;
mod held;
mod journal;
#[cfg(feature = "cli")]
pub mod leased;
pub mod loads;
mod migration;
mod past;
mod prepared;
mod progress;
mod requests;
mod routes;
mod sent;
mod stored_lineage;

pub use checkpoint::Checkpoint;
pub use contract::{Lease, SharedStore, StateStore, StoreKind};
pub use duplicate::copy_state;
pub use folder::FolderStore;
pub use held::HeldState;
pub use past::StoredArchive;
pub use prepared::{Prepared, PreparedByXid};
pub use progress::{Delivered, PartlySent, Progress, ResumePoint, SinkPosition, Stamp};
pub use requests::Requests;
pub use sent::{ProducerName, SentFile, SentMessage};

/// The stores that `STATE_URL` can name.
pub const STORES: &[StoreKind] = &[StoreKind { scheme: "file", open: FolderStore::open }];
pub use routes::{load_routes, save_routes};
