//! What PostgreSQL's catalog says of a table.

use super::definitions::{OwnIndex, indexes_of, table_name};
use super::names::quoted;
use super::session::{Postgres, text_literal};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::IndexKind;
use crate::tables::model::Shape;
use crate::tables::target::contract::{Additions, Attempt, Definition, Failure, FoundColumn};

pub(super) fn oid_of(name: &TableName) -> String {
    format!("to_regclass({})", text_literal(&table_name(name)))
}

impl Postgres {
    pub(super) fn definition(&mut self, name: &TableName) -> Attempt<Option<Definition>> {
        let columns = self.columns(name, "atttypmod")?;
        if columns.is_empty() {
            return Ok(None);
        }
        let unique = self.indexes(name)?.into_iter().filter(|index| index.kind != IndexKind::Plain);
        Ok(Some(Definition { columns, keys: unique.map(|index| index.columns).collect() }))
    }

    /// With the `modifier` -1, a type has no length.
    pub(super) fn columns(&mut self, name: &TableName, modifier: &str) -> Attempt<Vec<FoundColumn>> {
        let rows = self.rows(format!(
            "SELECT attname, format_type(atttypid, {modifier}), attnotnull FROM pg_attribute \
             WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            oid_of(name)
        ))?;
        let column = |[name, declared, not_null]: [String; 3]| FoundColumn {
            name: quoted(&name),
            declared,
            is_nullable: not_null == "f",
        };
        Ok(rows.into_iter().map(column).collect())
    }

    /// One with a condition counts as plain, and a part that is an expression has an empty name.
    pub(super) fn indexes(&mut self, name: &TableName) -> Attempt<Vec<OwnIndex>> {
        let parts: Vec<[String; 5]> = self.rows(format!(
            "SELECT relname, indisprimary, indisunique AND indpred IS NULL, amname, attname FROM pg_index \
             JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam \
             CROSS JOIN unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place) \
             LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number \
             WHERE indrelid = {} AND place <= indnkeyatts ORDER BY relname, place",
            oid_of(name)
        ))?;
        let index = |parts: &[[String; 5]]| {
            let [name, is_primary, is_unique, method, _] = &parts[0];
            let kind = match (&**is_primary, &**is_unique) {
                ("t", _) => IndexKind::Primary,
                (_, "t") => IndexKind::Unique,
                _ => IndexKind::Plain,
            };
            OwnIndex {
                name: quoted(name),
                kind,
                is_hash: method == "hash",
                columns: parts.iter().map(|part| quoted(&part[4])).collect(),
            }
        };
        Ok(parts.chunk_by(|a, b| a[0] == b[0]).map(index).collect())
    }

    /// A foreign key has triggers on both of its tables.
    pub(super) fn has_triggers(&mut self, name: &TableName) -> Attempt<bool> {
        let table = oid_of(name);
        self.finds(&format!(
            "FROM pg_trigger WHERE tgrelid = {table} UNION ALL SELECT FROM pg_rewrite WHERE ev_class = {table}"
        ))
    }

    pub(super) fn is_referenced(&mut self, name: &TableName) -> Attempt<bool> {
        self.finds(&format!("FROM pg_constraint WHERE confrelid = {} AND conrelid <> confrelid", oid_of(name)))
    }

    pub(super) fn has_policies(&mut self, name: &TableName) -> Attempt<bool> {
        self.finds(&format!("FROM pg_class WHERE oid = {} AND relrowsecurity", oid_of(name)))
    }

    pub(super) fn find_additions(&mut self, name: &TableName, own: &Shape) -> Attempt<Additions> {
        if self.has_policies(name)? {
            return Ok(Additions::Policies);
        }
        let table = oid_of(name);
        let has_any = self.finds(&format!(
            "FROM pg_class WHERE oid = {table} AND relacl IS NOT NULL \
             UNION ALL SELECT FROM pg_attribute WHERE attrelid = {table} AND attacl IS NOT NULL \
             UNION ALL SELECT FROM pg_constraint WHERE conrelid = {table} AND contype NOT IN ('p', 'n') \
             UNION ALL SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = {table} \
             AND classid NOT IN ('pg_class'::regclass, 'pg_type'::regclass, 'pg_constraint'::regclass)"
        ))?;
        Ok(if has_any || self.indexes(name)?.len() > indexes_of(own).len() { Additions::Some } else { Additions::None })
    }

    /// The server would drop a user's index or constraint along with it.
    pub(super) fn drop_column(&mut self, name: &TableName, column: &str) -> Attempt<()> {
        let dependents = self.values(format!(
            "SELECT pg_describe_object(classid, objid, 0) FROM pg_depend \
             JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid \
             WHERE refclassid = 'pg_class'::regclass AND refobjid = {} AND '\"' || replace(attname, '\"', '\"\"') || '\"' = {} \
             AND classid <> 'pg_attrdef'::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = objid AND contype = 'n')",
            oid_of(name),
            text_literal(column)
        ))?;
        match dependents.first() {
            Some(dependent) => {
                Err(Failure::Rejected(format!("the column {column} is to go, and {dependent} depends on it")))
            }
            None => self.define(format!("ALTER TABLE {} DROP COLUMN {column}", table_name(name))),
        }
    }

    pub(super) fn finds(&mut self, clauses: &str) -> Attempt<bool> {
        Ok(self.run(format!("SELECT {clauses} LIMIT 1"), &mut |_| Ok(()))? > 0)
    }
}
