//! Gathers the events of one transaction, and finds how it ends.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use crate::binlog::charset::general_ci_weight;
use crate::binlog::event::{Event, Header, Role};
use crate::binlog::format::Flavour;
use crate::binlog::gtid::{GtidEvent, XaPrepare};
use crate::binlog::position::Coordinates;
use crate::binlog::query::Query;
use crate::binlog::{Decoded, Malformed, little_endian};
use crate::change::Transaction;
use crate::input::source::{PageCursor, Segment, SegmentRange};
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Committed,
    /// These three name an XA transaction.
    Prepared(String),
    XaCommit(String),
    XaRollback(String),
    /// The start or the rollback of a two-phase ALTER, or a transaction whose start is in no file at hand.
    Void,
}

#[derive(Default)]
pub struct ScannedTransaction {
    pub is_open: bool,
    /// Where its first event is.
    pub start: Coordinates,
    /// Its events in segments before the present one.
    pub earlier: Vec<SegmentRange>,
    /// Its events in the present segment.
    pub range: Range<u64>,
    /// The events that follow those, if it was compressed.
    pub unpacked: Option<SegmentRange>,
    pub transaction: Transaction,
    /// The server on which it first ran.
    pub server_id: u32,
    /// That of its last query.
    pub last_thread_id: u32,
    pub outcome: Outcome,
    /// In order, and not overlapping.
    pub undone: Vec<Range<u32>>,
    pub has_ddl: bool,
    /// Some of its changes are logged as text.
    pub has_statements: bool,
    /// The descriptions of table maps that no earlier transaction had, if the reader looks for them.
    pub new_maps: Vec<Vec<u8>>,
    /// Which of the forerunner's stretches it starts in.
    pub stretch: u64,
    /// It has only rows with plain texts, of tables that earlier transactions of its stretch had.
    pub is_like_earlier: bool,
    events: u32,
    standalone: bool,
    savepoints: Vec<Savepoint>,
}

/// The log never says that one was released, so each is kept as small as it can be.
struct Savepoint {
    name_hash: u64,
    /// The index of the first event after it.
    next_event: u32,
}

/// What the reading of a statement needs to know of the server that logged it.
#[derive(Clone, Copy)]
pub struct Server {
    pub flavour: Flavour,
    pub ignores_accents: bool,
}

impl Server {
    /// Equal for the savepoint names that the server takes as the same.
    fn name_hash(self, name: &str) -> u64 {
        let key: String = if self.ignores_accents {
            name.chars().map(general_ci_weight).collect()
        } else {
            name.chars().flat_map(char::to_lowercase).collect()
        };
        BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
    }
}

impl ScannedTransaction {
    #[inline]
    pub fn begin(&mut self, start: Coordinates, opening: GtidEvent) {
        self.earlier.clear();
        self.unpacked = None;
        self.undone.clear();
        self.new_maps.clear();
        self.savepoints.clear();
        self.is_open = true;
        self.start = start;
        self.range = start.offset..start.offset;
        self.events = 0;
        self.has_ddl = false;
        self.has_statements = false;
        self.is_like_earlier = false;
        self.transaction = Transaction {
            gtid: opening.gtid,
            thread_id: opening.thread_id,
            commit_micros: opening.commit_micros,
            ..Transaction::default()
        };
        self.outcome = if opening.without_effect { Outcome::Void } else { Outcome::Committed };
        self.standalone = opening.standalone;
    }

    /// Takes an event of the open transaction, and returns whether it was the last. Only events that decide something are
    /// verified here; the workers verify the rest.
    #[inline(always)]
    pub fn feed(&mut self, event: &Event, role: Role, server: Server, inflated: &mut Vec<u8>) -> Decoded<bool> {
        self.count_event()?;
        match role {
            Role::Xid => {
                event.verify()?;
                self.transaction.xid = Some(little_endian(event.body.get(..8).ok_or(Malformed::TOO_SHORT)?));
                Ok(true)
            }
            Role::XaPrepare => {
                event.verify()?;
                let prepare = XaPrepare::parse(event.body)?;
                if !prepare.one_phase {
                    self.end_as(Outcome::Prepared(prepare.xid));
                }
                Ok(true)
            }
            Role::Query => self.feed_query(event, server, inflated),
            _ => Ok(false),
        }
    }

