//! Which table is loaded next.

use std::time::{Duration, Instant};

use super::applier::{Applier, LoadHistory};
use crate::base::error::{Error, Result};
use crate::schema::sql::TableName;
use crate::state::loads::{Request, RequestId};
use crate::tables::ledger::{State, TableRecord};

/// A table can need a load after each of its changes. Beyond this many in a row, the pauses between them double.
const LOADS_WITHOUT_PAUSE: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A load that comes this long after the last one begins a new row.
const CALM: Duration = Duration::from_secs(600);

impl LoadHistory {
    fn count(self, now: Instant) -> u32 {
        if now - self.begun_at > CALM { 0 } else { self.loads }
    }

    fn must_pause(self, now: Instant) -> bool {
        let Some(doublings) = self.count(now).checked_sub(LOADS_WITHOUT_PAUSE) else { return false };
        now - self.begun_at < (FIRST_PAUSE * 2u32.pow(doublings.min(16))).min(LONGEST_PAUSE)
    }
}

impl Applier {
    /// Call this when the stream has caught up, with nothing uncommitted, and commit afterwards.
    pub fn next_load(&mut self) -> Result<Option<Request>> {
        if !self.is_surveyed {
            self.survey()?;
        }
        for name in std::mem::take(&mut self.unchecked) {
            self.check_masks(&name);
            self.warn_of_cascades(&name)?;
        }
        let now = self.context.options.clock.now();
        while let Some(request) = self.first_due(now) {
            let name = &request.table;
            if self.source.may_have_table(name)? {
                let loads = self.load_histories.get(name).map_or(0, |history| history.count(now)) + 1;
                self.load_histories.insert(name.clone(), LoadHistory { loads, begun_at: now });
                return Ok(Some(request));
            }
            // If it was only renamed, the log will bring its new name, and that gets a load.
            self.announce_ddl(std::slice::from_ref(name))?;
            self.remove(name).map_err(Error::from)?;
            self.load_histories.remove(name);
        }
        Ok(None)
    }

    /// Those that have had the fewest loads come first, so that none waits for ever.
    fn first_due(&self, now: Instant) -> Option<Request> {
        let due: Vec<_> = self.tables.records().filter(|record| self.is_due(record)).collect();
        self.context.metrics.lock().waiting_loads = due.len().saturating_sub(1);
        let history = |record: &TableRecord| self.load_histories.get(&record.name).copied();
        // A cascade through a table that is not loaded yet would have its children loaded again.
        let waits_for_parent = |record: &TableRecord| {
            let parents =
                record.cascades.iter().map(|cascade| &cascade.parent).filter(|parent| **parent != record.name);
            parents.filter_map(|parent| self.tables.get(parent)).any(|parent| self.is_due(parent))
        };
        let ready = due.into_iter().filter(|record| !history(record).is_some_and(|history| history.must_pause(now)));
        let record = ready.min_by_key(|record| {
            (history(record).map_or(0, |history| history.count(now)), waits_for_parent(record), &record.name)
        })?;
        let in_one_piece = matches!(record.state, State::Pending { in_one_piece: true, .. });
        Some(Request { in_one_piece, ..Request::new(RequestId::Initial, record.name.clone()) })
    }

    /// Whether the table waits for a load, or is in one.
    fn is_due(&self, record: &TableRecord) -> bool {
        record.state != State::Complete && self.is_copied(&record.name)
    }

    pub fn incomplete_count(&self) -> usize {
        self.tables.records().filter(|record| self.is_due(record)).count()
    }

    pub fn is_pending(&self, name: &TableName) -> bool {
        self.tables.get(name).is_some_and(|record| record.state.is_pending())
    }
}
