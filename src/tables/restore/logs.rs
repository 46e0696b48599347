//! The logs from the dump's place on, with the proofs that they belong to it and reach the end that is asked for.

use std::sync::Arc;

use super::request::Request;
use crate::base::error::{Cause, Error, Remedy, Result};
use crate::binlog::event::{Role, kind};
use crate::binlog::position::{BinlogName, Bookmark, Bound, Position, local_time};
use crate::input::options::ReadOptions;
use crate::input::reader::EventCursor;
use crate::pipeline::driver::{Driver, Start};
use crate::pipeline::load::DumpFile;
use crate::pipeline::scan::{ChunkSizer, EmitScanItem};
use crate::schema::{Record, Schema, SchemaHistory};
use crate::state::ResumePoint;

const GIVE_OWN_LOGS: Remedy = Remedy::new(
    "Give the logs of the server that was dumped, from the dump on; `binferry files` shows what they cover",
);

const END_EARLIER: Remedy =
    Remedy::new("A restore passes over nothing. Bring the logs back whole, or end before that with --to");

/// A part of the log that can be read again and again.
pub struct Span {
    pub start: ResumePoint,
    pub until: Option<Bound>,
}

impl Span {
    /// Reads up to the dump's place.
    pub fn find(request: &Request, dump: Option<&DumpFile>) -> Result<Self> {
        let from = match dump {
            Some(dump) => Some(dump.place.bound().or(request.from.clone()).ok_or_else(|| {
                Error::usage("the dump does not say where in the log it was taken; give that with --from FILE:OFFSET, and make dumps with --master-data=2")
            })?),
            None => request.from.clone(),
        };
        if dump.is_some() && matches!(from, Some(Bound::Time(_))) {
            return Err(Error::usage(
                "--from: a time does not say exactly where a dump was taken; give FILE:OFFSET or GTIDs",
            ));
        }
        let new_driver =
            || Driver::new(&request.logs, &request.options, from.clone().map(Start::At)).stopping_at_start();
        // Older files matter only for the rows of prepared XA transactions, and for masks.
        let mut start = match read_to_start(request, new_driver(), from.as_ref(), dump) {
            Err(error) if *error.cause() == Cause::UnreadableLog && request.options.policy.masks.is_empty() => {
                read_to_start(request, new_driver().beginning_in_file_of_start(), from.as_ref(), dump)?
            }
            outcome => outcome?,
        };
        if let Some(dump) = dump {
            start.schema = with_definitions(&start.schema, &dump.schema);
        }
        start.records.clear();
        start.is_new_history = false;
        Ok(Self { start, until: request.to.clone() })
    }

    pub fn driver(&self, request: &Request, options: &ReadOptions) -> Driver {
        // A transaction of a GTID domain that has come to its end is passed over, and does not end the scan.
        let mut options = options.clone();
        Arc::make_mut(&mut options.policy).requires_certainty = false;
        Driver::new(&request.logs, &options, None).until(self.until.clone())
    }

    /// Returns where it has ended.
    pub fn read(
        &self,
        request: &Request,
        driver: &mut Driver,
        sizer: &ChunkSizer,
        emit: EmitScanItem,
    ) -> Result<Bookmark> {
        let mut reached = self.start.clone();
        let listing = driver.list(reached.position())?;
        if let Err(error) = driver.scan_all(listing, &mut reached, sizer, emit) {
            // The scan ends only at a transaction that is past the end, so it can meet a gap before that.
            let has_ended = match (&self.until, reached.position()) {
                _ if *error.cause() != Cause::UnreadableLog => return Err(error),
                (Some(Bound::Time(time)), Some(position)) => {
                    survey_file(request, driver, &position.log, position.offset)
                        .is_ok_and(|part| i64::from(part.time) >= *time)
                }
                (until, _) => until.as_ref().is_some_and(|until| until.is_reached_by(&reached.progress.bookmark)),
            };
            if !has_ended {
                return Err(error.with_remedy(END_EARLIER));
            }
        }
        Ok(reached.progress.bookmark)
    }

