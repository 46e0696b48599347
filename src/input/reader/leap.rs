//! Passes over a log by its index. Only its DDL is read, from the index's outline, so the log itself is never opened.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::binlog::position::{BinlogName, Bound};
use crate::change::Policy;
use crate::input::source::index::{Index, OutlinedDdl};

/// What a reader may pass over.
#[derive(Clone, Default)]
pub struct Leaps {
    /// `None` once it has been reached.
    pub start: Option<Bound>,
    pub until: Option<Bound>,
    pub rows: WantedRows,
    /// The number of a log that must be read whatever its index says.
    pub kept_log: Option<u64>,
}

/// Whose rows are wanted between the start and the end.
#[derive(Clone, Default)]
pub enum WantedRows {
    #[default]
    All,
    Published(Arc<Policy>),
    None,
}

/// What is left of a log that is being passed over.
pub(super) struct Leap {
    pub ddl: VecDeque<OutlinedDdl>,
    pub index: Index,
}

impl Leaps {
    /// Whether it is worth asking for the log's index.
    pub(super) fn may_allow(&self, log: &BinlogName) -> bool {
        self.kept_log != Some(log.number) && (self.start.is_some() || !matches!(self.rows, WantedRows::All))
    }

    /// A log in which the start or the end may lie is always read.
    pub(super) fn allow(&self, log: &BinlogName, index: &Index) -> bool {
        let is_unwanted = match (&self.start, &self.rows) {
            (Some(start), _) => lies_after(start, log, index),
            (None, WantedRows::All) => false,
            (None, WantedRows::None) => true,
            (None, WantedRows::Published(policy)) => {
                let passes =
                    |name| [false, true].into_iter().any(|any_case| policy.filter.for_table(name, any_case).is_some());
                !index.has_unknown_tables && !index.tables.iter().any(passes)
            }
        };
        is_unwanted && index.outline.is_some() && self.until.as_ref().is_none_or(|until| lies_after(until, log, index))
    }
}

/// Whether every transaction of the log lies before the bound.
fn lies_after(bound: &Bound, log: &BinlogName, index: &Index) -> bool {
    match bound {
        Bound::Offset(own, _) => own.number > log.number,
        Bound::Time(time) => *time > i64::from(index.last_time),
        Bound::Gtids(gtids) => !index.has_anonymous && gtids.first_missing(&index.gtids_after).is_none(),
        Bound::Transaction(gtid) => !index.gtids_after.covers(gtid),
    }
}
