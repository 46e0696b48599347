//! Takes a pass's results in order, and decides when the target commits.
//!
//! A commit lies only at a resume point, so it holds whole transactions. The checkpoint is saved after it. A crash
//! between the two leaves the target ahead, and the next run passes over what that has.

use std::time::{Duration, Instant};

use super::apply::{Applier, Identity, LoadPlanner, Outcome, Rejection, Setback};
use super::context::CopyContext;
use super::feed::{Instruction, TableEffect};
use super::ledger::State;
use super::remedy::USE_OWN_KIND;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::random;
use crate::binlog::position::Coordinates;
use crate::change::Operation;
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::destination::{Destination, WantedLoad};
use crate::pipeline::message::Batch;
use crate::pipeline::metrics::Tally;
use crate::pipeline::retry::{RetryPolicy, Waiter};
use crate::pipeline::workers::BatchConsumer;
use crate::schema::Record;
use crate::schema::sql::TableName;
use crate::state::{Delivered, ResumePoint, Stamp};

/// While there is more to apply, the source's transactions are joined for this long.
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

const RESTORE_COMMIT_INTERVAL: Duration = Duration::from_secs(5);

pub struct Copier {
    checkpointer: Checkpointer,
    context: CopyContext,
    waiter: Waiter,
    identity: Identity,
    /// `None` after a failure, which has rolled back all that was not committed.
    open: Option<Open>,
    /// What has ended the pass, until the next begins.
    setback: Option<Setback>,
    /// What the next session must see to first.
    rejection: Option<Rejection>,
    planner: LoadPlanner,
}

struct Open {
    session: Applier,
    /// The target has the changes up to here, and the stream is not there yet.
    ahead_at: Option<Coordinates>,
    uncommitted: Uncommitted,
}

#[derive(Default)]
struct Uncommitted {
    points: Vec<ResumePoint>,
    /// Changes of the log have come since the last of those.
    has_tail: bool,
    /// The steps of a DDL statement that may have more.
    steps: Vec<TableEffect>,
    since: Option<Instant>,
    tally: Tally,
}

impl Open {
    fn is_at_resume_point(&self) -> bool {
        !self.uncommitted.has_tail && self.uncommitted.steps.is_empty() && !self.session.is_repairing()
    }
}

impl Copier {
    pub fn new(context: CopyContext, checkpointer: Checkpointer, waiter: Waiter) -> Self {
        let stamp = checkpointer.delivered().stamp().unwrap_or_else(Stamp::fresh);
        let identity = Identity { stamp, run: random::id(), has_claimed: false };
        Self {
            checkpointer,
            context,
            waiter,
            identity,
            open: None,
            setback: None,
            rejection: None,
            planner: LoadPlanner::default(),
        }
    }

    /// It has connected, saves nothing, and tries nothing again.
    pub fn restoring(context: CopyContext, start: ResumePoint) -> Result<Self> {
        let session = Applier::connect(&context, &Stamp::fresh(), start.schema.clone())?;
        let checkpointer = Checkpointer::new(None, start, Delivered::default(), context.options.clock.clone());
        let waiter = Waiter::new(RetryPolicy::default(), &context.options, &context.metrics);
        let open = Some(Open { session, ahead_at: None, uncommitted: Uncommitted::default() });
        Ok(Self { open, ..Self::new(context, checkpointer, waiter) })
    }

    /// Commits, if the pass has come to its end.
    pub fn end_restore(mut self, pass: Result<()>) -> Result<Applier> {
        pass?;
        self.guarded(Self::commit)?;
        self.open.map(|open| open.session).ok_or_else(ended)
    }

