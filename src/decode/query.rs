//! Query events: changes that were logged as text, and DDL.

use std::collections::HashSet;

use super::context::EventContext;
use super::decoder::{Decoder, make_room};
use crate::binlog::event::Event;
use crate::binlog::query::{Query, Session};
use crate::change::interpreter::Interpreter;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, SqlText, StatementPlan, Statements, TablePlan};
use crate::error::{Error, Remedy};
use crate::scan::chunk::AppliedDdl;
use crate::schema::layout::RowLayout;
use crate::schema::{Connection, Printer, TableDef};
use crate::sql::dml::{Detail, Dml, Target, Verb};
use crate::sql::statement::Statement;
use crate::sql::{Cursor, Dialect, TableName, disclosure, redact};

/// One Query event, and where it is.
struct Logged<'a> {
    query: Query<'a>,
    session: Session,
    cursor: Cursor<'a>,
    dialect: Dialect,
    origin: Origin<'a>,
    context: &'a EventContext<'a>,
}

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

    fn dml<'a>(
        &'a self,
        Dml { verb, mut targets, detail }: Dml<'a>,
        logged: &Logged<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        let Logged { query, origin, .. } = logged;
        if targets.len() != 1 {
            self.narrow(&mut targets, query.database);
        }
        let mut origin = *origin;
        let connection = Connection { server_id: origin.server_id, thread_id: query.thread_id };
        // Nearly every statement has one table, whose plan is then looked up once.
        let first_plan = self.statement_plan(&targets[0].table);
        let withholds_text = |target: &Target| self.statement_plan(&target.table).withholds_text;
        if first_plan.withholds_text
            || targets[1..].iter().any(withholds_text)
            || self.may_show_masked_value(logged.cursor)
        {
            origin.sql.bytes = &[];
        }
        let operation = match verb {
            Verb::Insert => Operation::Insert,
            Verb::Update => Operation::Update,
            Verb::Delete => Operation::Delete,
            Verb::Truncate => Operation::Truncate,
        };
        let mut detail = Some(detail).filter(|_| query.error_code == 0);
        for (index, target) in targets.iter().enumerate() {
            let origin = Origin { row: index as u32, ..origin };
            if self.schema.is_temporary(connection, &target.table) {
                continue;
            }
            let plan = if index == 0 { &first_plan } else { &self.statement_plan(&target.table) };
            let mut detail = detail.take().unwrap_or(Detail::Opaque);
            if !matches!(detail, Detail::Opaque) && self.may_be_masked_view(&target.table, plan) {
                detail = Detail::Opaque;
            }
            self.change(plan, operation, detail, origin, logged, emitter)?;
        }
        Ok(())
    }

    /// Leaves each table that a statement may change once, or one with no name if it does not say.
    fn narrow(&self, targets: &mut Vec<Target>, database: &str) {
        let lacks = |target: &Target| {
            let table = self.schema.table(&target.table).filter(|_| !target.if_it_has.is_empty());
            table.is_some_and(|table| target.if_it_has.iter().all(|column| table.position(column).is_none()))
        };
        if !targets.iter().all(lacks) {
            targets.retain(|target| !lacks(target));
        }
        let mut seen = HashSet::new();
        targets.retain(|target| seen.insert(target.table.clone()));
        if targets.is_empty() {
            targets.push(Target { table: TableName::new(database, ""), if_it_has: Vec::new() });
        }
    }

    fn may_show_masked_value(&self, statement: Cursor) -> bool {
        let masks = &self.policy.masks;
        !masks.is_empty()
            && (masks.are_named_in(statement, &self.schema) || disclosure::may_call_stored_function(statement))
    }

    /// Warns if it may.
    fn may_be_masked_view(&self, name: &TableName, plan: &StatementPlan) -> bool {
        let masks = &self.policy.masks;
        if masks.is_empty() || plan.definition.is_some() || masks.single_out_by_name(name, &self.schema) {
            return false;
        }
        if plan.filter.is_some() {
            self.warnings.warn_once("view", name, || {
                format!(
                    "{name}: it is no known table, and may be a view of a masked one, so the values in its statements \
                     are withheld"
                )
            });
        }
        true
    }

    /// A statement in a transaction that was rolled back holds only if its table has no transactions.
    fn survives_rollback(&self, name: &TableName, definition: Option<&TableDef>) -> bool {
        let survives = definition.is_some_and(TableDef::ignores_rollback);
        if !survives && !definition.is_some_and(TableDef::obeys_rollback) {
            self.warnings.warn_once("rollback", name, || {
                format!(
                    "{name}: a statement that was rolled back is left out. Its engine is not known, and in one with no \
                     transactions, such as MyISAM, the change would have stayed"
                )
            });
        }
        survives
    }

    fn change<'a>(
        &'a self,
        plan: &'a StatementPlan,
        operation: Operation,
        detail: Detail<'a>,
        origin: Origin,
        logged: &Logged,
        emitter: &mut E,
    ) -> EmitResult {
        let policy = &*self.policy;
        let schema = &*self.schema;
        let StatementPlan { name, definition, filter, .. } = plan;
        let Some(filter) = filter.as_ref().filter(|_| policy.filter.passes_operation(operation)) else {
            emitter.left_out(name);
            return Ok(());
        };
        let definition = definition.as_deref();
        if definition.is_some_and(|table| table.sequence) {
            return Ok(());
        }
        if logged.context.is_undone() && !self.survives_rollback(name, definition) {
            return Ok(());
        }
        let handling = match operation {
            Operation::Truncate if policy.skips_truncate => Statements::Skip,
            Operation::Truncate => Statements::Publish,
            _ => policy.statements,
        };
        let file = &logged.context.segment.name;
        if policy.requires_whole_rows && handling != Statements::Skip && operation != Operation::Truncate {
            let message = format!(
                "{file} has a change of {name} as SQL text at offset {}, which the format cannot express",
                origin.offset
            );
            return Err(Error::lasting(message).with_remedy(Remedy::LogRowsOrSkipStatements).into());
        } else if handling == Statements::Stop {
            let message = format!(
                "{file} has a change of {name} as SQL text at offset {}, which is set to stop the run",
                origin.offset
            );
            return Err(Error::lasting(message).with_remedy(Remedy::LogRowsOrAllowStatements).into());
        } else if operation != Operation::Truncate {
            self.warnings.statements(handling == Statements::Skip);
        } else if handling == Statements::Skip {
            self.warnings.warn_once("truncate", name, || {
                Remedy::PublishTruncates.after(&format!("{name}: a TRUNCATE is not published"))
            });
        }
        if handling == Statements::Skip {
            return Ok(());
        }
        plan.check_spelling(policy, schema, &self.warnings)?;
        let interpreter = Interpreter {
            name,
            definition,
            masks: &plan.masks,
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

    fn ddl_may_show_masked_value(&self, AppliedDdl { kind, effects }: &AppliedDdl, statement: Cursor) -> bool {
        let masks = &self.policy.masks;
        if masks.is_empty() || kind.ends_with("DATABASE") {
            return false;
        }
        // A body can reach a masked column by any way, as through a view or another routine.
        let has_body = !kind.ends_with("TABLE") && !kind.ends_with("INDEX") && !kind.ends_with("SEQUENCE");
        if has_body {
            return disclosure::has_literal(statement) || masks.are_named_in(statement, &self.schema);
        }
        let mut tables = effects.iter().flat_map(|effect| [&effect.name].into_iter().chain(&effect.renamed_to));
        let has_values = effects.iter().any(|effect| effect.fills) || disclosure::defines_values(statement);
        has_values
            && (masks.are_named_in(statement, &self.schema) || tables.any(|name| masks.touch(name, &self.schema)))
    }

    fn ddl(&self, ddl: &AppliedDdl, logged: &Logged, emitter: &mut E) -> EmitResult {
        let AppliedDdl { kind, effects } = ddl;
        if !self.policy.publishes_ddl && !effects.iter().any(|effect| effect.fills) {
            return Ok(());
        }
        let text = redact::without_credentials(logged.query.sql, logged.dialect);
        let mut origin = logged.origin;
        let is_withheld = self.ddl_may_show_masked_value(ddl, logged.cursor);
        origin.sql.bytes = if is_withheld { &[] } else { &text };
        for (index, effect) in effects.iter().enumerate() {
            origin.row = 2 * index as u32;
            let passes = |name: &TableName| self.policy.filter.for_table(name, self.schema.folds_case()).is_some();
            let is_masked = |column: &str| {
                let mut names = [&effect.name].into_iter().chain(&effect.renamed_to);
                names.any(|name| self.policy.masks.of(name, column, &self.schema).is_some())
            };
            let table_plan = || {
                let name = self.schema.key(effect.renamed_to.as_ref().unwrap_or(&effect.name)).into_owned();
                let layout = RowLayout::of_printed(effect.after.as_ref()?, Printer::Select);
                Some(TablePlan::new(name, layout, &self.policy, &self.schema, &self.warnings))
            };
            let is_wanted =
                self.policy.feeds_copy || passes(&effect.name) || effect.renamed_to.as_ref().is_some_and(passes);
            if self.policy.publishes_ddl && is_wanted {
                emitter.ddl(&origin, &DdlChange { kind, effect, is_masked: &is_masked, table_plan: &table_plan })?;
            }
            if effect.fills {
                self.change(
                    &self.statement_plan(&effect.name),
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
