//! Which of the tables in an UPDATE or DELETE are changed.

use super::assignment::Assignment;
use crate::schema::sql::{Cursor, TableName};

pub struct Target {
    pub table: TableName,
    /// If not empty, the table is changed only if it has one of these columns.
    pub if_it_has: Vec<String>,
}

/// The tables of a FROM clause or its like, each with its alias if it has one.
#[derive(Default)]
pub(super) struct References {
    tables: Vec<(TableName, Option<String>)>,
    joined: bool,
    pub for_portion: bool,
}

const JOINS: &[&str] = &["JOIN", "STRAIGHT_JOIN"];
const ENDS: &[&str] = &["SET", "WHERE", "ORDER", "LIMIT", "RETURNING", "FROM"];
const NOT_ALIASES: &[&str] =
    &["INNER", "CROSS", "LEFT", "RIGHT", "NATURAL", "ON", "USING", "USE", "FORCE", "IGNORE", "FOR"];

impl References {
    pub fn parse(cursor: &mut Cursor) -> Option<Self> {
        let mut references = Self::default();
        loop {
            while cursor.at(b'(') && !cursor.peek().is_any(&["SELECT", "WITH", "VALUES"]) {
                cursor.advance();
            }
            if !cursor.at(b'(') {
                references.read_table(cursor)?;
            }
            // A join's USING has a list; that of DELETE has tables.
            while !(cursor.take(b',') || cursor.eat_any(JOINS)) {
                if cursor.at_end() || cursor.is_any(ENDS) || cursor.is("USING") && !cursor.peek().at(b'(') {
                    return Some(references);
                } else if cursor.eat("FOR") {
                    references.for_portion |= cursor.is("PORTION");
                    cursor.eat_any(&["JOIN", "ORDER"]);
                    while references.for_portion && !cursor.eat("TO") && !cursor.at_end() {
                        cursor.skip();
                    }
                } else {
                    cursor.skip_operand();
                }
            }
            references.joined = true;
        }
    }

    fn read_table(&mut self, cursor: &mut Cursor) -> Option<()> {
        let table = cursor.table_name()?;
        if cursor.at(b'(') {
            // A table function such as JSON_TABLE.
            return Some(());
        }
        cursor.skip_partitions();
        let aliased = cursor.eat("AS")
            || cursor.at_name() && !(cursor.is_any(ENDS) || cursor.is_any(JOINS) || cursor.is_any(NOT_ALIASES));
        self.tables.push((table, if aliased { Some(cursor.name()?.into_owned()) } else { None }));
        Some(())
    }

    pub fn take_single(&mut self) -> Option<TableName> {
        if self.joined { None } else { self.tables.pop().map(|(table, _)| table) }
    }

    /// The targets of a multi-table UPDATE.
    pub fn assigned_by(self, assignments: &[Assignment]) -> Vec<Target> {
        let unqualified: Vec<_> = assignments
            .iter()
            .filter(|assignment| assignment.qualifier.is_none())
            .map(|assignment| assignment.column.to_string())
            .collect();
        let target = |(table, alias): (TableName, Option<String>)| {
            let called = alias.as_deref().unwrap_or(&table.table);
            if assignments.iter().any(|assignment| assignment.qualifier.as_deref() == Some(called)) {
                return Some(Target { table, if_it_has: Vec::new() });
            }
            (!unqualified.is_empty()).then(|| Target { table, if_it_has: unqualified.clone() })
        };
        self.tables.into_iter().filter_map(target).collect()
    }

    /// The targets of a multi-table DELETE, which `listed` names by alias or by name.
    pub fn named_by(self, listed: Self) -> Vec<Target> {
        let target = |(name, _): (TableName, _)| {
            let by_alias = self.tables.iter().find(|(_, alias)| alias.as_ref() == Some(&name.table));
            let by_name = || self.tables.iter().find(|(table, _)| *table == name);
            let by_table = || self.tables.iter().find(|(table, _)| table.table == name.table);
            let table = by_alias.or_else(by_name).or_else(by_table).map_or(name.clone(), |(table, _)| table.clone());
            Target { table, if_it_has: Vec::new() }
        };
        listed.tables.into_iter().map(target).collect()
    }
}
