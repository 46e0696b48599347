//! Cuts a table into ranges of about equal size, however its keys are spread.

use super::connection::{Attempt, LoadConnection, Setback};
use super::table::Table;
use crate::base::error::Error;
use crate::binlog::format::Flavour;
use crate::input::source::server::Answer;

pub struct Range {
    /// Conditions that its rows meet.
    pub bounds: Vec<String>,
    /// The literals of the key with which it ends; `None` if it runs to the table's end.
    pub through: Option<Vec<String>>,
}

pub struct Ranges {
    rows: usize,
    most_rows: usize,
    target_bytes: usize,
    /// The load's condition finds its rows quickly, so a range can be counted in those.
    counts_matches: bool,
}

impl Ranges {
    pub fn new(most_rows: usize, target_bytes: usize) -> Self {
        const FIRST_ROWS: usize = 256;
        Self { rows: FIRST_ROWS.min(most_rows), most_rows, target_bytes, counts_matches: true }
    }

    /// Fits later ranges to the size of these rows.
    pub fn observe(&mut self, rows: u64, bytes: u64) {
        let fitting = (self.target_bytes as u64 * rows).checked_div(bytes).unwrap_or(u64::MAX);
        self.rows = fitting.min(self.rows as u64 * 8).clamp(1, self.most_rows as u64) as usize;
    }

    /// The range that follows a key; the first if `after` is empty.
    pub fn next(&mut self, planner: &mut LoadConnection, table: &Table, after: &[String]) -> Attempt<Range> {
        let Some(key) = &table.key else { return Ok(Range { bounds: Vec::new(), through: None }) };
        let mut bounds: Vec<_> = (!after.is_empty()).then(|| key.after(after)).into_iter().collect();
        let end_query = |with_condition: bool| {
            let source = table.source_of(&bounds, with_condition);
            format!("{} {source} {} LIMIT 1 OFFSET {}", key.select_list(), key.order_by(), self.rows - 1)
        };
        let mut found = None;
        if table.condition.is_some() && self.counts_matches {
            found = within_a_second(planner, &end_query(true), table)?;
        }
        let counts_matches = found.is_some();
        let mut found = found.map_or_else(|| planner.run(&format!("SELECT {}", end_query(false)), &table.name), Ok)?;
        self.counts_matches = counts_matches;

        let through = found.pop().map(|row| key.literals(row));
        if through.as_deref() == Some(after) {
            let problem = format!("{} cannot be loaded: the server does not order its key {}", table.name, key.index);
            return Err(Setback::Refused(Error::lasting(problem)));
        }
        bounds.extend(through.as_ref().map(|literals| key.through(literals)));
        Ok(Range { bounds, through })
    }
}

/// `query` is a SELECT without that word. `None` if it takes longer, since the stream waits meanwhile.
fn within_a_second(planner: &mut LoadConnection, query: &str, table: &Table) -> Attempt<Option<Vec<Vec<String>>>> {
    // MySQL has a second code for a timeout that strikes in a sort.
    const TIMEOUTS: [u16; 3] = [1969, 3024, 1028];
    let sql = match planner.flavour() {
        Flavour::MariaDb => format!("SET STATEMENT max_statement_time = 1 FOR SELECT {query}"),
        Flavour::MySql => format!("SELECT /*+ MAX_EXECUTION_TIME(1000) */ {query}"),
    };
    match planner.catalog.connection().ask(&sql)? {
        Answer::Given(rows) => Ok(Some(rows)),
        Answer::Refused(refusal) if TIMEOUTS.contains(&refusal.code) => Ok(None),
        Answer::Refused(refusal) => Err(planner.setback(refusal, &table.name, "SELECT")),
    }
}
