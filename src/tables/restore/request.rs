//! What a restore is asked for, and what it reports.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::error::Error;
use crate::binlog::position::{Bound, local_time};
use crate::change::Origin;
use crate::input::options::ReadOptions;
use crate::input::source::SourceSettings;
use crate::schema::sql::TableName;
use crate::tables::model::Renames;
use crate::tables::target::TargetConfig;

#[derive(Clone)]
pub struct Request {
    pub logs: SourceSettings,
    pub dump: Option<PathBuf>,
    /// Where the dump was taken, if it does not say. With no dump, where reading starts.
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// By their names at that place. Empty for all.
    pub tables: Vec<TableName>,
    pub target: Arc<dyn TargetConfig>,
    pub renames: Renames,
    /// The zone that the source's `time_zone=SYSTEM` stood for.
    pub system_zone: Option<String>,
    pub options: ReadOptions,
}

impl Request {
    /// The table's name on the target.
    pub fn place(&self, name: &TableName) -> TableName {
        let place = self.renames.place(name);
        let only_database = self.target.mysql_server().and_then(|address| address.database.clone());
        TableName::new(only_database.unwrap_or(place.database), place.table)
    }
}

pub struct Outcome {
    /// Each table's name on the target, with its number of rows.
    pub tables: Vec<(TableName, u64)>,
    /// `None` if no transaction follows the dump.
    pub last_transaction: Option<String>,
}

/// Where a change is in the log, for a message.
pub fn place_of(origin: &Origin) -> String {
    let gtid = origin.transaction.gtid.as_ref().map(|gtid| format!("GTID {gtid}, ")).unwrap_or_default();
    format!("{}:{} ({gtid}{})", origin.file, origin.offset, local_time(origin.transaction.timestamp))
}

pub fn table_exists(spelled: &str) -> Error {
    Error::usage(format!(
        "the target has a table {spelled}, and a restore writes into none that exists; drop it, or choose another \
         name with --rename"
    ))
}
