//! Sends the rows that tables already have, beside the stream. `docs/loading.md` says why the result is right.

mod bootstrap_table;
mod dump_file;
mod dump_load;
mod dump_rows;
mod dump_survey;
mod inbox;
mod key;
mod loader;
mod pace;
mod preflight;
mod ranges;
mod reporter;
mod row_buffer;
mod session;
mod settings;
mod stream;
mod table;
mod table_load;
mod table_snapshot;
mod touched_keys;
mod view;

pub use bootstrap_table::{BootstrapSettings, BootstrapTable};
pub use dump_file::DumpFile;
pub use loader::{LoadChooser, Loader, Next};
pub use preflight::{Preflight, Trial, known_tables};
pub use settings::{Bootstrapper, LoadSettings, Snapshot};
pub use stream::{Log, Stream};
pub use table_snapshot::{TableSnapshot, XaCommits};