    /// For an event that decides nothing.
    #[inline(always)]
    pub fn count_event(&mut self) -> Decoded<()> {
        self.events = self.events.checked_add(1).ok_or(Malformed::new("a transaction has over four billion events"))?;
        Ok(())
    }

    /// Of its events in the present segment, inflated.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start + self.unpacked.as_ref().map_or(0, SegmentRange::bytes)
    }

    fn end_as(&mut self, outcome: Outcome) {
        if self.outcome != Outcome::Void {
            self.outcome = outcome;
        }
    }

    fn roll_back_to(&mut self, name_hash: u64) {
        // A savepoint from before the first change is not logged.
        let found = self.savepoints.iter().rposition(|savepoint| savepoint.name_hash == name_hash);
        let since = found.map_or(0, |index| self.savepoints[index].next_event);
        self.savepoints.truncate(found.map_or(0, |index| index + 1));
        self.undone.truncate(self.undone.partition_point(|range| range.start < since));
        self.undone.push(since..self.events);
    }

    fn feed_query(&mut self, event: &Event, server: Server, inflated: &mut Vec<u8>) -> Decoded<bool> {
        let query = Query::parse(event, inflated)?;
        self.last_thread_id = query.thread_id;
        if !self.standalone && Statement::is_plainly_change(query.sql) {
            self.has_statements = true;
            return Ok(false);
        }
        let dialect = Dialect::of(&query, &query.session(), server.flavour, !self.standalone);
        let statement = Statement::classify(Cursor::new(query.sql, dialect, query.database));
        if self.standalone || !matches!(statement, Statement::Change(_)) {
            event.verify()?;
        }
        match statement {
            Statement::Begin => {
                self.standalone = false;
                self.transaction.thread_id = Some(query.thread_id);
            }
            Statement::Commit => return Ok(true),
            Statement::Rollback => {
                self.undone.clear();
                self.undone.push(0..self.events);
                return Ok(true);
            }
            Statement::Savepoint(name) => {
                self.savepoints.push(Savepoint { name_hash: server.name_hash(&name), next_event: self.events });
            }
            Statement::RollbackTo(name) => self.roll_back_to(server.name_hash(&name)),
            Statement::XaCommit(xid) => {
                // With events of its own, it is a commit in one phase.
                if self.events <= 2 {
                    self.end_as(Outcome::XaCommit(xid));
                }
                return Ok(true);
            }
            Statement::XaRollback(xid) => {
                self.end_as(Outcome::XaRollback(xid));
                return Ok(true);
            }
            Statement::Definition(_) => {
                self.has_ddl = true;
                self.transaction.creates_from_query = !self.standalone;
            }
            Statement::Change(_) => self.has_statements = true,
            Statement::Inert => {}
        }
        Ok(self.standalone)
    }
}

/// Which events of a transaction are looked at, beside those that decide something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attention {
    None,
    Maps,
    MapsAndTexts,
}

/// Moves `offset` past the events of the open transaction that decide nothing, and returns the next one's header.
///
/// Most events go no further than this loop. On its own it keeps its state in registers.
#[inline(never)]
pub fn pass_data(
    segment: &Segment,
    offset: &mut u64,
    pages: &mut PageCursor,
    scanned: &mut ScannedTransaction,
    attention: Attention,
) -> Decoded<Option<Header>> {
    while let Some(header) = segment.header(*offset)? {
        pages.follow(&segment.mapping, *offset);
        pages.look_ahead(&segment.mapping, *offset);
        let role = header.role();
        let is_only_data = role == Role::Rows
            || role == Role::Annotation && attention != Attention::MapsAndTexts
            || role == Role::TableMap && attention == Attention::None;
        if !is_only_data || !scanned.is_open {
            return Ok(Some(header));
        }
        scanned.count_event()?;
        *offset += u64::from(header.length);
    }
    Ok(None)
}
