//! Sends the rows that tables already have, beside the stream. `docs/internals/proofs.md` says why the result is right.

mod bootstrap_table;
pub mod connection;
mod dump_file;
mod dump_load;
mod dump_rows;
mod dump_survey;
mod inbox;
mod interleaver;
pub mod key;
mod loader;
mod pace;
mod preflight;
pub mod ranges;
mod reporter;
mod row_buffer;
mod server_tables;
mod settings;
pub mod table;
mod table_load;
mod table_snapshot;
pub mod tables;
mod touched_keys;
pub mod view;

pub use bootstrap_table::{BootstrapSettings, BootstrapTable};
pub use dump_file::DumpFile;
pub use dump_load::send_dump;
pub use dump_rows::InsertHead;
pub use interleaver::{Interleaver, Log};
pub use loader::{Loader, Next};
pub use pace::Pace;
pub use preflight::{CHECK_FILTER_SPELLING, Preflight, Trial, known_tables};
pub use server_tables::ServerTables;
pub use settings::{Bootstrapper, FirstLoad, LoadSettings};
pub use table_snapshot::{TableSnapshot, XaCommits};
