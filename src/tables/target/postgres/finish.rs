//! What a table on PostgreSQL needs before an application writes to it.

use super::catalog::oid_of;
use super::definitions::{OwnIndex, column_name, declared_type, schema_name, table_name};
use super::names::{self, quoted};
use super::session::{Postgres, text_literal};
use super::values::{Input, Substitution};
use super::{expression, uniqueness};
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Cell, Column, Index, ROWS_INDEX};
use crate::tables::target::contract::Attempt;
use crate::tables::target::successor::{
    Addition, Blueprint, ColumnFacts, DefaultValue, ForeignKey, Successor, items_of, name_of_item, unquoted,
};

impl Successor for Postgres {
    fn completions(&mut self, table: &Blueprint, referenced: &[&str]) -> Attempt<Vec<Addition>> {
        let mut additions = Vec::new();
        for facts in &table.columns {
            let column = &table.shape.columns[facts.position];
            let declared = declared_type(column, &self.casts);
            additions.extend(of_type(table, column, &declared, referenced.contains(&column.name.as_str())));
            additions.extend(of_values(table, column, &declared, facts));
        }
        for item in items_of(&table.creation) {
            additions.extend(self.of_item(table, item));
        }
        if !table.comment.is_empty() {
            let sql = format!("COMMENT ON TABLE {} IS {}", table_name(&table.place), text_literal(&table.comment));
            additions.push(Addition::new("its comment", sql));
        }
        let present = self.indexes(&table.place)?;
        for index in &table.shape.indexes {
            match OwnIndex::of(&table.shape, index) {
                Some(own) if !present.iter().any(|found| found.name == own.name) => {}
                Some(own) => additions.extend(self.of_index(table, index, &own)?),
                None => additions.push(Addition::new(format!("the index `{}`", index.name), None)),
            }
        }
        self.end_transaction("COMMIT")?;
        Ok(additions)
    }

    /// It is checked at the commit. Frameworks count on that here, where they order their writes on MySQL.
    fn foreign_key(&mut self, table: &Blueprint, key: &ForeignKey) -> Attempt<Option<Addition>> {
        let list = |names: &[String]| names.iter().map(|name| column_name(name)).collect::<Vec<_>>().join(", ");
        let definition = format!(
            "FOREIGN KEY ({}) REFERENCES {} ({}) {} DEFERRABLE INITIALLY DEFERRED",
            list(&key.columns),
            table_name(&key.parent),
            list(&key.parent_columns),
            key.actions.replace("RESTRICT", "NO ACTION")
        );
        Ok(Some(Addition::new(format!("the foreign key `{}`", key.name), constraint(table, &key.name, &definition))))
    }

    /// A user's column may draw on a sequence that it does not own, and that others use too. One with none is left alone.
    fn next_id(&self, table: &Blueprint) -> Option<Addition> {
        let column = &table.shape.columns.iter().find(|column| column.auto_increment)?.name;
        let (oid, name) = (oid_of(&table.place), text_literal(&names::of_column(column)));
        let sql = format!(
            "SELECT setval(found, greatest({}, nextval(found), (SELECT max({}) + 1 FROM {}))::bigint, false) FROM ( \
             SELECT pg_get_serial_sequence({oid}::text, {name})::regclass UNION SELECT seqrelid FROM pg_sequence \
             JOIN pg_depend ON refobjid = seqrelid AND classid = 'pg_attrdef'::regclass JOIN pg_attrdef ON pg_attrdef.oid = objid \
             JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = {oid} AND attname = {name}) AS sequences (found)",
            table.next_id.unwrap_or(1),
            column_name(column),
            table_name(&table.place)
        );
        Some(Addition::new("the next id", sql))
    }

    fn try_statement(&mut self, sql: &str) -> Attempt<()> {
        let outcome = self.define(sql);
        self.end_transaction(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).and(outcome)
    }
}

