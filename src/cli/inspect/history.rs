//! `binferry history`.

use super::table::Table;
use crate::base::error::Result;
use crate::base::output::say;
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::recovery::history::{Entry, search_history};
use crate::recovery::undo::stack::no_room;

pub fn history(options: ReadOptions, log_range: LogRange, table: &str, key: &[String], as_json: bool) -> Result<()> {
    let mut entries = search_history(options, log_range, table, key)?;
    if as_json {
        return entries.try_for_each(|line| say(line?));
    }
    let mut table = Table::new(false);
    for line in entries {
        let entry: Entry = serde_json::from_str(&line?).map_err(|error| no_room(error.into()))?;
        entry.table_rows().iter().try_for_each(|row| table.add(row))?;
    }
    table.flush()
}
