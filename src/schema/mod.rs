//! What the tables looked like at a point in the log.

mod alter;
mod alter_keys;
mod ancestors;
mod apply;
mod archive;
mod charset_conversion;
mod codec_choice;
mod context;
mod ddl_lineage;
pub mod dump;
pub mod fit;
mod history;
pub mod layout;
mod lineage;
mod printed_layout;
mod record;
mod shared_map;
mod snapshot;
pub mod sql_type;
mod standing_copies;
mod table;
mod table_change;
pub mod uncertainty;

pub use ancestors::{Ancestors, Fingerprint};
pub use apply::Effect;
pub use archive::{FileId, Mark, SchemaArchive, SchemaStep};
pub use context::Context;
pub use history::SchemaHistory;
pub use lineage::Lineage;
pub use printed_layout::Printer;
pub use record::{Connection, DatabaseDef, Record};
pub use shared_map::SharedMap;
pub use snapshot::{NameCase, Schema};
pub use standing_copies::{ColumnCopy, CopyMaker};
pub use table::{ColumnDef, TableDef};
pub use table_change::{AlterSummary, ColumnOrigin, Removal, TableChange};
