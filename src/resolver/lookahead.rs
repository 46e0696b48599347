//! A second walk over the log that only notes where each table is changed.

use std::collections::HashMap;

use crate::binlog::gtid::GtidSet;
use crate::error::{Error, ErrorKind, Result};
use crate::reader::{LogReader, Outcome, ScannedTransaction, Step};
use crate::scan;
use crate::scan::ReadOptions;
use crate::scan::splitter as cut;
use crate::schema::{Context, Record};
use crate::source::{Bound, Coordinates, Position, SourceSettings};
use crate::sql::TableName;
use crate::sql::ddl::{Action, Ddl};

pub struct Lookahead {
    position: Option<Position>,
    gtids: GtidSet,
    /// The GTIDs before the first file, if the walk began there.
    pub first_gtids: Option<GtidSet>,
    /// When that file was begun.
    pub began: Option<u32>,
    /// Where the last DDL on each name ends. Names are in lower case, which errs on the side of doubt.
    changes: HashMap<TableName, Coordinates>,
    dropped_databases: HashMap<String, Coordinates>,
    /// Where the last accepted gap ends; anything may have changed in it.
    pub last_gap: Coordinates,
}

fn folded(name: &TableName) -> TableName {
    TableName::new(name.database.to_lowercase(), name.table.to_lowercase())
}

impl Lookahead {
    pub fn starting_at(position: Option<Position>, gtids: GtidSet) -> Self {
        Self {
            position,
            gtids,
            first_gtids: None,
            began: None,
            changes: HashMap::new(),
            dropped_databases: HashMap::new(),
            last_gap: (0, 0),
        }
    }

    pub fn point(&self) -> Coordinates {
        self.position.as_ref().map_or((0, 0), Position::point)
    }

    /// `(0, 0)` if there was none.
    pub fn last_change(&self, name: &TableName) -> Coordinates {
        let name = folded(name);
        let points = [self.changes.get(&name), self.dropped_databases.get(&name.database)];
        points.into_iter().flatten().copied().fold(self.last_gap, Coordinates::max)
    }

    pub fn last_change_of(&self, record: &Record) -> Coordinates {
        match record {
            Record::Table { name, .. } | Record::Lineage { name, .. } => self.last_change(name),
            Record::Database { name, .. } => self.last_change(&TableName::new(name, "")),
            _ => (0, 0),
        }
    }

    /// Walks on to `until`, or to the end, and returns whether it got there. Damage ahead only ends the walk: the
    /// scan delivers what lies before it, and then reports it.
    pub fn advance(
        &mut self,
        settings: &SourceSettings,
        reading: &ReadOptions,
        until: Option<&Bound>,
        mut visit: impl FnMut(&Ddl, &Context, Coordinates),
    ) -> Result<bool> {
        let is_there = |position: &Option<Position>, gtids: &GtidSet| match until {
            Some(Bound::Offset(log, offset)) => position.as_ref().is_some_and(|at| at.point() >= (log.number, *offset)),
            Some(Bound::Gtids(last)) => gtids.first_missing(last).is_none(),
            _ => false,
        };
        if is_there(&self.position, &self.gtids) {
            return Ok(true);
        }
        let mut rules = reading.rules.clone();
        (rules.resumes_by_gtid, rules.hand_picked) = (false, false);
        let mut source = settings.open();
        let mut walk = || {
            let listing = source.list(self.position.as_ref().map(|position| &position.log))?;
            let (mut walker, mut group) = (
                LogReader::new(&mut *source, &listing, &rules, self.position.clone(), self.gtids.clone()),
                ScannedTransaction::default(),
            );
            loop {
                let step = walker.next(&mut group)?;
                match step {
                    _ if reading.stop.is_requested() => return Err(Error::stopped()),
                    Step::Transaction
                        if until.is_some_and(|until| scan::is_past(until, &group, &walker.gtids)) =>
                    {
                        return Ok(true);
                    }
                    Step::Transaction => {
                        if group.has_ddl && group.outcome == Outcome::Committed {
                            let end = (group.commit.file, group.commit.offset);
                            cut::each_ddl(&walker.spans(&group), |ddl, context| {
                                self.note(&ddl.action, end);
                                visit(ddl, context, end);
                            })?;
                        }
                        walker.pass(&group);
                    }
                    Step::Moved | Step::End => {}
                }
                self.position.clone_from(&walker.position);
                self.gtids.clone_from(&walker.gtids);
                self.began = self.began.or(walker.notes.file_time);
                self.first_gtids = self.first_gtids.take().or(walker.notes.gtid_list.take());
                if std::mem::take(&mut walker.notes.lost) {
                    self.last_gap = self.point();
                }
                if matches!(step, Step::End) {
                    return Ok(matches!(until, None | Some(Bound::Time(_))) || is_there(&self.position, &self.gtids));
                }
            }
        };
        match walk() {
            Err(error) if matches!(error.kind(), ErrorKind::Lasting | ErrorKind::Usage) => Ok(false),
            outcome => outcome,
        }
    }

    fn note(&mut self, action: &Action, end: Coordinates) {
        self.changes.extend(action.touches().iter().map(|name| (folded(name), end)));
        if let Action::DropDatabase(name) | Action::CreateDatabase { name, or_replace: true, .. } = action {
            self.dropped_databases.insert(name.to_lowercase(), end);
        }
    }
}
