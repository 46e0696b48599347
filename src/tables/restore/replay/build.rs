//! The steps of a restore on a server that runs the log's statements.

use std::sync::Arc;

use super::definitions::Definition;
use super::handover::make_programs;
use super::replayer::Replayer;
use super::session::Session;
use super::staging::Staging;
use super::variables::Variable;
use crate::base::error::Result;
use crate::binlog::charset::Charset;
use crate::binlog::event::Event;
use crate::change::{EmitResult, Emitter, LoggedQuery, Origin, RowChange, TablePlan};
use crate::pipeline::decode::Decoder;
use crate::pipeline::scan::{ChunkSizer, ScanItem};
use crate::schema::sql::ddl::Ddl;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, TableName};
use crate::tables::restore::request::Request;
use crate::tables::restore::selection::Selection;
use crate::tables::restore::survey::{Survey, with_tables};
use crate::tables::target::Target;

/// Returns how many rows each of the selected tables has.
pub fn build(
    request: &Request,
    survey: &Survey,
    selection: &Selection,
    mut session: Session,
    require_free: impl FnOnce(&mut dyn Target) -> Result<()>,
) -> Result<Vec<u64>> {
    let places: Vec<_> = selection.tables.iter().map(|name| request.place(name)).collect();
    let charset = request.options.policy.assumed_charset.unwrap_or(Charset::Utf8mb4);
    let staging = Staging::begin(&mut session, &places, &selection.built, charset)?;
    let mark = format!("{} up to {}, but for {:?}", staging.id, survey.reached, request.options.skipped);
    let mut replayer = Replayer::new(request, survey, selection, session, staging);
    let work = || -> Result<Vec<u64>> {
        if make_programs(&mut replayer.session, &places[0].database)?.as_ref() != Some(&mark) {
            require_free(&mut replayer.session.server)?;
            replayer.fill()?;
            replayer.hand_over(&mark)?;
        }
        places.iter().map(|place| Ok(replayer.session.server.count(place)?)).collect()
    };
    let rows = work();
    let dropped = replayer.session.server.roll_back().and_then(|()| replayer.staging.drop_all(&mut replayer.session));
    rows.and_then(|rows| Ok(dropped.map(|()| rows)?))
}

impl Replayer<'_> {
    fn fill(&mut self) -> Result<()> {
        let survey = self.survey;
        let mut progress = survey.progress();
        if let Some(dump) = &survey.dump {
            self.take_dump(dump, &mut progress)?;
        }
        let options = with_tables(&self.request.options, &self.selection.logged_names());
        let mut decoder = Decoder::new(&options);
        let mut driver = survey.span.driver(self.request, &options);
        survey.span.read(self.request, &mut driver, &ChunkSizer::single_threaded(), &mut |item: ScanItem| {
            progress.follow(&item);
            let Some(mut chunk) = item.chunk else { return Ok(()) };
            // The schema of a DDL statement must show what the scan has made of it.
            if chunk.part.as_ref().is_none_or(|part| part.ddl.is_none()) {
                chunk.schema = self.complete(&chunk.schema);
            }
            decoder.run(&chunk, self)?;
            chunk.release_pages();
            chunk.segment.check_intact()
        })?;
        drop(progress);
        self.end_undoing()?;
        self.flush(|| survey.reached.to_string())?;
        self.close_tables(&self.selection.tables)?;
        for database in self.guessed_charsets.iter().filter(|_| self.request.options.policy.assumed_charset.is_none()) {
            log::warn!(
                "the charset of the database {database} is not known, so its tables that name none have utf8mb4; ASSUME_CHARSET sets another"
            );
        }
        Ok(self.session.server.commit()?)
    }
}

impl Emitter for Replayer<'_> {
    type Prepared = ();
    const REPLAYS: bool = true;

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, _prepared: &()) -> EmitResult {
        self.take_row(origin, change)
    }

    fn query(&mut self, logged: &LoggedQuery) -> EmitResult {
        let (sql, database) = (logged.query.sql, logged.query.database);
        match Statement::classify(Cursor::new(sql, logged.dialect, database)) {
            Statement::Change(cursor) => self.take_statement(logged, cursor)?,
            Statement::Definition(cursor) => {
                if let Some(ddl) = Ddl::parse(cursor) {
                    self.take_ddl(&Definition { sql, cursor, ddl, database, logged: Some(logged), line: 0 })?;
                }
            }
            _ => {}
        }
        self.variables.clear();
        Ok(())
    }

    fn variable(&mut self, event: &Event) -> EmitResult {
        self.variables.extend(Variable::of(event));
        Ok(())
    }

    fn left_out(&mut self, table: &Arc<TableName>) {
        self.inventory.note_change(table);
    }
}
