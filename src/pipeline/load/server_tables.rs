//! The tables of a MariaDB or MySQL server, with the connections that are kept from range to range.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::connection::{Attempt, LoadConnection};
use super::ranges::Ranges;
use super::table::Table;
use super::tables::{BegunRead, ReadRows, TableSource};
use super::view::View;
use crate::base::error::Result;
use crate::input::source::server::{self, Answer, LogEnd};
use crate::schema::sql::TableName;
use crate::state::ResumePoint;
use crate::state::loads::Request;

pub struct ServerTables {
    settings: server::Settings,
    /// Describes tables and finds where their ranges end.
    planner: Option<LoadConnection>,
    idle_readers: IdleReaders,
}

#[derive(Clone, Default)]
struct IdleReaders(Arc<Mutex<Vec<LoadConnection>>>);

impl IdleReaders {
    fn lock(&self) -> MutexGuard<'_, Vec<LoadConnection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ServerTables {
    pub fn new(settings: &server::Settings) -> Self {
        Self { settings: settings.clone(), planner: None, idle_readers: IdleReaders::default() }
    }

    pub(super) fn planner(&mut self) -> Result<&mut LoadConnection> {
        let planner = self.planner.take().map_or_else(|| LoadConnection::connect(&self.settings), Ok)?;
        Ok(self.planner.insert(planner))
    }

    /// A reader gets text as it is stored, so that the stream's decoders serve for it too.
    fn take_reader(&mut self) -> Result<LoadConnection> {
        if let Some(reader) = self.idle_readers.lock().pop() {
            return Ok(reader);
        }
        let mut reader = LoadConnection::connect(&self.settings)?;
        reader.catalog.connection().rows("SET SESSION character_set_results = NULL")?;
        Ok(reader)
    }
}

impl TableSource for ServerTables {
    fn names(&mut self) -> Result<Vec<TableName>> {
        self.planner()?.catalog.tables()
    }

    fn account(&mut self) -> Result<String> {
        self.planner()?.catalog.account()
    }

    fn describe(
        &mut self,
        name: &TableName,
        request: &Request,
        in_one_piece: bool,
        writer: Option<u32>,
    ) -> Attempt<(Option<Table>, LogEnd)> {
        let planner = self.planner()?;
        planner.require_writer_of_log(writer)?;
        Ok((Table::describe(planner, name, request.condition.as_deref(), in_one_piece)?, planner.log_end()?))
    }

    fn begin_read(
        &mut self,
        table: &Table,
        ranges: &mut Ranges,
        after: &[String],
        stream: &ResumePoint,
    ) -> Attempt<BegunRead> {
        let mut reader = self.take_reader()?;
        let idle_readers = self.idle_readers.clone();
        let planner = self.planner()?;
        let range = ranges.next(planner, table, after)?;
        let view = View::open(planner, &mut reader, table, stream)?;
        let (select, name) = (table.select(&range.bounds), table.name.clone());
        let closing_statement = View::closing_statement(table.method);
        let read: ReadRows = Box::new(move |take| {
            if let Answer::Refused(refusal) = reader.catalog.connection().each_row(&select, take)? {
                return Err(reader.setback(refusal, &name, "SELECT"));
            }
            reader.run(closing_statement, &name)?;
            idle_readers.lock().push(reader);
            Ok(())
        });
        Ok(BegunRead { range, view, read })
    }

    fn close(&mut self) {
        self.planner = None;
        self.idle_readers.lock().clear();
    }
}
