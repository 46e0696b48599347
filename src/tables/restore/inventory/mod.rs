//! Follows which tables there are, whether their rows can be built, and what building each one takes.
//!
//! It sees the dump and the log twice, for the survey and for the work, and comes to the same answers both times.

mod definitions;
mod statements;
mod tables;

pub use definitions::Step;
pub use tables::{Inventory, Kind, plain_name};
