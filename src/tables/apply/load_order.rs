//! Which table is loaded next.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::applier::Applier;
use super::setback::{Outcome, Setback};
use crate::schema::sql::TableName;
use crate::state::loads::{Request, RequestId};
use crate::tables::ledger::{State, TableRecord};

/// A table can need a load after each of its changes. Beyond this many in a row, the pauses between them double.
const LOADS_WITHOUT_PAUSE: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const FIRST_PAUSE_OF_PARKED: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A load that comes this long after the last one begins a new row.
const CALM: Duration = Duration::from_secs(600);

/// What this process has tried. It outlasts sessions.
#[derive(Default)]
pub struct LoadPlanner {
    histories: HashMap<TableName, LoadHistory>,
    /// How many loads have come to their ends.
    ended: u64,
}

#[derive(Clone, Copy)]
struct LoadHistory {
    loads: u32,
    begun_at: Instant,
    /// For a parked table: when it is tried again, and how many loads had ended when it was found parked.
    retry: Option<(Instant, u64)>,
}

impl LoadPlanner {
    fn count(&self, name: &TableName, now: Instant) -> u32 {
        self.histories.get(name).filter(|history| now - history.begun_at <= CALM).map_or(0, |history| history.loads)
    }

    /// No more than a tenth of the time goes to tries that fail. One that has not been loaded in this process pauses too.
    pub fn note_parked(&mut self, name: &TableName, now: Instant) {
        let history =
            self.histories.entry(name.clone()).or_insert(LoadHistory { loads: 0, begun_at: now, retry: None });
        let spent = Some(now - history.begun_at).filter(|_| history.retry.is_none()).unwrap_or_default();
        let pause = (FIRST_PAUSE_OF_PARKED * 2u32.pow(history.loads.min(8))).min(LONGEST_PAUSE).max(spent * 9);
        history.retry = Some((now + pause, self.ended));
    }

    /// A user's foreign key may have needed the rows of a table that has been loaded since.
    fn must_pause(&self, record: &TableRecord, now: Instant, is_last: bool) -> bool {
        let Some(history) = self.histories.get(&record.name) else { return false };
        if let Some((retry_at, ended)) = history.retry.filter(|_| record.state == State::Parked) {
            return now < retry_at && !(is_last && ended < self.ended);
        }
        let Some(doublings) = self.count(&record.name, now).checked_sub(LOADS_WITHOUT_PAUSE) else { return false };
        now - history.begun_at < (FIRST_PAUSE * 2u32.pow(doublings.min(16))).min(LONGEST_PAUSE)
    }

    fn note_begun(&mut self, name: &TableName, now: Instant) {
        let loads = self.count(name, now) + 1;
        self.histories.insert(name.clone(), LoadHistory { loads, begun_at: now, retry: None });
    }

    /// From here on, the time since its load began is no cost of a failed try.
    pub fn note_ended(&mut self, name: &TableName, now: Instant) {
        self.ended += 1;
        self.histories.entry(name.clone()).and_modify(|history| history.retry = Some((now, self.ended)));
    }
}

impl Applier {
    /// Call this when the stream has caught up, with nothing uncommitted, and commit afterwards.
    pub fn next_load(&mut self, planner: &mut LoadPlanner) -> Outcome<Option<Request>> {
        if !self.is_surveyed {
            self.survey()?;
        }
        for name in std::mem::take(&mut self.unchecked) {
            self.check_masks(&name);
        }
        let clock = self.context.options.clock.clone();
        while let Some(request) = self.first_due(planner, clock.now()) {
            let name = &request.table;
            planner.note_begun(name, clock.now());
            if self.source.may_have_table(name)? {
                if self.state_of(name) == Some(State::Parked) {
                    self.tables.set_state(name, State::Pending { in_one_piece: false, was_rejected: true });
                }
                return Ok(Some(request));
            }
            // If it was only renamed, the log will bring its new name, and that gets a load.
            self.announce_ddl(std::slice::from_ref(name))?;
            self.drop_for_good(name).map_err(Setback::of_load(name))?;
            self.commit()?;
            match self.tables.get(name) {
                Some(_) => planner.note_parked(name, clock.now()),
                None => drop(planner.histories.remove(name)),
            }
        }
        Ok(None)
    }

    /// Those that have had the fewest loads come first, so that none waits for ever.
    fn first_due(&self, planner: &LoadPlanner, now: Instant) -> Option<Request> {
        let due: Vec<_> = self.tables.records().filter(|record| self.is_due(record)).collect();
        let waiting = due.iter().filter(|record| record.state != State::Parked).count();
        self.context.metrics.lock().waiting_loads = waiting.saturating_sub(1);
        // A cascade through a table that is not loaded yet would have its children loaded again.
        let waits_for_parent = |record: &TableRecord| {
            let parents =
                record.cascades.iter().map(|cascade| &cascade.parent).filter(|parent| **parent != record.name);
            parents.filter_map(|parent| self.tables.get(parent)).any(|parent| self.is_due(parent))
        };
        let ready = due.into_iter().filter(|record| !planner.must_pause(record, now, waiting == 0));
        let record =
            ready.min_by_key(|record| (planner.count(&record.name, now), waits_for_parent(record), &record.name))?;
        let in_one_piece = matches!(record.state, State::Pending { in_one_piece: true, .. }) || record.lacks_key;
        Some(Request { in_one_piece, ..Request::new(RequestId::Initial, record.name.clone()) })
    }

    /// Whether the table waits for a load, or is in one.
    fn is_due(&self, record: &TableRecord) -> bool {
        record.state != State::Complete && self.is_copied(&record.name)
    }

    pub fn incomplete_count(&self) -> usize {
        self.tables.records().filter(|record| self.is_due(record)).count()
    }

    pub fn state_of(&self, name: &TableName) -> Option<State> {
        self.tables.get(name).map(|record| record.state)
    }
}
