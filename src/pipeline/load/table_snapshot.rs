//! All rows of a table as they are at one position in the log, for a comparison with a copy.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::connection::{Attempt, LoadConnection, Setback};
use super::table::{Method, Table};
use super::view::View;
use crate::base::error::Result;
use crate::binlog::position::Coordinates;
use crate::input::source::server::{self, Answer, LogEnd};
use crate::schema::sql::TableName;
use crate::schema::{Record, TableDef};
use crate::state::ResumePoint;

/// Writers wait for a comparison of more rows long enough to be told of it.
const MANY_ROWS: u64 = 100_000;

/// What the stream has seen of XA transactions when it stands at a snapshot's position.
#[derive(Serialize, Deserialize)]
pub struct XaCommits {
    last_commit: Option<Coordinates>,
    prepared: Vec<String>,
}

impl XaCommits {
    pub fn at(point: &ResumePoint) -> Self {
        Self { last_commit: point.last_xa_commit, prepared: point.prepared.keys().cloned().collect() }
    }
}

/// An error of the kind `Unavailable` means that a new snapshot may work.
pub struct TableSnapshot {
    reader: LoadConnection,
    /// `None` if there is no such table.
    opened: Option<(Table, View)>,
    pub position: LogEnd,
}

impl TableSnapshot {
    /// `writer` is the id of the server that wrote the log, if that is known.
    pub fn open(server: &server::Settings, name: &TableName, writer: Option<u32>) -> Result<Self> {
        Self::try_open(server, name, writer).map_err(Setback::into_error)
    }

    fn try_open(server: &server::Settings, name: &TableName, writer: Option<u32>) -> Attempt<Self> {
        let mut planner = LoadConnection::connect(server)?;
        let mut reader = LoadConnection::connect(server)?;
        let Some(mut table) = Table::describe(&mut planner, name, None, false)? else {
            return Ok(Self { reader, opened: None, position: planner.log_end()? });
        };
        // No stream stands beside this read to make up for the rows that change in a window.
        if table.method == Method::GtidWindow {
            table.method = Method::LockedStart;
        }
        if table.method == Method::Lock && table.estimated_rows > MANY_ROWS {
            log::warn!(
                "the engine of {name} has no snapshots, so its writers wait while its {} rows are compared",
                table.estimated_rows
            );
        }
        let stream = ResumePoint { server_id: writer, ..ResumePoint::default() };
        let view = View::open(&mut planner, &mut reader, &table, &stream)?;
        require_unchanged(&mut reader, &table)?;
        Ok(Self { reader, position: view.position.clone(), opened: Some((table, view)) })
    }

    /// `None` if there is no such table.
    pub fn definition(&self) -> Option<&Arc<TableDef>> {
        self.opened.as_ref().map(|(table, _)| &table.definition)
    }

    pub fn estimated_rows(&self) -> u64 {
        self.opened.as_ref().map_or(0, |(table, _)| table.estimated_rows)
    }

    /// Why the rows may not be those at the position.
    pub fn flaw(&self, xa: &XaCommits) -> Option<&'static str> {
        let (_, view) = self.opened.as_ref()?;
        view.flaw_given(xa.last_commit, |xid| xa.prepared.contains(xid))
    }

    /// Gives `visit` the packet of each row. It takes them in one scan, so that it shares no mistake with a
    /// load's ranges. DDL on the table waits for that.
    pub fn each_row(mut self, select_list: &str, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Some((table, _)) = &self.opened else { return Ok(()) };
        let select = format!("SELECT {select_list} FROM {}", table.name.quoted());
        let read = match self.reader.catalog.connection().each_row(&select, visit)? {
            Answer::Refused(refusal) => Err(self.reader.setback(refusal, &table.name, "SELECT")),
            Answer::Given(()) => require_unchanged(&mut self.reader, table),
        };
        read.map_err(Setback::into_error)
    }
}

fn require_unchanged(reader: &mut LoadConnection, table: &Table) -> Attempt<()> {
    match reader.catalog.table(&table.name)? {
        Some(Record::Table { definition, .. }) if definition == table.definition => Ok(()),
        _ => Err(Setback::Stale(format!("{} changed while it was being read", table.name))),
    }
}