    fn ensure_open(&mut self) -> Outcome<()> {
        if let Some(open) = &mut self.open {
            return Ok(open.session.ping()?);
        }
        self.checkpointer.prove_lease()?;
        // The state's id must be on record before the target has it.
        self.save()?;
        let confirmed = self.checkpointer.confirmed();
        let mut session = Applier::connect(&self.context, &self.identity.stamp, confirmed.schema.clone())?;
        session.take_position(&mut self.identity)?;
        self.checkpointer.prove_lease()?;
        if let Some(rejection) = &self.rejection {
            session.distrust(rejection)?;
            session.commit()?;
            self.rejection = None;
        }
        let stored = session.position.clone();
        let has_more = stored.stamp.commits > self.identity.stamp.commits;
        let is_elsewhere = has_more && stored.stamp.history != self.identity.stamp.history;
        let can_tell_by_gtid =
            self.context.options.reader.resumes_by_gtid && !stored.gtids.is_empty() && stored.cluster_place.is_none();
        let ahead_at = match coordinates_of(confirmed) {
            _ if !has_more => None,
            Some(ours) if !is_elsewhere => Some(stored.coordinates).filter(|&theirs| theirs > ours),
            // No change lies before this, so the scan alone passes over what the target has.
            Some(_) if can_tell_by_gtid => Some(Coordinates::ORIGIN),
            _ => {
                session.reload_all("the state is older than the target, and does not tell which changes that has");
                session.commit()?;
                None
            }
        };
        self.context.metrics.lock().parked = session.describe_parked();
        self.open = Some(Open { ahead_at, session, uncommitted: Uncommitted::default() });
        Ok(())
    }

    /// Call this when it has failed. Returns once another pass may try, or with the error if none may.
    fn mend(&mut self) -> Result<()> {
        let Some(setback) = self.setback.take() else { return Ok(()) };
        self.save()?;
        let rejection = match setback {
            Setback::Failed(error) => return self.waiter.pause_after(error),
            Setback::Rejected(rejection) => rejection,
        };
        let now = self.context.options.clock.now();
        rejection.tables.iter().for_each(|name| self.planner.note_parked(name, now));
        self.rejection = Some(rejection);
        Ok(())
    }

