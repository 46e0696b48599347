//! Reads a series of files from transaction to transaction, looking at little beyond event headers.
//!
//! [`LogReader`]'s methods lie in layers, and each calls only those below it: `events`, then `resume`, `failover` and
//! `payload`, then `files`, then `damage`, and last `log_reader`.

mod cluster;
mod damage;
mod event_cursor;
mod events;
mod failover;
mod file_end;
mod files;
mod forerunner;
mod inflater;
mod leap;
mod log_reader;
mod options;
mod payload;
mod resume;
mod standing;
mod successor;
mod survey;
mod transaction;
pub mod transaction_events;

pub use event_cursor::EventCursor;
pub use leap::{Leaps, WantedRows};
pub use log_reader::{Boundary, Encounter, FileStart, LogReader};
pub use options::ReaderOptions;
pub use standing::Published;
pub use successor::find_successor;
pub use transaction::{Outcome, ScannedTransaction};
