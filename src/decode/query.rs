//! Query events: changes that were logged as text, and DDL.

use std::sync::Arc;

use super::{Decoder, Place};
use crate::binlog::event::Event;
use crate::binlog::query::{Query, Session};
use crate::change::statement::Interpreter;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, SqlText, Statements};
use crate::error::Error;
use crate::schema::Effect;
use crate::sql::dml::{Detail, Dml, Target, Verb};
use crate::sql::statement::Statement;
use crate::sql::{Cursor, Dialect, TableName, redact};

/// One Query event, and where it is.
struct Logged<'a> {
    query: Query<'a>,
    session: Session,
    cursor: Cursor<'a>,
    dialect: Dialect,
    origin: Origin<'a>,
    place: &'a Place<'a>,
}

impl<E: Emitter> Decoder<E> {
    pub(super) fn query(&mut self, event: &Event, place: &Place, emitter: &mut E) -> EmitResult {
        let mut inflated = Vec::new();
        let query = Query::parse(event, &mut inflated)?;
        let session = query.session();
        let dialect = Dialect::of(&session, place.segment.format.flavour);
        let cursor = Cursor::new(query.sql, dialect, query.database);
        let sql = SqlText { bytes: query.sql, charset: Some(session.client_charset), database: query.database };
        let origin = Origin { thread_id: Some(query.thread_id), ..place.origin(event, place.event, sql) };
        let logged = Logged { query, session, cursor, dialect, origin, place };
        if self.variables.has_user_variables() && memchr::memmem::find(query.sql, b":=").is_some() {
            self.variables.forget_user_variables();
        }
        match (Statement::classify(cursor), place.part.and_then(|part| part.ddl.as_ref())) {
            (Statement::Change(cursor), _) => Dml::parse(cursor).map_or(Ok(()), |dml| self.dml(dml, &logged, emitter)),
            (Statement::Definition(_), Some((kind, effects))) => self.ddl(kind, effects, &logged, emitter),
            _ => Ok(()),
        }
    }

    fn dml<'a>(
        &'a self,
        Dml { verb, mut targets, detail }: Dml<'a>,
        logged: &Logged<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        let Logged { query, origin, .. } = logged;
        let lacks = |target: &Target| {
            let table = self.schema.table(&target.table).filter(|_| !target.if_it_has.is_empty());
            table.is_some_and(|table| target.if_it_has.iter().all(|column| table.position(column).is_none()))
        };
        if !targets.iter().all(lacks) {
            targets.retain(|target| !lacks(target));
        }
        if targets.is_empty() {
            targets.push(Target { table: TableName::new(query.database, ""), if_it_has: Vec::new() });
        } else if targets.len() > 1 {
            let mut seen = Vec::new();
            targets.retain(|target| {
                !seen.contains(&target.table) && {
                    seen.push(target.table.clone());
                    true
                }
            });
        }
        let masks = &self.policy.masks;
        let mut origin = *origin;
        let is_masked = |target: &Target| match self.schema.table(&target.table) {
            Some(table) => {
                table.columns.iter().any(|column| masks.of(&target.table, &column.name, &self.schema).is_some())
            }
            None => target.table.table.is_empty() || masks.concern(&target.table, &self.schema),
        };
        if !masks.is_empty() && (targets.iter().any(is_masked) || masks.are_named_in(logged.cursor, &self.schema)) {
            origin.sql.bytes = &[];
        }

