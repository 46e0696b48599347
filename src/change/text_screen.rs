//! Decides whether a statement's text may go out beside masks and filters. It may only if it is proved to be about
//! nothing but tables whose every value is published.

use super::Policy;
use crate::schema::sql::reach::{Reach, only_table, reach};
use crate::schema::sql::{Cursor, TableName, readings, same_name};
use crate::schema::{NameCase, Schema};

#[derive(Clone, Copy)]
pub struct TextScreen<'a> {
    pub policy: &'a Policy,
    pub schema: &'a Schema,
}

impl TextScreen<'_> {
    #[inline]
    pub fn is_needed(self) -> bool {
        !self.policy.masks.is_empty() || self.policy.filter.hides_values() || self.policy.routes_by_value()
    }

    /// For a statement that is logged with its session's settings.
    pub fn passes_statement(self, text: &[u8], database: &str, statement: Cursor) -> bool {
        match only_table(text, database) {
            Some(name) => self.is_open(&name, false),
            None => self.reach(statement).is_some_and(|tables| tables.iter().all(|name| self.is_open(name, false))),
        }
    }

    /// For the text that comes with rows, which has no settings and no database. `changed` has the tables of its
    /// table maps, and none of them has a masked column.
    pub fn passes_annotation(self, text: &[u8], changed: &[&TableName]) -> bool {
        let is_changed = |name: &TableName| changed.contains(&&*self.schema.key(name));
        let are_open = |tables: &mut [TableName]| {
            let database = tables.first().and_then(|target| session_database(target, changed));
            tables.iter_mut().all(|name| {
                if name.database.is_empty() {
                    name.database = database.unwrap_or_default().to_owned();
                }
                !name.database.is_empty() && self.is_open(name, is_changed(name))
            })
        };
        match only_table(text, "") {
            Some(name) => are_open(&mut [name]),
            None => readings(text, "")
                .into_iter()
                .all(|reading| self.reach(reading).is_some_and(|mut all| are_open(&mut all))),
        }
    }

    /// The tables that the text may show values of. `None` if that cannot be told.
    fn reach(self, statement: Cursor) -> Option<Vec<TableName>> {
        let Reach { tables, has_routine_variables } = reach(statement)?;
        // A routine's variable that is named like a masked column is taken to hold such a value.
        (!has_routine_variables || !self.policy.masks.are_named_in(statement, self.schema)).then_some(tables)
    }

    /// What has neither a definition nor a table map may be a view of a masked table, under any column names.
    fn is_open(self, name: &TableName, has_table_map: bool) -> bool {
        let Policy { masks, filter, .. } = self.policy;
        let name = &*self.schema.key(name);
        let is_unmasked = || has_table_map || self.schema.table(name).is_some() && !masks.touch(name, self.schema);
        let has_no_rules = |any_case| filter.for_table(name, any_case).is_some_and(|rows| rows.passes_all());
        // The text may spell a name in another case than the filters do, and the server may not mind.
        let may_fold =
            self.schema.name_case() == NameCase::Unknown && self.schema.table(name).is_none() && !has_table_map;
        let folded = || TableName::new(name.database.to_lowercase(), name.table.to_lowercase());
        !self.policy.routes_by_value()
            && (masks.is_empty() || is_unmasked())
            && has_no_rules(self.schema.folds_case())
            && (!may_fold || filter.for_table(&folded(), true).is_some_and(|rows| rows.passes_all()))
    }
}

/// The database that was in use, if the statement's target has none of its own and only one changed table is called so.
fn session_database<'a>(target: &TableName, changed: &[&'a TableName]) -> Option<&'a str> {
    let mut candidates =
        changed.iter().filter(|name| target.database.is_empty() && same_name(&name.table, &target.table));
    let first = candidates.next()?;
    candidates.all(|other| other.database == first.database).then_some(&first.database)
}