impl Postgres {
    /// What the shape does not have of an item of `SHOW CREATE TABLE`.
    fn of_item(&self, table: &Blueprint, item: &str) -> Vec<Addition> {
        let (subject, name) = (name_of_item(item), unquoted(name_of_item(item)));
        match item.split(' ').next().unwrap_or_default() {
            "PRIMARY" | "UNIQUE" => uniqueness::of_item(table, item, &self.casts),
            "KEY" if table.shape.indexes.iter().any(|index| index.name == name) => Vec::new(),
            "KEY" | "FULLTEXT" | "SPATIAL" | "VECTOR" => vec![Addition::new(format!("the index {subject}"), None)],
            "PERIOD" => vec![Addition::new(format!("the period {subject}"), None)],
            _ => {
                let Some((_, condition)) = item.rsplit_once(" CHECK (") else { return Vec::new() };
                if item.starts_with('`') && condition == format!("json_valid({subject}))") {
                    return Vec::new();
                }
                let name = if item.starts_with('`') { format!("{}_{name}_check", table.place.table) } else { name };
                let condition = expression::of_check(&format!("({condition}"), &table.shape, &self.casts);
                let sql = condition.map(|condition| constraint(table, &name, &format!("CHECK {condition}")));
                vec![Addition::new(format!("the check {subject}"), sql)]
            }
        }
    }

    /// An index's name must be the only such one in its schema.
    fn of_index(&mut self, table: &Blueprint, index: &Index, own: &OwnIndex) -> Attempt<Vec<Addition>> {
        let subject = format!("the index `{}`", index.name);
        if index.name == ROWS_INDEX {
            return Ok(vec![Addition::new(subject, own.removal(&table.place))]);
        }
        let schema = schema_name(&table.place);
        let is_primary = index.kind == IndexKind::Primary;
        let qualified = format!("{}_{}", table.place.table, if is_primary { "pkey" } else { &index.name });
        let plain = format!("{schema}.{}", quoted(&names::of_table(&index.name)));
        let is_free = !is_primary && self.finds(&format!("WHERE to_regclass({}) IS NULL", text_literal(&plain)))?;
        let name = quoted(&names::of_table(if is_free { &index.name } else { &qualified }));
        let mut sql = format!("ALTER INDEX {schema}.{} RENAME TO {name}", own.name);
        if own.kind == IndexKind::Unique {
            sql += &format!("; ALTER TABLE {} ADD UNIQUE USING INDEX {name}", table_name(&table.place));
        }
        Ok(vec![Addition::new(format!("the name of {subject}"), sql)])
    }
}

fn constraint(table: &Blueprint, name: &str, definition: &str) -> String {
    let name = quoted(&names::of_table(name));
    format!(
        "ALTER TABLE {} DROP CONSTRAINT IF EXISTS {name}, ADD CONSTRAINT {name} {definition}",
        table_name(&table.place)
    )
}

fn of_type(table: &Blueprint, column: &Column, declared: &str, is_in_foreign_key: bool) -> Vec<Addition> {
    let (own, given) = (column_name(&column.name), &column.name);
    let alter = format!("ALTER TABLE {} ALTER COLUMN {own}", table_name(&table.place));
    let check = |suffix: &str, condition: String| {
        constraint(table, &format!("{}_{given}_{suffix}", table.place.table), &format!("CHECK ({condition})"))
    };
    let mut additions = Vec::new();
    match &column.data_type {
        // An identity cannot be numeric, and the keys that refer to it must be of its type.
        DataType::Integer { bytes: 8, unsigned: true } if column.auto_increment || is_in_foreign_key => {
            additions.push(Addition::new(format!("bigint for `{given}`"), format!("{alter} TYPE bigint")));
        }
        DataType::Json => additions.push(Addition::new(format!("jsonb for `{given}`"), format!("{alter} TYPE jsonb"))),
        DataType::Enum(labels) => {
            let labels: Vec<_> = labels.iter().map(|label| text_literal(label)).collect();
            additions.push(Addition::new(
                format!("the labels of `{given}`"),
                check("labels", format!("{own} IN ({})", labels.join(", "))),
            ));
        }
        DataType::Set(_) => additions.push(Addition::new(format!("the labels of `{given}`"), None)),
        _ => {}
    }
    let item = items_of(&table.creation).find(|item| item.starts_with('`') && unquoted(name_of_item(item)) == *given);
    let after_type = item.and_then(|item| item[name_of_item(item).len()..].split(' ').nth(2));
    if after_type == Some("unsigned")
        && !column.data_type.has_charset()
        && declared != "boolean"
        && !column.auto_increment
    {
        additions.push(Addition::new(format!("UNSIGNED on `{given}`"), check("unsigned", format!("{own} >= 0"))));
    }
    additions
}