    /// Call this after the first read. Later ones end where it has, though the log may grow.
    pub fn settle_end(&mut self, request: &Request, driver: &mut Driver, reached: &Bookmark) -> Result<()> {
        let Some(position) = &reached.position else { return Ok(()) };
        // After a failover, two servers can have given the same number to different transactions.
        if let Some(to @ Bound::Gtids(gtids)) = &request.to
            && to.is_reached_by(reached)
            && let Some(other) = reached.gtids.not_included(gtids).next()
        {
            return Err(Error::usage(format!(
                "--to {other}: the logs come to {} without that transaction; check its server id. If a failover lost it, \
                 give the former primary's logs alone",
                reached.gtids
            )));
        }
        match (&request.to, driver.has_met_bound()) {
            (Some(Bound::Time(time)), true) => return require_times_in_order(request, driver, position, *time),
            (_, true) => return Ok(()),
            _ => {}
        }
        let short = |to: &Bound| {
            Error::usage(format!("the logs end at {reached}, before --to {to}; add the later ones, or leave --to out"))
        };
        match &request.to {
            Some(to @ Bound::Time(time)) => {
                let last = survey_file(request, driver, &position.log, u64::MAX)?;
                if i64::from(last.time) < *time && last.is_closed {
                    return Err(short(to));
                } else if i64::from(last.time) < *time {
                    log::warn!(
                        "the newest log has nothing after {}; if it is a copy, the server may have written more before --to",
                        local_time(last.time)
                    );
                }
            }
            Some(to) if !to.is_reached_by(reached) => return Err(short(to)),
            Some(Bound::Gtids(_)) => return Ok(()),
            _ => {}
        }
        self.until = Some(Bound::Offset(position.log.clone(), position.offset));
        Ok(())
    }
}

fn read_to_start(
    request: &Request,
    driver: Driver,
    from: Option<&Bound>,
    dump: Option<&DumpFile>,
) -> Result<ResumePoint> {
    // Only the scan can tell whether a time lies before GTIDs.
    let until = request.to.clone().filter(|to| matches!((to, from), (Bound::Time(_), Some(Bound::Gtids(_)))));
    let mut driver = driver.until(until);
    let mut point = ResumePoint::empty(request.options.schema.name_case()?);
    let listing = driver.list(None)?;
    request.logs.require_logs(&listing)?;
    if let Some(from) = from.filter(|_| dump.is_some() && listing.require_start(from).is_err()) {
        return Err(foreign(from, "the logs do not have that file"));
    }
    let scanned = driver.scan_all(listing, &mut point, &ChunkSizer::single_threaded(), &mut |_| Ok(()));
    // What goes wrong past the start may lie past the end too.
    if let Err(error) = scanned
        && !from.is_some_and(|from| from.is_reached_by(&point.progress.bookmark))
    {
        return Err(if *error.cause() == Cause::UnreadableLog { error.with_remedy(GIVE_OWN_LOGS) } else { error });
    }
    if let (Some(dump), Some(from)) = (dump, from) {
        require_place(request, &driver, from, &point.progress.bookmark)?;
        dump.require_own_log(&point.progress.bookmark)?;
        point.progress.start.take_if(|start| matches!(start, Bound::Offset(..)));
    }
    Ok(point)
}

fn foreign(from: &Bound, problem: &str) -> Error {
    Error::usage(format!("the dump was taken at {from}, and {problem}")).with_remedy(GIVE_OWN_LOGS)
}