    /// Any failure ends the session, and is kept for `recover`.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Result<T> {
        work(self).map_err(|setback| {
            let error = match &setback {
                Setback::Failed(error) => error.clone(),
                Setback::Rejected(Rejection { tables, reason, .. }) if self.context.is_restore() => {
                    let names: Vec<_> = tables.iter().map(ToString::to_string).collect();
                    let place = self.open.as_ref().map(|open| open.session.place.to_string()).unwrap_or_default();
                    Error::lasting(format!(
                        "{} cannot be restored: {place}, the target has refused a change: {reason}",
                        names.join(" and ")
                    ))
                    .with_remedy(USE_OWN_KIND)
                }
                Setback::Rejected(rejection) => {
                    Error::unavailable(format!("the target refused a change: {}", rejection.reason))
                }
            };
            self.open = None;
            self.setback = Some(setback);
            error
        })
    }

    fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().ok_or_else(ended)
    }

    fn save(&mut self) -> Result<()> {
        self.checkpointer.save(Some(serde_json::json!(self.identity.stamp)))
    }

    /// Call this only at a resume point.
    fn commit(&mut self) -> Outcome<()> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let Uncommitted { points, since, tally, .. } = std::mem::take(&mut open.uncommitted);
        let session = &mut open.session;
        let is_new_history = points.iter().any(|point| point.is_new_history);
        let history = if is_new_history { Some(random::number() as u32) } else { self.identity.stamp.history };
        if session.needs_commit() {
            if open.ahead_at.is_none() {
                session.position.advance(points.last().unwrap_or(self.checkpointer.confirmed()));
                session.position.stamp.history = history;
            }
            let has_changed_tables = session.has_changed_tables();
            session.commit()?;
            if has_changed_tables {
                self.context.metrics.lock().parked = session.describe_parked();
            }
            self.waiter.succeeded();
        }
        if open.ahead_at.is_none() {
            self.identity.stamp.commits = session.position.stamp.commits;
        }
        self.identity.stamp.history = history;
        for point in points {
            self.checkpointer.confirm_resume_point(point);
        }
        self.checkpointer.count_confirmed(tally.messages, tally.event_time);
        let mut metrics = self.context.metrics.lock();
        metrics.note_position(self.checkpointer.confirmed().position());
        if let Some(since) = since.filter(|_| tally.messages > 0) {
            metrics.count_committed(&tally, self.context.options.clock.since(since));
        }
        drop(metrics);
        if self.checkpointer.is_due() {
            self.save()?;
        }
        Ok(())
    }

    fn take_batch(&mut self, batch: &Batch) -> Outcome<()> {
        let ahead_at = self.open()?.ahead_at;
        let is_applied =
            |index: &usize| !batch.envelope(*index).is_loaded && Some(batch.transaction(*index).end) <= ahead_at;
        let first = (0..batch.len()).take_while(is_applied).count();
        let mut index = first;
        while index < batch.len() {
            if batch.envelope(index).operation != Operation::Ddl {
                self.run_ddl()?;
            }
            let rows = (index..batch.len()).take_while(|&index| !batch.envelope(index).from_statement).count();
            let open = self.open()?;
            if rows == 0 {
                if !batch.envelope(index).is_loaded {
                    open.session.place.note(batch.transaction(index));
                }
                self.take_instruction(batch.table(index), Instruction::read(batch.body(index))?)?;
            } else if batch.envelope(index).is_loaded {
                open.session.load_rows(batch)?;
            } else {
                open.uncommitted.has_tail = true;
                open.session.apply_rows(batch, index..index + rows)?;
            }
            index += rows.max(1);
        }
        if first < batch.len() {
            let now = self.context.options.clock.now();
            let uncommitted = &mut self.open()?.uncommitted;
            uncommitted.since.get_or_insert(now);
            uncommitted.tally.add(batch, first);
        }
        Ok(())
    }

    fn take_instruction(&mut self, name: &TableName, instruction: Instruction) -> Outcome<()> {
        if matches!(instruction, Instruction::BeginLoad { .. } | Instruction::EndLoad) {
            self.commit_before_ddl()?;
        }
        let Open { session, uncommitted, .. } = self.open()?;
        uncommitted.has_tail |= matches!(instruction, Instruction::Truncate | Instruction::Statement);
        match instruction {
            Instruction::Ddl(step) => uncommitted.steps.push(*step),
            Instruction::Truncate => session.truncate(&session.schema.key(name))?,
            Instruction::Statement => session.pass_over_statement(&session.schema.key(name)),
            Instruction::BeginLoad { shape, cascades, remakes_table } => {
                session.begin_load(name, *shape, cascades, remakes_table)?
            }
            Instruction::EndLoad => {
                session.end_load(name)?;
                if session.state_of(name) == Some(State::Complete) {
                    self.planner.note_ended(name, self.context.options.clock.now());
                }
            }
            Instruction::BeginRepair(condition) => session.begin_repair(name, &condition)?,
            Instruction::EndRepair => session.end_repair(),
        }
        Ok(())
    }

    /// DDL may commit by itself. The scan puts a resume point before it.
    fn commit_before_ddl(&mut self) -> Outcome<()> {
        if !self.open()?.is_at_resume_point() {
            return Err(Error::lasting(
                "the log has DDL after rows of the same transaction, which a copy cannot follow",
            )
            .into());
        }
        self.commit()
    }

    fn run_ddl(&mut self) -> Outcome<()> {
        let steps = std::mem::take(&mut self.open()?.uncommitted.steps);
        if steps.is_empty() {
            return Ok(());
        }
        self.commit_before_ddl()?;
        let open = self.open()?;
        open.uncommitted.has_tail = true;
        open.session.apply_ddl(steps)
    }

    fn take_resume_point(&mut self, point: ResumePoint) -> Outcome<()> {
        self.run_ddl()?;
        // Coordinates mean nothing across histories, and a first start may not come to the same place twice. So the
        // checkpoint must have such a point before the target commits anything after it.
        let must_save = point.is_new_history || self.checkpointer.confirmed().position().is_none();
        let open = self.open()?;
        open.uncommitted.has_tail = false;
        open.session.give_up_repair();
        open.session.schema = point.schema.clone();
        point.position().into_iter().for_each(|position| open.session.place.enter(&position.log.name));
        if point.records.iter().any(|record| matches!(record, Record::Forget)) {
            open.session.reload_all("changes are missing from the log");
        }
        if point.is_new_history {
            self.commit()?;
        }
        let now = self.context.options.clock.now();
        let interval = if self.context.is_restore() { RESTORE_COMMIT_INTERVAL } else { COMMIT_INTERVAL };
        let open = self.open()?;
        open.ahead_at.take_if(|ahead_at| point.is_new_history || coordinates_of(&point) >= Some(*ahead_at));
        open.uncommitted.points.push(point);
        let is_due = now - *open.uncommitted.since.get_or_insert(now) >= interval;
        if must_save || is_due || open.session.has_changed_tables() {
            self.commit()?;
        }
        if must_save {
            self.save()?;
        }
        Ok(())
    }
}

