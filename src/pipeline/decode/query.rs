//! Tells what a Query event holds: a change that was logged as text, or DDL.

use super::context::EventContext;
use super::decoder::{Decoder, make_room};
use super::logged::Logged;
use crate::binlog::event::Event;
use crate::binlog::query::Query;
use crate::change::{EmitResult, Emitter, LoggedQuery, Origin, SqlText};
use crate::schema::sql::dml::Dml;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect};

impl<E: Emitter> Decoder<E> {
    pub(super) fn query(&mut self, event: &Event, context: &EventContext, emitter: &mut E) -> EmitResult {
        let mut inflated = Vec::new();
        let query = Query::parse(event, &mut inflated)?;
        make_room(emitter, query.sql.len() as u64)?;
        let session = *self.last_session.of(&query);
        let dialect =
            Dialect::of(&query, &session, context.segment.format.flavour, context.transaction.creates_from_query);
        let cursor = Cursor::new(query.sql, dialect, query.database);
        let sql = SqlText { bytes: query.sql, charset: Some(dialect.charset), database: query.database };
        let origin = Origin { thread_id: Some(query.thread_id), ..context.origin(event, context.event, sql) };
        if E::REPLAYS {
            let effects = context.part.and_then(|part| part.ddl.as_ref()).map_or(&[][..], |ddl| &ddl.effects);
            let is_undone = context.is_undone();
            return emitter.query(&LoggedQuery { origin, query, dialect, schema: &self.schema, effects, is_undone });
        }
        let logged = Logged { query, session, cursor, dialect, origin, context };
        if self.variables.has_user_variables() && memchr::memmem::find(query.sql, b":=").is_some() {
            self.variables.forget_user_variables();
        }
        match (Statement::classify(cursor), context.part.and_then(|part| part.ddl.as_ref())) {
            (Statement::Change(cursor), _) => Dml::parse(cursor).map_or(Ok(()), |dml| self.dml(dml, &logged, emitter)),
            (Statement::Definition(_), Some(ddl)) => self.ddl(ddl, &logged, emitter),
            _ => Ok(()),
        }
    }
}
