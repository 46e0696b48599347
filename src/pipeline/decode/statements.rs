//! Changes that were logged as text.

use std::collections::HashSet;
use std::sync::Arc;

use super::decoder::Decoder;
use super::logged::Logged;
use crate::base::error::{Error, Remedy, Result};
use crate::change::filter::is_grant_table;
use crate::change::interpreter::Interpreter;
use crate::change::{Doubt, EmitResult, Emitter, Operation, Origin, StatementPlan, Statements};
use crate::schema::sql::TableName;
use crate::schema::sql::dml::{Detail, Dml, Target, Verb};
use crate::schema::{Connection, TableDef};

const GIVE_ENGINE: Remedy = Remedy::new(
    "Set DATABASE_HOST, or SCHEMA_FILE to a dump with no ALTER of the table in between. STATEMENT_EVENTS=skip \
     passes over all changes that are logged as text",
);
const LOG_ROWS_OR_ALLOW_STATEMENTS: Remedy =
    Remedy::new("Set binlog_format=ROW on the server, and STATEMENT_EVENTS to publish or skip to get past this one");
const LOG_ROWS_OR_SKIP_STATEMENTS: Remedy = Remedy::new(
    "Set binlog_format=ROW on the server. To get past those that are logged, set STATEMENT_EVENTS=skip and load \
     the table with `binferry snapshot`, or choose another OUTPUT_FORMAT",
);
const PUBLISH_TRUNCATES: Remedy = Remedy::new("To publish it, set OUTPUT_TRUNCATE=true");

impl<E: Emitter> Decoder<E> {
    pub(super) fn dml<'a>(
        &'a self,
        Dml { verb, mut targets, detail }: Dml<'a>,
        logged: &Logged<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        let Logged { query, origin, .. } = logged;
        let has_one_target = targets.len() == 1;
        if !has_one_target {
            self.narrow(&mut targets, query.database);
        }
        let mut origin = *origin;
        let connection = Connection { server_id: origin.server_id, thread_id: query.thread_id };
        // Nearly every statement has one table, whose plan is then looked up once.
        let first_plan = self.statement_plan(&targets[0].table);
        let screen = self.text_screen();
        if targets.iter().any(|target| is_grant_table(&target.table))
            || screen.is_needed() && !screen.passes_statement(query.sql, query.database, logged.cursor)
        {
            origin.sql.bytes = &[];
        }
        let is_plain = has_one_target && verb != Verb::Truncate && !origin.sql.bytes.is_empty();
        let logged = &Logged { lesson: logged.lesson.filter(|_| is_plain), ..*logged };
        let operation = match verb {
            Verb::Insert => Operation::Insert,
            Verb::Update => Operation::Update,
            Verb::Delete => Operation::Delete,
            Verb::Truncate => Operation::Truncate,
        };
        let mut detail = Some(detail).filter(|_| query.error_code == 0);
        for (index, target) in targets.iter().enumerate() {
            let origin = Origin { row: index as u32, ..origin };
            // The log can miss the end of a temporary table, but it marks each statement that uses one.
            if query.is_thread_specific && self.schema.is_temporary(connection, &target.table) {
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

    /// Warns if it may.
    fn may_be_masked_view(&self, name: &TableName, plan: &StatementPlan) -> bool {
        let masks = &self.policy.masks;
        if masks.is_empty() || plan.definition.is_some() || masks.single_out_by_name(name, &self.schema) {
            return false;
        }
        if matches!(plan.rules, Ok(Some(_))) {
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
    fn survives_rollback(&self, name: &TableName, definition: Option<&TableDef>) -> Result<bool> {
        let survives = definition.is_some_and(TableDef::ignores_rollback);
        if !survives && !definition.is_some_and(TableDef::obeys_rollback) {
            let doubt = Doubt {
                cause: "a statement was rolled back, and it is not known whether the table's engine can take a change \
                        back, as MyISAM cannot"
                    .into(),
                stand_in: "the statement is left out",
                remedy: GIVE_ENGINE,
            };
            self.policy.admit_doubt(name, doubt, &self.warnings)?;
        }
        Ok(survives)
    }

    pub(super) fn change<'a>(
        &'a self,
        plan: &'a Arc<StatementPlan>,
        operation: Operation,
        detail: Detail<'a>,
        origin: Origin,
        logged: &Logged,
        emitter: &mut E,
    ) -> EmitResult {
        let policy = &*self.policy;
        let schema = &*self.schema;
        let StatementPlan { name, definition, rules, .. } = &**plan;
        let rules = rules.as_ref().map_err(Error::clone)?;
        let Some(rules) = rules.as_ref().filter(|_| policy.filter.passes_operation(operation)) else {
            emitter.left_out(name);
            return Ok(());
        };
        let definition = definition.as_deref();
        if definition.is_some_and(|table| table.sequence) {
            return Ok(());
        }
        let handling = match operation {
            Operation::Truncate if policy.skips_truncate => Statements::Skip,
            Operation::Truncate => Statements::Publish,
            _ => policy.statements,
        };
        if logged.context.is_undone() && (handling == Statements::Skip || !self.survives_rollback(name, definition)?) {
            return Ok(());
        }
        let file = &logged.context.segment.name;
        if policy.requires_whole_rows && handling != Statements::Skip && operation != Operation::Truncate {
            let message = format!(
                "{file} has a change of {name} as SQL text at offset {}, which the format cannot express",
                origin.offset
            );
            return Err(Error::lasting(message).with_remedy(LOG_ROWS_OR_SKIP_STATEMENTS).into());
        } else if handling == Statements::Stop {
            let message = format!(
                "{file} has a change of {name} as SQL text at offset {}, which is set to stop the run",
                origin.offset
            );
            return Err(Error::lasting(message).with_remedy(LOG_ROWS_OR_ALLOW_STATEMENTS).into());
        } else if operation != Operation::Truncate {
            self.warnings.statements(handling == Statements::Skip);
        } else if handling == Statements::Skip {
            self.warnings.warn_once("truncate", name, || {
                PUBLISH_TRUNCATES.after(&format!("{name}: a TRUNCATE is not published"))
            });
        }
        if handling == Statements::Skip {
            return Ok(());
        }
        let interpreter = Interpreter {
            name,
            definition,
            masks: &plan.masks,
            operation,
            rules,
            policy,
            warnings: &self.warnings,
            schema,
            session: logged.session,
            variables: &self.variables,
        };
        let lesson = logged.lesson.filter(|_| rules.filter.passes_all() && !policy.masks.concern(name, schema));
        interpreter.run(detail, |row, change| {
            lesson.inspect(|lesson| lesson.observe(plan, change));
            emitter.statement(&Origin { row: origin.row + row, ..origin }, change)
        })
    }
}
