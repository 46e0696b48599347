//! What a target knows of its copies: how far each has come, and which tables it owns. It is written in the
//! transactions of the data. `docs/internals/state.md` gives the stored format.

mod records;
mod tables;

pub use records::{CopyPosition, Ending, Hidden, State, TableRecord};
pub use tables::{Ledger, PositionRow};