fn of_values(table: &Blueprint, column: &Column, declared: &str, facts: &ColumnFacts) -> Vec<Addition> {
    let (own, given, place) = (column_name(&column.name), &column.name, table_name(&table.place));
    let alter = format!("ALTER TABLE {place} ALTER COLUMN {own}");
    let mut additions = Vec::new();
    if column.auto_increment {
        let sql = format!("{alter} DROP IDENTITY IF EXISTS; {alter} ADD GENERATED BY DEFAULT AS IDENTITY");
        additions.push(Addition::new(format!("the identity of `{given}`"), sql));
    }
    if column.generation.is_some() {
        additions.push(Addition::new(format!("the expression of `{given}`"), None));
    } else if let Some(default) = &facts.default {
        let fits = |value: &String| declared != "boolean" || ["'0'", "'1'"].contains(&value.as_str());
        let sql = default_of(column, default).filter(fits).map(|value| format!("{alter} SET DEFAULT {value}"));
        additions.push(Addition::new(format!("the default of `{given}`"), sql));
    } else if let (DataType::Enum(labels), false) = (&column.data_type, column.is_nullable) {
        let sql = labels.first().map(|first| format!("{alter} SET DEFAULT {}", text_literal(first)));
        additions.push(Addition::new(format!("the default of `{given}`"), sql));
    }
    if facts.follows_clock {
        let name = quoted(&names::of_table(&format!("{}_{given}_on_update", table.place.table)));
        let function = format!("{}.{name}", schema_name(&table.place));
        let digits = match column.data_type {
            DataType::DateTime { digits } | DataType::Timestamp { digits } => digits,
            _ => 0,
        };
        // A cascade, which runs in a trigger here, leaves the column alone on the source.
        let body = format!(
            "BEGIN IF pg_trigger_depth() = 1 AND NEW::text <> OLD::text AND NEW.{own} IS NOT DISTINCT FROM OLD.{own} \
             THEN NEW.{own} = {}; END IF; RETURN NEW; END",
            expression::present_time(digits)
        );
        let sql = format!(
            "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {}; DROP TRIGGER IF EXISTS {name} ON {place}; \
             CREATE TRIGGER {name} BEFORE UPDATE ON {place} FOR EACH ROW EXECUTE FUNCTION {function}()",
            text_literal(&body)
        );
        additions.push(Addition::new(format!("ON UPDATE of `{given}`"), sql));
    }
    if !facts.comment.is_empty() {
        let sql = format!("COMMENT ON COLUMN {place}.{own} IS {}", text_literal(&facts.comment));
        additions.push(Addition::new(format!("the comment of `{given}`"), sql));
    }
    additions
}

fn default_of(column: &Column, default: &DefaultValue) -> Option<String> {
    let decoded;
    let value = match default {
        // Newer releases of MariaDB show a binary default so.
        DefaultValue::Expression(literal) if column.is_binary() && literal.starts_with("x'") => {
            decoded = const_hex::decode(literal[2..].strip_suffix('\'')?).ok()?;
            &decoded
        }
        DefaultValue::Expression(expression) => return expression::of_default(expression, column),
        DefaultValue::Unknown => return None,
        DefaultValue::Text(text) => text.as_bytes(),
        DefaultValue::Exact(bytes) => bytes,
    };
    let input = Input::of(column, Cell::Text(value))?;
    let mut literal = Vec::new();
    input.write_literal(&mut literal);
    String::from_utf8(literal).ok().filter(|_| matches!(input.substitution, None | Some(Substitution::ZeroDate)))
}