fn ended() -> Error {
    Error::unavailable("the target's session has ended")
}

fn coordinates_of(point: &ResumePoint) -> Option<Coordinates> {
    point.position().map(|position| position.coordinates())
}

impl BatchConsumer for Copier {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        if self.context.options.stop.is_requested() {
            return Err(Error::stopped());
        }
        self.guarded(|this| this.take_batch(&batch))
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        self.guarded(|this| this.take_resume_point(point))
    }

    fn idle(&mut self) -> Result<()> {
        if self.context.options.stop.is_requested() {
            // The scan may be stuck in a call to a remote source, so the position is saved without waiting for it.
            self.shut_down()?;
            return Err(Error::stopped());
        }
        if self.open.as_ref().is_some_and(Open::is_at_resume_point) { self.guarded(Self::commit) } else { Ok(()) }
    }
}

impl Destination for Copier {
    fn checkpointer(&self) -> &Checkpointer {
        &self.checkpointer
    }

    fn connect(&mut self) -> Result<()> {
        while self.guarded(Self::ensure_open).is_err() {
            self.mend()?;
        }
        Ok(())
    }

    /// After a failover, only GTIDs tell what the target has already.
    fn begin_pass(&mut self, resumes_by_gtid: bool) -> ResumePoint {
        let mut start = self.checkpointer.begin_pass(resumes_by_gtid);
        if let Some(open) = self.open.as_ref().filter(|open| resumes_by_gtid && open.ahead_at.is_some())
            && !start.progress.bookmark.all_read().includes_all(&open.session.position.gtids)
        {
            start.progress.sent_elsewhere.merge(&open.session.position.gtids);
            start.progress.sent_in_cluster = open.session.position.cluster_place;
        }
        start
    }

    /// Commits and saves. If the pass has ended inside a transaction, it rolls back instead.
    fn drain(&mut self) -> Result<()> {
        self.open.take_if(|open| !open.is_at_resume_point());
        self.guarded(Self::commit)?;
        if let Some(open) = &mut self.open {
            open.session.rest();
            self.waiter.succeeded();
        }
        self.save()
    }

    fn shut_down(&mut self) -> Result<()> {
        match self.drain() {
            // What is not committed is applied by the next run.
            Err(error) if error.kind() == ErrorKind::Unavailable => self.save()?,
            drained => drained?,
        }
        self.open = None;
        Ok(())
    }

    fn has_failed(&self) -> bool {
        self.setback.is_some()
    }

    fn is_level(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.ahead_at.is_none())
    }

    /// It has rolled back, so the changes must come again.
    fn recover(&mut self) -> Result<bool> {
        if self.has_failed() { self.mend().map(|()| true) } else { Ok(false) }
    }

    fn has_given_up_load(&self, table: &TableName, has_begun: bool) -> bool {
        let state = self.open.as_ref().and_then(|open| open.session.state_of(table));
        state.is_some_and(|state| state == State::Parked || has_begun && state.is_pending())
    }

    fn wanted_load(&mut self) -> Result<WantedLoad> {
        self.guarded(|this| {
            let open = this.open.as_mut().ok_or_else(ended)?;
            let request = open.session.next_load(&mut this.planner)?;
            this.context.metrics.lock().parked = open.session.describe_parked();
            this.commit()?;
            this.open()?.session.rest();
            Ok(request.map_or(WantedLoad::Nothing, WantedLoad::Table))
        })
    }
}
