//! Tells what a Query event holds: a change that was logged as text, or DDL.

use super::context::EventContext;
use super::decoder::{Decoder, make_room};
use super::logged::Logged;
use super::recipes::Candidate;
use crate::binlog::event::Event;
use crate::binlog::query::Query;
use crate::change::{
    EmitResult, Emitter, LoggedQuery, Origin, SqlText, StatementChange, StatementPlan, TablePlan, TextScreen,
};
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
        let sql = SqlText { bytes: query.sql, charset: Some(dialect.charset), database: query.database };
        let origin = Origin { thread_id: Some(query.thread_id), ..context.origin(event, context.event, sql) };
        if E::REPLAYS {
            let effects = context.part.and_then(|part| part.ddl.as_ref()).map_or(&[][..], |ddl| &ddl.effects);
            let is_undone = context.is_undone();
            return emitter.query(&LoggedQuery { origin, query, dialect, schema: &self.schema, effects, is_undone });
        }
        let is_ordinary = query.error_code == 0
            && !query.is_thread_specific
            && !context.is_undone()
            && !self.variables.has_user_variables();
        let candidate =
            is_ordinary.then(|| Candidate::new(query.sql, query.database, dialect, self.variables.insert_id)).flatten();
        let screen = TextScreen { policy: &self.policy, schema: &self.schema };
        let cursor = || Cursor::new(query.sql, dialect, query.database);
        if let Some((known, instance)) = candidate.and_then(|candidate| self.recipes.find(candidate))
            && (!self.screens_texts || screen.passes_statement(query.sql, query.database, cursor()))
        {
            let (fields, data_count) = known.recipe.fill(instance);
            let (data, old) = fields.split_at(data_count);
            let StatementPlan { name, definition, .. } = &*known.plan;
            let table_plan = &|| TablePlan::of_statements(name, &self.policy, &self.schema);
            let (definition, operation) = (definition.as_deref(), known.recipe.operation);
            return emitter.statement(&origin, &StatementChange { name, definition, table_plan, operation, data, old });
        }
        if self.variables.has_user_variables() && memchr::memmem::find(query.sql, b":=").is_some() {
            self.variables.forget_user_variables();
        }
        let lesson = candidate.and_then(|candidate| self.recipes.begin_lesson(candidate));
        let logged = Logged { query, session, cursor: cursor(), dialect, origin, context, lesson: lesson.as_ref() };
        self.parse_query(&logged, emitter)?;
        lesson.into_iter().for_each(|lesson| self.recipes.end_lesson(lesson));
        Ok(())
    }

    #[inline(never)]
    fn parse_query(&self, logged: &Logged, emitter: &mut E) -> EmitResult {
        match (Statement::classify(logged.cursor), logged.context.part.and_then(|part| part.ddl.as_ref())) {
            (Statement::Change(cursor), _) => Dml::parse(cursor).map_or(Ok(()), |dml| self.dml(dml, logged, emitter)),
            (Statement::Definition(_), Some(ddl)) => self.ddl(ddl, logged, emitter),
            _ => Ok(()),
        }
    }
}
