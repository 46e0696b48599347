//! Gives a table new rows, and new columns if need be, in one transaction. The table itself stays, with all that is on it.

use super::definitions::{OwnIndex, column_name, indexes_of, replica_identity, schema_name, table_name};
use super::session::Postgres;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::IndexKind;
use crate::tables::model::Column;
use crate::tables::target::contract::{Attempt, Definition, Failure, Replacement, Target};
use crate::tables::target::refill::{Dialect, missing_table, outdated_columns, refill};

impl Postgres {
    pub(super) fn replace_table(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        let shape = replacement.shape;
        if shape.key.is_empty() && self.is_referenced(name)? {
            return Err(Failure::Rejected(
                "a foreign key refers to it, and no key tells which rows are to stay".into(),
            ));
        }
        let drop_hidden = format!("DROP TABLE {}", table_name(replacement.hidden));
        if replacement.keeps_definition {
            return self.copy_rows(name, replacement).and_then(|()| self.define(drop_hidden));
        }
        let found = self.definition(name)?.ok_or_else(missing_table)?;
        let wanted = self.definition_for(shape)?;
        let mut present = self.indexes(name)?;
        present.retain(|index| is_own(index, replacement));
        let mut last_steps = Vec::new();
        let mut renames = Vec::new();
        for index in indexes_of(shape) {
            match present.iter().position(|known| known.is_like(&index)).map(|position| present.remove(position)) {
                Some(kept) => {
                    renames.push(format!("ALTER INDEX {}.{} RENAME TO {}", schema_name(name), kept.name, index.name))
                }
                None => last_steps.push(index.creation(name)),
            }
        }
        let outdated = outdated_columns(self, &found, &wanted, replacement);
        let keeps_columns = wanted.columns.iter().all(|column| found.columns.contains(column)) && outdated.is_empty();
        // Without DDL, no reader waits.
        if !keeps_columns || !present.is_empty() || !last_steps.is_empty() {
            self.lock(name)?;
            if !self.has_triggers(name)? {
                self.define(format!("TRUNCATE {}", table_name(name)))?;
            }
            present.iter().try_for_each(|index| self.define(index.removal(name)))?;
            let required = self.loosen(name, &found, &wanted)?;
            outdated.iter().try_for_each(|column| self.drop_column(name, column))?;
            last_steps.splice(0..0, required);
            last_steps.extend(replica_identity(name, shape));
        } else if self.lacks_replica_identity(name)? {
            self.lock(name)?;
            replica_identity(name, shape).into_iter().try_for_each(|sql| self.define(sql))?;
        }
        self.copy_rows(name, replacement)?;
        self.define("SET CONSTRAINTS ALL IMMEDIATE")?;
        [drop_hidden].iter().chain(&renames).chain(&last_steps).try_for_each(|sql| self.define(sql))
    }

    fn lacks_replica_identity(&mut self, name: &TableName) -> Attempt<bool> {
        self.finds(&format!(
            "FROM pg_class WHERE oid = {} AND relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = oid AND indisprimary)",
            super::catalog::oid_of(name)
        ))
    }

    /// Gives the table columns that take both its old rows and its new. Returns the statements that then make them strict.
    fn loosen(&mut self, name: &TableName, found: &Definition, wanted: &Definition) -> Attempt<Vec<String>> {
        let alter = format!("ALTER TABLE {}", table_name(name));
        let mut required = Vec::new();
        for column in wanted.columns.iter().filter(|column| !found.columns.contains(column)) {
            let (own, declared) = (&column.name, &column.declared);
            let is_in_key = |definition: &Definition| definition.keys.iter().any(|key| key.contains(own));
            match found.column(own) {
                None => self.define(format!("{alter} ADD COLUMN {own} {declared}"))?,
                Some(old) if old.declared == *declared => {}
                // The old rows are still to be found by it.
                Some(_) if is_in_key(found) && is_in_key(wanted) => {
                    self.define(format!("{alter} ALTER COLUMN {own} TYPE {declared} USING {own}::text::{declared}"))?;
                }
                Some(_) => self.define(format!(
                    "{alter} ALTER COLUMN {own} DROP NOT NULL, ALTER COLUMN {own} DROP DEFAULT, ALTER COLUMN {own} TYPE {declared} USING NULL"
                ))?,
            }
            if column.is_nullable {
                self.define(format!("{alter} ALTER COLUMN {own} DROP NOT NULL"))?;
            } else {
                required.push(format!("{alter} ALTER COLUMN {own} SET NOT NULL"));
            }
        }
        Ok(required)
    }

    fn copy_rows(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        let (types, hidden_types) = (self.columns(name, "-1")?, self.columns(replacement.hidden, "-1")?);
        // A cast to a type with a length would cut a value in silence.
        let value = |column: &Column, value: String| {
            let own = column_name(&column.name);
            let [to, from] = [&types, &hidden_types]
                .map(|all| all.iter().find(|found| found.name == own).map(|found| &found.declared));
            to.filter(|_| to != from).map_or(value.clone(), |declared| format!("{value}::text::{declared}"))
        };
        let differs = |old: &str, new: &str| format!("{old}::text IS DISTINCT FROM {new}::text");
        refill(
            self,
            name,
            replacement,
            &Dialect { value: &value, differs, joins_first: false, insert_option: "OVERRIDING SYSTEM VALUE" },
        )
    }
}

fn is_own(index: &OwnIndex, replacement: &Replacement) -> bool {
    let suffix = index.name.trim_end_matches('"').rsplit('_').next().unwrap_or_default();
    let has_own_form = suffix.len() == 8 && suffix.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_known = |former| indexes_of(former).iter().any(|own| own.name == index.name);
    index.kind == IndexKind::Primary || replacement.former.map_or(has_own_form, is_known)
}
