//! Keeps a copy of the source's tables in another database. `docs/copying.md` says why the result is right.

mod apply;
mod check;
mod context;
mod copier;
mod feed;
mod generated;
pub mod hold;
pub mod ledger;
pub mod model;
mod source;
mod state_owner;
pub mod target;
pub mod verify;

pub use check::check;
pub use context::{CopyConfig, CopyContext};
pub use copier::Copier;
pub use state_owner::{StateUser, require_own_state};
