//! `binferry history`: each change of the rows that have had one key.

mod entry;
mod finder;
pub mod key;
mod moves;
mod search;

pub use entry::Entry;
pub use search::search_history;
