//! Takes snapshots of a table on both servers at one position, and comes to a verdict that no race can have caused.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::canonical::Rules;
use super::difference::{Difference, RowDifferences};
use super::digest::{Buckets, Digest, Keys};
use super::sides::{ShowProgress, Sides};
use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::change::TablePlan;
use crate::input::source::server;
use crate::input::source::server::{Catalog, LogEnd};
use crate::pipeline::load::TableSnapshot;
use crate::pipeline::retry::{RetryPolicy, Waiter};
use crate::schema::sql::TableName;
use crate::schema::{NameCase, Printer, Schema, TableDef};
use crate::state::loads::{Outcome, RequestId};
use crate::state::{Checkpoint, Requests, SharedStore};
use crate::tables::CopyContext;
use crate::tables::hold::{Arrival, Hold};
use crate::tables::ledger::{Ledger, State, TableRecord};
use crate::tables::model::{Column, Shape};
use crate::tables::target::{FoundColumn, Target};

const START_COPY: Remedy = Remedy::new(
    "Use the working folder, STATE_DIR, CLIENT_ID and PRODUCER_HOST that the copy runs with. Run binferry first \
     if there is no copy yet",
);

/// Races with DDL and with commits are common, and pass at once. So this many are not told of.
const QUIET_TRIES: u32 = 8;
const PAUSE: Duration = Duration::from_millis(100);

pub enum Verdict {
    Equal { rows: u64 },
    Differs(Difference),
}

#[derive(PartialEq, Eq)]
pub enum RepairEnd {
    Loaded,
    /// By a user, or by the copy, which then loads the whole table of its own accord.
    Cancelled,
}

pub struct Verifier {
    context: CopyContext,
    source: server::Settings,
    store: SharedStore,
    name_case: NameCase,
    ledger: Ledger,
    /// `None` after a failure.
    target: Option<Box<dyn Target>>,
    waiter: Waiter,
    told_at: Instant,
    /// Without one, the copy is compared where it stands.
    pub has_poller: bool,
    /// It stood before the source at a comparison, so a difference may be only that.
    pub is_behind: bool,
}

/// What one look at a table has come to.
enum Reading {
    /// With the columns of its key.
    Read(Vec<Column>),
    /// Neither server has such a table.
    Nothing,
    Unreadable(Difference),
}

impl Verifier {
    pub fn new(
        context: CopyContext,
        source: server::Settings,
        store: &SharedStore,
        retry: RetryPolicy,
    ) -> Result<Self> {
        let ledger = Ledger::new(&context.config.client);
        let shown = store.describe_in_full();
        let no_state = || Error::usage(format!("{shown} holds no state of a copy")).with_remedy(START_COPY);
        let no_copy = || {
            let problem = format!("{} is not that of the state in {shown}", context.config.target.describe());
            Error::usage(problem).with_remedy(START_COPY)
        };
        let stamp = Checkpoint::load(&**store)?.and_then(|saved| saved.delivered.stamp()).ok_or_else(no_state)?;
        let mut target = context.connect()?;
        let row = if Ledger::exists(&mut *target)? { ledger.position(&mut *target, false)? } else { None };
        let row = row.filter(|row| row.position.stamp.state_id == stamp.state_id).ok_or_else(no_copy)?;
        target.roll_back()?;
        if row.position.ending.is_some() {
            return Err(Error::usage(
                "the copy has been handed over by `binferry finish`, and follows its source no more",
            ));
        }
        // Rows would seem to differ, and a poller of its own would load what the copy's settings keep out.
        if row.position.rules != context.config.rules {
            return Err(Error::usage(
                "the copy was last written with other filters or masks than are set here; use its settings",
            ));
        }
        Ok(Self {
            source,
            store: store.clone(),
            name_case: context.options.schema.name_case()?,
            ledger,
            target: Some(target),
            waiter: Waiter::new(retry, &context.options, &Default::default()),
            context,
            told_at: Instant::now(),
            has_poller: true,
            is_behind: false,
        })
    }