/// Fails unless the dump's place is one of these logs, and the end does not lie before it.
fn require_place(request: &Request, driver: &Driver, from: &Bound, reached: &Bookmark) -> Result<()> {
    let mut is_too_early = match (&request.to, from) {
        (Some(Bound::Time(_)), Bound::Gtids(_)) => driver.has_met_bound() && !from.is_reached_by(reached),
        (Some(Bound::Gtids(to)), _) => to.missing(&reached.gtids).any(|later| to.has_stream_of(&later)),
        (Some(Bound::Offset(log, offset)), Bound::Offset(own, start)) => {
            !driver.has_histories() && log.at(*offset) < own.at(*start)
        }
        _ => false,
    };
    if let Bound::Offset(log, offset) = from {
        // From the very end of a history, the scan has gone on into the next.
        let mut at_place = Driver::new(&request.logs, &request.options, Some(Start::At(from.clone())));
        at_place.list(None)?;
        let before = survey_file(request, &mut at_place, log, *offset)?;
        if !before.ends_between_transactions {
            return Err(foreign(from, "no transaction ends there in these logs"));
        }
        is_too_early |= matches!(request.to, Some(Bound::Time(time)) if time < before.time.into());
    } else if !is_too_early && !from.is_reached_by(reached) {
        return Err(foreign(from, &format!("the logs go only to {reached}")));
    }
    match request.to.as_ref().filter(|_| is_too_early) {
        Some(to) => {
            Err(Error::usage(format!("--to {to} lies before the dump, which was taken at {from}; give an older dump")))
        }
        None => Ok(()),
    }
}

#[derive(Default)]
struct FilePart {
    /// The latest of its events.
    time: u32,
    is_closed: bool,
    ends_between_transactions: bool,
}

/// Goes through a file's events up to an offset.
fn survey_file(request: &Request, driver: &mut Driver, log: &BinlogName, end: u64) -> Result<FilePart> {
    let mut events = EventCursor::open(driver.source(), log, &request.options.reader.keys)?;
    let mut part = FilePart { is_closed: !events.description.in_use, ..FilePart::default() };
    let mut has_gtid_events = false;
    loop {
        events.fetch_next(driver.source())?;
        let Some((offset, event)) = events.next_event()? else { return Ok(part) };
        if offset >= end {
            // Old logs have no GTID events, so a transaction may begin with a query.
            let begins = event.header.role() == Role::Query && !has_gtid_events;
            let is_outside = begins || matches!(event.header.role(), Role::Gtid | Role::Housekeeping | Role::Format);
            part.ends_between_transactions = is_outside && (offset == end || part.time == 0);
            return Ok(part);
        }
        has_gtid_events |= event.header.role() == Role::Gtid;
        part.time = part.time.max(event.header.timestamp);
        part.is_closed |= matches!(event.header.kind, kind::ROTATE | kind::STOP);
        part.ends_between_transactions = offset + u64::from(event.header.length) == end;
    }
}

/// The scan ends at the first transaction with a later time, and a session can give its own any time.
fn require_times_in_order(request: &Request, driver: &mut Driver, end: &Position, time: i64) -> Result<()> {
    const MOST_DISORDER_SECONDS: i64 = 3600;
    let mut events = EventCursor::open(driver.source(), &end.log, &request.options.reader.keys)?;
    let mut first_time = None;
    // What lies past the end need not be whole.
    while events.fetch_next(driver.source()).is_ok()
        && let Ok(Some((offset, event))) = events.next_event()
    {
        let own = i64::from(event.header.timestamp);
        if offset >= end.offset && matches!(event.header.role(), Role::Xid | Role::Query) {
            let first = *first_time.get_or_insert(own);
            if own <= time && own + MOST_DISORDER_SECONDS < first {
                return Err(Error::usage(format!(
                    "the transaction at {}:{} is dated {}, and the one at offset {offset} is from before --to; give --to as GTIDs or FILE:OFFSET",
                    end.log,
                    end.offset,
                    Bound::Time(first)
                )));
            }
        }
    }
    Ok(())
}

/// The dump has the last word. The log's DDL may still know a label that the dump has lost.
fn with_definitions(logged: &Schema, dumped: &Schema) -> Arc<Schema> {
    let mut history = SchemaHistory::new(logged.clone());
    for record in dumped.records() {
        match &record {
            Record::Table { name, .. } => {
                let known =
                    logged.table(name).map(|known| Record::Table { name: name.clone(), definition: known.clone() });
                history.record(record);
                known.into_iter().for_each(|known| history.complete_with(known));
            }
            _ => history.complete_with(record),
        }
    }
    history.schema().clone()
}
