//! A store on a server, which several machines share. One of them holds a lease, and the others wait as standbys.
//!
//! All that it asks of the server is to replace one record if that has not changed. `docs/internals/state.md` has the records.

mod holder;
mod lease;
mod link;
mod manifest;
mod records;
mod store;

pub use records::{Connect, Record, Records};
pub use store::LeasedStore;