    /// The named tables, or all that either server has and the filters pass.
    pub fn tables(&mut self, named: &[TableName]) -> Result<Vec<TableName>> {
        let schema = Schema::new(self.name_case);
        let mut all: BTreeSet<_> =
            Catalog::with(&self.source, Catalog::tables)?.iter().map(|name| schema.key(name).into_owned()).collect();
        let mut target = self.take_target()?;
        all.extend(self.ledger.records(&mut *target)?.into_iter().map(|record| record.name));
        target.roll_back()?;
        self.target = Some(target);
        all.retain(|name| self.context.is_copied(name, &schema));
        let find = |name: &TableName| {
            let problem =
                || Error::usage(format!("{name} is not copied: there is no such table, or the filters leave it out"));
            all.get(&schema.key(name)).cloned().ok_or_else(problem)
        };
        if all.is_empty() {
            return Err(Error::usage("no table is copied, so there is nothing to compare; check the filters"));
        }
        if named.is_empty() { Ok(all.into_iter().collect()) } else { named.iter().map(find).collect() }
    }

    /// Waits until the poller has all that the source has written so far, and no table waits for a load.
    pub fn await_poller(&mut self) -> Result<()> {
        loop {
            // No table has this name, so only the position counts.
            let is_held = match self.meet(&TableName::new(Ledger::database(), "binferry_absent")) {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                met => met.is_ok(),
            };
            let mut target = self.take_target()?;
            let records = self.ledger.records(&mut *target)?;
            target.roll_back()?;
            self.target = Some(target);
            let schema = Schema::new(self.name_case);
            let is_due = |record: &TableRecord| {
                !matches!(record.state, State::Complete | State::Parked)
                    && self.context.is_copied(&record.name, &schema)
            };
            if is_held && !records.iter().any(is_due) {
                return Ok(());
            }
            self.pause()?;
        }
    }

    /// A difference counts only if a second look, at a later position, finds it too.
    pub fn compare(&mut self, name: &TableName, show: ShowProgress) -> Result<Verdict> {
        let mut was_unreadable = false;
        for _ in 0..QUIET_TRIES {
            let (reading, [source, target]) = self.read(name, Buckets::default, show)?;
            match reading {
                Reading::Unreadable(difference) if was_unreadable => return Ok(Verdict::Differs(difference)),
                Reading::Unreadable(_) => was_unreadable = true,
                Reading::Nothing => return Ok(Verdict::Equal { rows: 0 }),
                Reading::Read(_) => {
                    let Some(suspects) = source.suspects(&target) else {
                        return Ok(Verdict::Equal { rows: source.rows() });
                    };
                    if let (Reading::Read(key), [source, target]) = self.read(name, || Keys::new(&suspects), show)?
                        && let Some(rows) = RowDifferences::between(&source, &target, key, suspects.has_more)
                    {
                        return Ok(Verdict::Differs(Difference::Rows(rows)));
                    }
                }
            }
        }
        Err(Error::unavailable(format!("{name} differs in other rows at each look, so no verdict is sure")))
    }

    /// Returns the digests of the source and of the target. It waits for the table's load, and for passing failures.
    fn read<D: Digest>(
        &mut self,
        name: &TableName,
        new_digest: impl Fn() -> D,
        show: ShowProgress,
    ) -> Result<(Reading, [D; 2])> {
        let mut failures = 0;
        loop {
            let mut digests = [new_digest(), new_digest()];
            match self.try_read(name, &mut digests, show) {
                Ok(Some(reading)) => {
                    self.waiter.succeeded();
                    return Ok((reading, digests));
                }
                Ok(None) => tell_now_and_then(&mut self.told_at, &format!("the load of {name}")),
                Err(error) if error.kind() == ErrorKind::Unavailable && failures < QUIET_TRIES => failures += 1,
                Err(error) => self.waiter.pause_after(error)?,
            }
            self.pause()?;
        }
    }

    fn pause(&self) -> Result<()> {
        let stop = &self.context.options.stop;
        self.context.options.sleep(PAUSE);
        if stop.is_requested() { Err(Error::stopped()) } else { Ok(()) }
    }

