//! What a table on PostgreSQL needs before an application writes to it.

use super::catalog::oid_of;
use super::definitions::{OwnIndex, column_name, declared_type, schema_name, table_name};
use super::expression::translate;
use super::names::{self, quoted};
use super::session::{Postgres, text_literal};
use super::values::Input;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Cell, Column, Index, ROWS_INDEX};
use crate::tables::target::contract::Attempt;
use crate::tables::target::successor::{
    Addition, Blueprint, ColumnFacts, DefaultValue, ForeignKey, Successor, items_of, name_of_item,
};

impl Successor for Postgres {
    fn completions(&mut self, table: &Blueprint, referenced: &[&str]) -> Attempt<Vec<Addition>> {
        let mut additions = Vec::new();
        for facts in &table.columns {
            let column = &table.shape.columns[facts.position];
            let declared = declared_type(column, &self.casts);
            additions.extend(of_type(table, column, &declared, referenced.contains(&column.name.as_str())));
            additions.extend(of_values(table, column, facts));
        }
        for item in items_of(&table.creation) {
            let subject = name_of_item(item);
            if item.starts_with("FULLTEXT") || item.starts_with("SPATIAL") || item.starts_with("VECTOR") {
                additions.push(Addition::new(format!("the index {subject}"), None));
            } else if let Some((_, condition)) =
                item.split_once(" CHECK (").filter(|(_, condition)| !condition.starts_with("json_valid("))
            {
                let name = subject.trim_matches('`');
                let name =
                    if item.starts_with('`') { format!("{}_{name}_check", table.place.table) } else { name.into() };
                let check = |condition| constraint(table, &name, &format!("CHECK {condition}"));
                additions.push(Addition::new(
                    format!("the check {subject}"),
                    translate(&format!("({condition}")).map(check),
                ));
            }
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

    fn try_statement(&mut self, sql: &str) -> Attempt<()> {
        let outcome = self.define(sql);
        self.end_transaction(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" }).and(outcome)
    }
}

impl Postgres {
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
        let has_prefix = index.parts.iter().any(|part| part.prefix.is_some());
        let is_weaker = index.kind != IndexKind::Plain && (own.is_hash || has_prefix);
        let loss = is_weaker.then(|| Addition::new(format!("what {subject} keeps unique"), None));
        Ok([Addition::new(format!("the name of {subject}"), sql)].into_iter().chain(loss).collect())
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
    if matches!(column.data_type, DataType::Integer { unsigned: true, .. })
        && declared != "boolean"
        && !column.auto_increment
    {
        additions.push(Addition::new(format!("UNSIGNED on `{given}`"), check("unsigned", format!("{own} >= 0"))));
    }
    additions
}

fn of_values(table: &Blueprint, column: &Column, facts: &ColumnFacts) -> Vec<Addition> {
    let (own, given, place) = (column_name(&column.name), &column.name, table_name(&table.place));
    let alter = format!("ALTER TABLE {place} ALTER COLUMN {own}");
    let mut additions = Vec::new();
    if column.auto_increment {
        let next = table.next_id.unwrap_or(1);
        let sql = format!(
            "{alter} DROP IDENTITY IF EXISTS; {alter} ADD GENERATED BY DEFAULT AS IDENTITY; \
             SELECT setval(pg_get_serial_sequence({}::text, {}), greatest({next}, max({own}) + 1), false) FROM {place}",
            oid_of(&table.place),
            text_literal(&names::of_column(given))
        );
        additions.push(Addition::new(format!("the identity of `{given}`"), sql));
    }
    if column.generation.is_some() {
        additions.push(Addition::new(format!("the expression of `{given}`"), None));
    } else if let Some(default) = &facts.default {
        let sql = default_of(column, default).map(|value| format!("{alter} SET DEFAULT {value}"));
        additions.push(Addition::new(format!("the default of `{given}`"), sql));
    }
    if facts.follows_clock {
        let name = quoted(&names::of_table(&format!("{}_{given}_on_update", table.place.table)));
        let function = format!("{}.{name}", schema_name(&table.place));
        let body = format!(
            "BEGIN IF NEW::text <> OLD::text AND NEW.{own} IS NOT DISTINCT FROM OLD.{own} THEN NEW.{own} = CURRENT_TIMESTAMP; END IF; RETURN NEW; END"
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
    match default {
        DefaultValue::Expression(expression) => translate(expression),
        DefaultValue::Text(text) => {
            let mut literal = Vec::new();
            Input::of(column, Cell::Text(text.as_bytes()))?.write_literal(&mut literal);
            String::from_utf8(literal).ok()
        }
    }
}
