//! What the script asks the server before its first step. It sets `@reason` if it must not run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::choices::{OnConflict, UndoChoices};
use super::head::{TRIGGER_ADVICE, events_of, listed, way_round_trigger};
use super::tables::{Tables, UndoneTable};
use crate::base::escape::quoted;
use crate::change::Operation;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Cascade, ReferentialAction};

pub fn checks(tables: &Tables, choices: &UndoChoices, fires_triggers: bool, has_conflicts: bool) -> String {
    let reason = if has_conflicts && choices.on_conflict == OnConflict::Stop {
        quoted("the head of the script lists conflicts with later changes")
    } else {
        "NULL".into()
    };
    let mut sql = format!("SET @reason = {reason}, @suspects = {};\n", quoted(&suspects(tables)));
    for (name, table) in tables {
        sql += &column_check(name, table);
        if !table.companions.is_empty() {
            sql += &trigger_check(name, &events_of(table), "", &way_round_trigger(table));
        } else if !fires_triggers {
            sql += &trigger_check(name, &events_of(table), "", TRIGGER_ADVICE);
        }
        if table.plan.layout.primary_key.is_empty() && table.steps[Operation::Insert] > 0 {
            let consequence = "could change the rows that come back. Drop it for the undo";
            sql += &trigger_check(name, &["INSERT".to_owned()].into(), " AND action_timing = 'BEFORE'", consequence);
        }
        let may_lack_children = table.hides_cascades && !choices.allows_lost_children;
        if table.steps[Operation::Delete] > 0 || table.steps[Operation::Insert] > 0 && may_lack_children {
            sql += &key_check(name, table, "delete_rule IN ('CASCADE', 'SET NULL')", |key| key.on_delete.is_some());
        }
        if table.steps[Operation::Update] > 0 {
            let empties = |key: &Cascade| key.on_update == Some(ReferentialAction::SetNull);
            sql += &key_check(name, table, "update_rule = 'SET NULL'", empties);
        }
        for (child, parent) in &table.carrying_keys {
            sql += &carrying_key_check(child, parent);
        }
        // A row may have been written with checks off, so they are on only if one of them may be newer than the row.
        if table.migrations.last.is_some() {
            sql += "SET @reason = @reason /*M!100201 , SESSION check_constraint_checks = 1 */;\n";
        }
        for (index, column) in table.migrations.names.iter().enumerate() {
            let Some(column) = column.as_ref().filter(|_| table.plan.layout.may_hide_generated) else { continue };
            let _ = writeln!(
                sql,
                "SET {} = EXISTS (SELECT 1 FROM information_schema.columns WHERE table_schema = {} AND \
                 table_name = {} AND column_name = {} AND generation_expression <> '');",
                table.generated_variable(index),
                quoted(&name.database),
                quoted(&name.table),
                quoted(column)
            );
        }
    }
    sql
}

/// What can make a row read back otherwise than it was written.
fn suspects(tables: &Tables) -> String {
    let zoned = tables.values().flat_map(UndoneTable::zoned_columns).collect::<BTreeSet<_>>();
    let hint = "; a trigger or a narrower column does that";
    if zoned.is_empty() { hint.into() } else { format!("; if it is in {}, set --time-zone{hint} too", listed(zoned)) }
}

/// Finds a migration that came after the log's end, or was not logged.
fn column_check(name: &TableName, table: &UndoneTable) -> String {
    let migrations = &table.migrations;
    let columns = match &migrations.present {
        Some(definition) => listed(definition.columns.iter().map(|column| quoted(&column.name))),
        None if migrations.last.is_none() => listed(migrations.names.iter().flatten().map(|name| quoted(name))),
        None => return String::new(),
    };
    format!(
        "SET @reason = COALESCE(@reason, (SELECT {} FROM information_schema.columns WHERE table_schema = {} AND \
         table_name = {} AND ordinal_position <> FIELD(CONVERT(column_name USING utf8mb4), {columns}) LIMIT 1));\n",
        quoted(&format!("{name} has other columns than the log showed; make the script again from the newest logs")),
        quoted(&name.database),
        quoted(&name.table),
    )
}

fn trigger_check(table: &TableName, events: &BTreeSet<String>, condition: &str, consequence: &str) -> String {
    format!(
        "SET @reason = COALESCE(@reason, (SELECT CONCAT('the trigger ', CONVERT(trigger_name USING utf8mb4), {}) \
         FROM information_schema.triggers WHERE event_object_schema = {} AND event_object_table = {} AND \
         event_manipulation IN ({}){condition} LIMIT 1));\n",
        quoted(&format!(" on {table} {consequence}")),
        quoted(&table.database),
        quoted(&table.table),
        listed(events.iter().map(|event| quoted(event))),
    )
}

fn carrying_key_check(child: &TableName, parent: &TableName) -> String {
    let reason = format!(
        "no foreign key takes back the update that cascaded from {parent} to {child}; add it again or use --allow-lost-children"
    );
    format!(
        "SET @reason = COALESCE(@reason, (SELECT IF(COUNT(*) = 0, {}, NULL) FROM information_schema.referential_constraints \
         WHERE constraint_schema = {} AND table_name = {} AND referenced_table_name = {} AND update_rule = 'CASCADE'));\n",
        quoted(&reason),
        quoted(&child.database),
        quoted(&child.table),
        quoted(&parent.table),
    )
}

/// Finds a table that has more keys with this rule than the script has provided for.
fn key_check(parent: &TableName, table: &UndoneTable, rule: &str, has_rule: impl Fn(&Cascade) -> bool) -> String {
    let mut known = BTreeMap::<_, usize>::new();
    for child in table.children.iter().filter(|child| has_rule(&child.key)) {
        *known.entry(&child.table).or_default() += 1;
    }
    let count_of = |(name, count): (&TableName, usize)| {
        format!(
            " + {count} * (constraint_schema = {} AND table_name = {})",
            quoted(&name.database),
            quoted(&name.table)
        )
    };
    format!(
        "SET @reason = COALESCE(@reason, (SELECT CONCAT('a foreign key of ', CONVERT(table_name USING utf8mb4), {}) \
         FROM information_schema.referential_constraints WHERE unique_constraint_schema = {} AND \
         referenced_table_name = {} AND {rule} GROUP BY constraint_schema, table_name HAVING COUNT(*) > 0{} LIMIT 1));\n",
        quoted(&format!(" cascades from {parent} and was not known; make the script again with DATABASE_HOST")),
        quoted(&parent.database),
        quoted(&parent.table),
        known.into_iter().map(count_of).collect::<String>(),
    )
}