    fn take_target(&mut self) -> Result<Box<dyn Target>> {
        self.target.take().map_or_else(|| self.context.connect(), Ok)
    }

    /// `None` while the table is being loaded.
    fn try_read(
        &mut self,
        name: &TableName,
        digests: &mut [impl Digest; 2],
        show: ShowProgress,
    ) -> Result<Option<Reading>> {
        let mut target = self.take_target()?;
        let reading = self.read_in(&mut *target, name, digests, show)?;
        target.roll_back()?;
        self.target = Some(target);
        Ok(reading)
    }

    fn read_in(
        &mut self,
        target: &mut dyn Target,
        name: &TableName,
        [of_source, of_target]: &mut [impl Digest; 2],
        show: ShowProgress,
    ) -> Result<Option<Reading>> {
        let (source, hold) = self.meet(name)?;
        target.begin_snapshot()?;
        let place = self.context.place(name);
        let unreadable = |difference| Ok(Some(Reading::Unreadable(difference)));
        let (definition, record) =
            match (source.definition().filter(|table| !table.sequence), self.ledger.table(target, &place)?) {
                (_, Some(record)) if record.state == State::Parked => {
                    return unreadable(Difference::Waiting(format!("it is parked: {}", record.obstacle)));
                }
                (_, Some(record)) if record.state != State::Complete && hold.is_some() => return Ok(None),
                (_, Some(record)) if record.state != State::Complete => {
                    return unreadable(Difference::Waiting("it waits for a load".into()));
                }
                (None, None) => return Ok(Some(Reading::Nothing)),
                (None, Some(_)) => return unreadable(Difference::Orphan),
                (Some(_), None) => return unreadable(Difference::Structure("the copy lacks it".into())),
                (Some(definition), Some(record)) => (definition, record),
            };
        let plan = self.plan(name, definition)?;
        let mut shape = Shape::of(&plan).unwrap_or_default();
        shape.complete((self.context.config.open_source)().details(name)?, &[], record.lacks_key);
        let mismatch = mismatch(target, &place, &shape, self.context.config.keeps_definitions)?;
        hold.map_or(Ok(()), Hold::release)?;
        if let Some(reason) = mismatch {
            return unreadable(Difference::Structure(reason));
        }
        let key = shape.columns_at(&shape.key).into_iter().cloned().collect();
        let config = &self.context.config;
        let rules = Rules { substitutes: config.target.has_substitutes(), has_other_types: config.keeps_definitions };
        Sides { source, target, plan, shape, place, rules }.read(of_source, of_target, show)?;
        Ok(Some(Reading::Read(key)))
    }

    /// Takes a snapshot of the source's table. If a poller runs, it then holds the copy at the same position.
    fn meet(&mut self, name: &TableName) -> Result<(TableSnapshot, Option<Hold>)> {
        if !self.has_poller {
            let source = TableSnapshot::open(&self.source, name, None)?;
            let reached = Checkpoint::load(&*self.store)?.unwrap_or_default().progress.bookmark.position;
            let LogEnd { log, offset } = &source.position;
            self.is_behind |= reached.is_none_or(|reached| reached.coordinates() < log.at(*offset));
            return Ok((source, None));
        }
        let (mut hold, paused) = Hold::ask(&self.store, &self.context.options.stop, || {
            tell_now_and_then(&mut self.told_at, "the copy to catch up")
        })?;
        let source = TableSnapshot::open(&self.source, name, paused.writer)?;
        let flaw = match hold.move_to(&source.position)? {
            Arrival::Reached(xa) => source.flaw(&xa),
            Arrival::Missed => Some("the copy could not be brought to the position of the source's snapshot"),
        };
        match flaw {
            Some(flaw) => Err(Error::unavailable(format!("{name} cannot be compared yet: {flaw}"))),
            None => Ok((source, Some(hold))),
        }
    }

