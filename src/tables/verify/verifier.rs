//! Takes snapshots of a table on both servers at one position, and comes to a verdict that no race can have caused.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::difference::{Difference, RowDifferences};
use super::digest::{Buckets, Digest, Keys};
use super::sides::{ShowProgress, Sides};
use crate::base::error::{Error, Remedy, Result};
use crate::change::TablePlan;
use crate::input::source::server;
use crate::input::source::server::Catalog;
use crate::pipeline::load::TableSnapshot;
use crate::pipeline::retry::{RetryPolicy, Waiter};
use crate::schema::sql::TableName;
use crate::schema::{NameCase, Printer, Schema, TableDef};
use crate::state::loads::{Outcome, RequestId};
use crate::state::{Checkpoint, Requests, SharedStore};
use crate::tables::CopyContext;
use crate::tables::hold::{Arrival, Hold};
use crate::tables::ledger::{Ledger, State};
use crate::tables::model::{Column, Shape};
use crate::tables::target::Target;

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
    /// Where the poller takes requests for holds.
    folder: PathBuf,
    name_case: NameCase,
    ledger: Ledger,
    /// `None` after a failure.
    target: Option<Box<dyn Target>>,
    waiter: Waiter,
    told_at: Instant,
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
        let folder = store
            .local_folder()
            .ok_or_else(|| Error::usage(format!("a copy whose state is in {shown} cannot be verified")))?;
        let no_state = || Error::usage(format!("{shown} holds no state of a copy")).with_remedy(START_COPY);
        let no_copy = || {
            let problem = format!("{} is not that of the state in {shown}", context.config.target.describe());
            Error::usage(problem).with_remedy(START_COPY)
        };
        let stamp = Checkpoint::load(&**store)?.and_then(|saved| saved.delivered.stamp()).ok_or_else(no_state)?;
        let mut target = context.connect()?;
        let row = if Ledger::exists(&mut *target)? { ledger.position(&mut *target, false)? } else { None };
        let row = row.filter(|row| row.position.stamp.state_id == stamp.state_id).ok_or_else(no_copy)?;
        // Rows would seem to differ, and a poller of its own would load what the copy's settings keep out.
        if row.position.rules != context.config.rules {
            return Err(Error::usage(
                "the copy was last written with other filters or masks than are set here; use its settings",
            ));
        }
        Ok(Self {
            source,
            store: store.clone(),
            folder: folder.to_owned(),
            name_case: context.options.schema.name_case()?,
            ledger,
            target: Some(target),
            waiter: Waiter::new(retry, &context.options, &Default::default()),
            context,
            told_at: Instant::now(),
        })
    }

    /// The named tables, or all that either server has and the filters pass.
    pub fn tables(&mut self, named: &[TableName]) -> Result<Vec<TableName>> {
        let schema = Schema::new(self.name_case);
        let mut all: BTreeSet<_> =
            Catalog::with(&self.source, Catalog::tables)?.iter().map(|name| schema.key(name).into_owned()).collect();
        let mut target = self.take_target()?;
        for table in Ledger::tables(&mut *target)?.iter().filter(|table| table.client == self.context.config.client) {
            all.insert(table.record()?.name);
        }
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
                Err(error) if error.kind() == crate::base::error::ErrorKind::Unavailable && failures < QUIET_TRIES => {
                    failures += 1
                }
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
        let (mut hold, paused) = Hold::ask(&self.folder, &self.context.options.stop, || {
            tell_now_and_then(&mut self.told_at, "the copy to catch up")
        })?;
        let source = TableSnapshot::open(&self.source, name, paused.writer)?;
        let flaw = match hold.move_to(&source.position)? {
            Arrival::Reached(xa) => source.flaw(&xa),
            Arrival::Missed => Some("the copy could not be brought to the position of the source's snapshot"),
        };
        if let Some(flaw) = flaw {
            return Err(Error::unavailable(format!("{name} cannot be compared yet: {flaw}")));
        }
        target.begin_snapshot()?;
        let state = self.ledger.table(target, name)?.map(|record| record.state);
        let definition = match (source.definition().filter(|table| !table.sequence), state) {
            (_, Some(State::Pending { .. } | State::Loading { .. })) => return Ok(None),
            (None, None) => return Ok(Some(Reading::Nothing)),
            (None, Some(_)) => return Ok(Some(Reading::Unreadable(Difference::Orphan))),
            (Some(_), None) => return Ok(Some(Reading::Unreadable(Difference::Structure("the copy lacks it".into())))),
            (Some(definition), Some(_)) => definition,
        };
        let plan = self.plan(name, definition)?;
        let shape = Shape::of(&plan).unwrap_or_default();
        let mismatch = mismatch(target, name, &shape)?;
        hold.release()?;
        if let Some(reason) = mismatch {
            return Ok(Some(Reading::Unreadable(Difference::Structure(reason))));
        }
        let key = shape.columns_at(&shape.key).into_iter().cloned().collect();
        Sides { source, target, plan, shape, has_substitutes: !self.context.config.target.keeps_values() }
            .read(of_source, of_target, show)?;
        Ok(Some(Reading::Read(key)))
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
            let woken = Hold::ask(&self.folder, &self.context.options.stop, || {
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

/// Why the target's table cannot be read as one of this shape. Otherwise it stays as it is until the transaction ends.
fn mismatch(target: &mut dyn Target, name: &TableName, shape: &Shape) -> Result<Option<String>> {
    let found: BTreeSet<_> = target.column_names(name)?.into_iter().collect();
    let expected: BTreeSet<_> = shape.columns.iter().map(|column| target.column_name(&column.name)).collect();
    let shown = |quoted: &str| quoted.replace(char::is_control, "\u{FFFD}");
    if found.is_empty() {
        return Ok(Some("the target has no such table".into()));
    } else if let Some(column) = expected.difference(&found).next() {
        return Ok(Some(format!("the copy lacks the column {}", shown(column))));
    } else if let Some(column) = found.difference(&expected).next() {
        return Ok(Some(format!("the copy has a column {} that it should not have", shown(column))));
    }
    match target.select(name, &shape.columns.iter().collect::<Vec<_>>(), b"LIMIT 0", &mut |_| Ok(())) {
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