        let operation = match verb {
            Verb::Insert => Operation::Insert,
            Verb::Update => Operation::Update,
            Verb::Delete => Operation::Delete,
            Verb::Truncate => Operation::Truncate,
        };
        let mut detail = Some(detail).filter(|_| query.error_code == 0);
        for (index, target) in targets.into_iter().enumerate() {
            origin.row = index as u32;
            if !self.schema.is_temporary((origin.server_id, query.thread_id), &target.table) {
                self.change(target.table, operation, detail.take().unwrap_or(Detail::Opaque), origin, logged, emitter)?;
            }
        }
        Ok(())
    }

    fn change<'a>(
        &'a self,
        name: TableName,
        operation: Operation,
        detail: Detail<'a>,
        origin: Origin,
        logged: &Logged,
        emitter: &mut E,
    ) -> EmitResult {
        let (policy, schema) = (&*self.policy, &*self.schema);
        let name = Arc::new(if schema.folds_case() { schema.key(&name).into_owned() } else { name });
        let Some(filter) = policy.filter.for_table(&name).filter(|_| policy.filter.passes_operation(operation)) else {
            return Ok(());
        };
        let definition = schema.table(&name);
        if definition.is_some_and(|table| table.sequence) {
            return Ok(());
        } else if logged.place.is_undone() && !definition.is_some_and(|table| table.ignores_rollback()) {
            if definition.is_none() {
                self.warnings.warn_once("rollback", &name, || format!("{name}: a statement that was rolled back is left out, which is right unless its engine has no transactions"));
            }
            return Ok(());
        }
        let handling = match operation {
            Operation::Truncate if policy.skips_truncate => Statements::Skip,
            Operation::Truncate => Statements::Publish,
            _ => policy.statements,
        };
        if handling == Statements::Stop {
            return Err(Error::lasting(format!(
                "{} has a change of {name} as SQL text at offset {}, and STATEMENT_EVENTS is stop; set binlog_format=ROW \
                 on the server, and STATEMENT_EVENTS to publish or skip to get past this one",
                logged.place.segment.place, origin.offset
            ))
            .into());
        } else if operation != Operation::Truncate {
            self.warnings.statements(handling);
        } else if handling == Statements::Skip {
            self.warnings.warn_once("truncate", &name, || {
                format!("{name}: a TRUNCATE is not published unless OUTPUT_TRUNCATE=true")
            });
        }
        if handling == Statements::Skip {
            return Ok(());
        }
        if let Some(table) = definition.filter(|_| !policy.masks.is_empty()) {
            let columns = table.columns.iter().map(|column| column.name.as_str());
            policy.masks.warn_of_idle_rules(&name, columns, schema, &self.warnings);
        }
        let interpreter = Interpreter {
            name: &name,
            definition: definition.map(Arc::as_ref),
            operation,
            filter,
            policy,
            warnings: &self.warnings,
            schema,
            session: logged.session,
            variables: &self.variables,
        };
        interpreter.run(detail, |row, change| emitter.statement(&Origin { row: origin.row + row, ..origin }, change))
    }

    fn ddl(&self, kind: &str, effects: &[Effect], logged: &Logged, emitter: &mut E) -> EmitResult {
        if !self.policy.publishes_ddl && !effects.iter().any(|effect| effect.fills) {
            return Ok(());
        }
        let text = redact::without_credentials(logged.query.sql, logged.dialect);
        let mut origin = logged.origin;
        // A definition holds no row's value, unless it has a query or a body.
        let has_values = effects.iter().any(|effect| effect.fills)
            || !["TABLE", "INDEX", "DATABASE"].iter().any(|object| kind.ends_with(object));
        let is_withheld = has_values && self.policy.masks.are_named_in(logged.cursor, &self.schema);
        origin.sql.bytes = if is_withheld { &[] } else { &text };
        for (index, effect) in effects.iter().enumerate() {
            origin.row = 2 * index as u32;
            let passes = |name: &TableName| self.policy.filter.for_table(name).is_some();
            if self.policy.publishes_ddl && (passes(&effect.name) || effect.renamed_to.as_ref().is_some_and(passes)) {
                emitter.ddl(&origin, &DdlChange { kind, effect })?;
            }
            if effect.fills {
                self.change(
                    effect.name.clone(),
                    Operation::Insert,
                    Detail::Opaque,
                    Origin { row: origin.row + 1, ..origin },
                    logged,
                    emitter,
                )?;
            }
        }
        Ok(())
    }
}