    /// Call this in a hold. Masks follow renames and copies, which the saved schema knows of.
    fn plan(&self, name: &TableName, definition: &Arc<TableDef>) -> Result<TablePlan> {
        let options = &self.context.options;
        let mut schema = Schema::new(self.name_case);
        if !options.policy.masks.is_empty()
            && let Some(point) = Checkpoint::load(&*self.store)?.unwrap_or_default().resume_point(
                &*self.store,
                &options.reader.keys,
                self.name_case,
            )?
        {
            schema = Schema::clone(&point.schema);
        }
        TablePlan::of_printed(name, definition, Printer::Select, &options.policy, &schema)
    }

    /// Asks the poller for the load that mends the difference, and waits until that has ended.
    pub fn repair(&mut self, name: &TableName, difference: &Difference) -> Result<RepairEnd> {
        let target = self.take_target()?;
        let request = difference.repair(name, &*target).ok_or_else(|| {
            Error::lasting(format!(
                "{name} is gone from the source with no trace in the log; make a table of that name there and drop it"
            ))
        })?;
        self.target = Some(target);
        let id = Requests::of(&self.store).add(request)?;
        loop {
            // A hold that is given up at once wakes the poller, and shows that it still runs.
            let woken = Hold::ask(&self.store, &self.context.options.stop, || {
                tell_now_and_then(&mut self.told_at, &format!("the repair of {name}"))
            });
            match self.outcome_of(id)? {
                Some(Outcome::Failed(reason)) => {
                    return Err(Error::lasting(format!("{name} cannot be repaired: {reason}")));
                }
                Some(Outcome::Cancelled) => return Ok(RepairEnd::Cancelled),
                Some(Outcome::Done | Outcome::TableDropped) => return Ok(RepairEnd::Loaded),
                None => woken.map(drop).or_else(|error| self.waiter.pause_after(error))?,
            }
            self.pause()?;
        }
    }

    fn outcome_of(&self, id: RequestId) -> Result<Option<Outcome>> {
        let ended = Checkpoint::load(&*self.store)?.unwrap_or_default().progress.loads.ended;
        Ok(ended.into_iter().find(|load| load.request.id == id).map(|load| load.outcome))
    }
}

/// Why the target's table is not one of this shape. Otherwise it stays as it is until the transaction ends.
fn mismatch(target: &mut dyn Target, place: &TableName, shape: &Shape, is_users: bool) -> Result<Option<String>> {
    let Some(found) = target.describe(place)? else { return Ok(Some("the target has no such table".into())) };
    let expected = target.definition_for(shape)?;
    let retyped = |column: &FoundColumn| {
        let declared = &found.column(&column.name)?.declared;
        (*declared != column.declared)
            .then(|| format!("the column {} is {declared} in the copy, and should be {}", column.name, column.declared))
    };
    let lacking = expected.columns.iter().find(|column| found.column(&column.name).is_none());
    let lacking = lacking.map(|column| format!("the copy lacks the column {}", column.name));
    let extra = found.columns.iter().find(|column| expected.column(&column.name).is_none());
    let extra = extra.map(|column| format!("the copy has a column {} that it should not have", column.name));
    let key = expected
        .keys
        .iter()
        .find(|key| !found.has_key(key))
        .map(|key| format!("the copy lacks the unique key on {}", key.join(", ")));
    if let Some(reason) = lacking.or(extra.or(expected.columns.iter().find_map(retyped)).or(key).filter(|_| !is_users))
    {
        return Ok(Some(reason.replace(char::is_control, "\u{FFFD}")));
    }
    match target.select(place, &shape.columns.iter().collect::<Vec<_>>(), b"LIMIT 0", &mut |_| Ok(())) {
        Ok(()) => Ok(None),
        Err(failure) => Ok(Some(format!("the copy cannot be read: {}", failure.into_reason()?))),
    }
}

fn tell_now_and_then(told_at: &mut Instant, awaited: &str) {
    if told_at.elapsed() > Duration::from_secs(10) {
        *told_at = Instant::now();
        log::info!("waiting for {awaited}");
    }
}
