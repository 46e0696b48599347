//! Gives a table the rows of a hidden one. Grants and views go by the name, so the two can swap theirs.

use super::definitions::index_item;
use super::server::{MySql, retired};
use crate::base::escape::quoted;
use crate::schema::sql::{TableName, quote_identifier};
use crate::tables::model::{Column, Shape};
use crate::tables::target::contract::{Attempt, Definition, Failure, Replacement, Target};
use crate::tables::target::refill::{Dialect, missing_table, outdated_columns, refill};
use crate::tables::target::successor::{items_of, name_of_item};

impl MySql {
    pub(super) fn creation(&mut self, name: &TableName) -> Attempt<String> {
        Ok(self.rows(&format!("SHOW CREATE TABLE {}", self.table_name(name)))?.concat().pop().unwrap_or_default())
    }

    /// The table's indexes and constraints that none of these shapes has.
    pub(super) fn added_items(&mut self, name: &TableName, own: &[&Shape]) -> Attempt<Vec<String>> {
        let is_own = |item: &str| {
            own.iter().flat_map(|shape| &shape.indexes).any(|index| quote_identifier(&index.name) == name_of_item(item))
        };
        let creation = self.creation(name)?;
        let added =
            items_of(&creation).filter(|item| !item.starts_with('`') && !item.starts_with("PRIMARY") && !is_own(item));
        Ok(added.map(String::from).collect())
    }

    pub(super) fn replace_table(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        if replacement.keeps_definition {
            return self.copy_rows(name, replacement).and_then(|()| self.drop_table(replacement.hidden));
        }
        let found = self.describe(name)?.ok_or_else(missing_table)?;
        let wanted = self.definition_for(replacement.shape)?;
        let outdated = outdated_columns(self, &found, &wanted, replacement);
        let has_added_column = found
            .columns
            .iter()
            .any(|column| wanted.column(&column.name).is_none() && !outdated.contains(&column.name));
        let shapes: Vec<_> = replacement.former.into_iter().chain([replacement.shape]).collect();
        let mut added = self.added_items(name, &shapes)?;
        let has_outdated = |item: &String| outdated.iter().any(|column| item.contains(column));
        if replacement.former.is_none() {
            added.retain(|item| !item.starts_with("UNIQUE") && !has_outdated(item));
        } else if let Some(item) = added.iter().find(|item| has_outdated(item)) {
            return Err(Failure::Rejected(format!("{} depends on a column that is to go", name_of_item(item))));
        }
        // These would stay with the old table.
        if has_added_column
            || added.iter().any(|item| item.starts_with("CONSTRAINT"))
            || self.is_watched(name)?
            || self.is_referenced(name)?
        {
            return self.refit(name, replacement, [&found, &wanted], &outdated, &added);
        }
        let (table, hidden) = (self.table_name(name), self.table_name(replacement.hidden));
        for item in added {
            match self.define(name, format!("ALTER TABLE {hidden} ADD {item}")) {
                Err(Failure::Rejected(_)) if replacement.former.is_none() => {}
                outcome => outcome?,
            }
        }
        let old = self.table_name(&retired(replacement.hidden));
        self.define(name, format!("RENAME TABLE {table} TO {old}, {hidden} TO {table}"))?;
        self.drop_table(replacement.hidden)
    }

    fn is_referenced(&mut self, name: &TableName) -> Attempt<bool> {
        let TableName { database, table } = self.own_name(name);
        let found = self.rows(&format!(
            "SELECT 1 FROM information_schema.referential_constraints WHERE constraint_schema = {} AND referenced_table_name = {} LIMIT 1",
            quoted(&database),
            quoted(&table)
        ))?;
        Ok(!found.is_empty())
    }

    /// DDL commits by itself, so readers see the old rows in the new columns for a while.
    fn refit(
        &mut self,
        name: &TableName,
        replacement: &Replacement,
        [found, wanted]: [&Definition; 2],
        outdated: &[String],
        added: &[String],
    ) -> Attempt<()> {
        let shape = replacement.shape;
        let (creation, hidden_creation) = (self.creation(name)?, self.creation(replacement.hidden)?);
        let is_stale = |item: &&str| {
            !item.starts_with('`')
                && !added.iter().any(|known| known == item)
                && !items_of(&hidden_creation).any(|new| new == *item)
        };
        let stale: Vec<_> = items_of(&creation).filter(is_stale).map(name_of_item).collect();
        let mut first: Vec<_> = stale.iter().map(|index| format!("DROP INDEX {index}")).collect();
        let mut last = Vec::new();
        first.extend(outdated.iter().map(|column| format!("DROP COLUMN {column}")));
        for (column, new) in shape.columns.iter().zip(&wanted.columns).filter(|(_, new)| !found.columns.contains(new)) {
            let old = found.column(&new.name);
            let loose =
                Column { is_nullable: column.is_nullable || old.is_none_or(|old| old.is_nullable), ..column.clone() };
            first.push(format!(
                "{} COLUMN {}",
                if old.is_some() { "MODIFY" } else { "ADD" },
                self.definitions().column(&loose)
            ));
            last.extend((loose != *column).then(|| format!("MODIFY COLUMN {}", self.definitions().column(column))));
        }
        for index in &shape.indexes {
            let own = quote_identifier(&index.name);
            if stale.contains(&&*own)
                || !items_of(&creation).any(|item| !item.starts_with('`') && name_of_item(item) == own)
            {
                last.push(format!("ADD {}", index_item(shape, index)));
            }
        }
        let alter = |this: &mut Self, steps: &[String]| match steps {
            [] => Ok(()),
            _ => this.define(name, format!("ALTER TABLE {} {}", this.table_name(name), steps.join(", "))),
        };
        // The old values need not fit, as they are about to go.
        self.leniently(|this| {
            alter(this, &first)?;
            this.copy_rows(name, replacement)?;
            alter(this, &last)
        })?;
        self.drop_table(replacement.hidden)
    }

    fn copy_rows(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        let differs =
            |old: &str, new: &str| format!("NOT ({old} <=> {new} AND CAST({old} AS BINARY) <=> CAST({new} AS BINARY))");
        refill(
            self,
            name,
            replacement,
            &Dialect { value: &|_, value| value, differs, joins_first: true, insert_option: "" },
        )
    }
}
