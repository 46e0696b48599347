//! Fixes what a reader will see, and finds where in the log that is.

use super::connection::{Attempt, LoadConnection, Setback};
use super::table::{Method, Table};
use super::touched_keys::TouchedKeys;
use crate::base::error::Error;
use crate::binlog::position::{Coordinates, GtidSet};
use crate::input::source::server::LogEnd;
use crate::schema::sql::TableName;
use crate::state::ResumePoint;

/// Any DDL on the table that the reader meets lies before the view's position, where the stream will notice it.
pub struct View {
    /// The rows are sent when the stream stands here.
    pub position: LogEnd,
    pub exception: Exception,
}

/// How the rows can differ from those at the position.
pub enum Exception {
    None,
    /// MariaDB logs an XA COMMIT before its engine shows the rows, so a snapshot just after one may lack them.
    /// That can be a commit that ends after `settled`, or one of the transactions that were `prepared` then.
    XaCommit {
        settled: Coordinates,
        prepared: Vec<String>,
    },
    /// A row may be older if the stream has passed a change of it since the view was opened.
    Touched(TouchedKeys),
}

impl View {
    /// `stream` is where the stream stands. After a setback, both sessions must be closed.
    pub fn open(
        planner: &mut LoadConnection,
        reader: &mut LoadConnection,
        table: &Table,
        stream: &ResumePoint,
    ) -> Attempt<Self> {
        planner.require_writer_of_log(stream.server_id)?;
        reader.require_writer_of_log(stream.server_id)?;
        let name = &table.name;
        match table.method {
            Method::Snapshot => Self::open_snapshot(planner, reader, table),
            Method::GtidWindow => {
                require_committed(planner, &stream.progress.bookmark.gtids)?;
                start_snapshot(reader, name)?;
                reader.run(&table.touch(), name)?;
                Ok(Self { position: planner.log_end()?, exception: Exception::Touched(TouchedKeys::default()) })
            }
            Method::LockedStart => {
                planner.lock(name)?;
                start_snapshot(reader, name)?;
                reader.run(&table.touch(), name)?;
                let position = planner.log_end()?;
                planner.run("UNLOCK TABLES", name)?;
                Ok(Self { position, exception: Exception::None })
            }
            Method::Lock => {
                reader.lock(name)?;
                Ok(Self { position: planner.log_end()?, exception: Exception::None })
            }
        }
    }

    /// An instant ALTER or a rename between a snapshot's start and its first read would go unnoticed. So the planner
    /// holds the table over that moment, and the reader does not queue behind DDL that waits for the planner.
    fn open_snapshot(planner: &mut LoadConnection, reader: &mut LoadConnection, table: &Table) -> Attempt<Self> {
        let name = &table.name;
        planner.run("START TRANSACTION", name)?;
        planner.run(&table.touch(), name)?;
        let settled = planner.log_end()?;
        let prepared = planner.catalog.prepared_xa()?.ok_or_else(|| {
            Setback::Refused(Error::usage(format!("{name} cannot be loaded: the account may not run XA RECOVER")))
        })?;
        start_snapshot(reader, name)?;
        let position = reader.log_end()?;
        reader.run(&format!("SET STATEMENT lock_wait_timeout = 0 FOR {}", table.touch()), name)?;
        planner.run("COMMIT", name)?;
        Ok(Self { position, exception: Exception::XaCommit { settled: settled.log.at(settled.offset), prepared } })
    }

    /// The statement that ends the reader's view.
    pub fn closing_statement(method: Method) -> &'static str {
        if method == Method::Lock { "UNLOCK TABLES" } else { "ROLLBACK" }
    }

    /// Why the rows cannot be sent, now that the stream stands at the position.
    pub fn flaw(&self, stream: &ResumePoint) -> Option<&'static str> {
        self.flaw_given(stream.last_xa_commit, |xid| stream.prepared.contains_key(xid))
    }

    pub fn flaw_given(
        &self,
        last_xa_commit: Option<Coordinates>,
        is_still_prepared: impl Fn(&String) -> bool,
    ) -> Option<&'static str> {
        match &self.exception {
            Exception::None => None,
            Exception::XaCommit { settled, prepared } => {
                let may_be_unseen = last_xa_commit? > *settled || !prepared.iter().all(is_still_prepared);
                may_be_unseen.then_some("an XA transaction may have been committing while it was read")
            }
            Exception::Touched(keys) => keys.is_unknown().then_some("too much of it changed while it was read"),
        }
    }
}

fn start_snapshot(reader: &mut LoadConnection, name: &TableName) -> Attempt<()> {
    reader.run("START TRANSACTION WITH CONSISTENT SNAPSHOT", name).map(drop)
}

/// MySQL logs a transaction before its engine shows it. Only `gtid_executed` says what a new snapshot will see.
fn require_committed(planner: &mut LoadConnection, streamed: &GtidSet) -> Attempt<()> {
    let text = planner.catalog.variable("gtid_executed")?;
    let address = planner.address();
    let executed = GtidSet::parse_mysql(&text)
        .ok_or_else(|| Error::lasting(format!("the gtid_executed of {address} is garbled")))?;
    match executed.first_missing(streamed) {
        Some(gtid) => Err(Setback::Stale(format!("a load waits for {address} to commit {gtid}, which is in its log"))),
        None => Ok(()),
    }
}
