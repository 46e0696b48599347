//! Builds the tables on a server of the log's own kind, in databases of the restore's own, and then moves them.

mod build;
mod definitions;
mod dump;
mod handover;
mod programs;
mod replayer;
mod rows;
mod session;
mod staged_table;
mod staging;
mod statements;
mod unknown_rows;
mod variables;
mod waiting_changes;

pub use build::build;
pub use session::Session;
