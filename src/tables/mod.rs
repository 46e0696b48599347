//! Keeps a copy of the source's tables in another database. `docs/internals/proofs.md` says why the result is right.

mod apply;
mod check;
mod context;
mod copier;
mod destination;
mod feed;
pub mod finish;
mod generated;
pub mod hold;
pub mod ledger;
mod mailbox;
pub mod model;
pub mod remedy;
pub mod restore;
pub mod source;
pub mod target;
pub mod verify;

pub use context::{CopyConfig, CopyContext};
