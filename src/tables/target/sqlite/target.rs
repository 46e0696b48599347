//! A target in an SQLite file.

use rusqlite::params_from_iter;

use super::definitions::{columns_of, create_index, create_table, declared_type, quoted};
use super::file::Sqlite;
use super::values::{stored, write_literal, write_selected};
use crate::base::error::Result;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::IndexKind;
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};
use crate::tables::target::contract::{
    Additions, Attempt, Definition, Failure, FoundColumn, Replacement, Spelling, Target,
};
use crate::tables::target::refill::{Dialect, missing_table, outdated_columns, refill};

impl Sqlite {
    /// Runs the statement for each row, whose cells are its parameters. Returns how many rows that has changed.
    fn write_rows(&self, sql: &str, shape: &Shape, rows: &[Tuple]) -> Attempt<Vec<usize>> {
        self.write(|connection| {
            let mut statement = connection.prepare_cached(sql)?;
            let values = |row: Tuple<'_>, statement: &mut rusqlite::Statement| {
                let cells = shape.columns.iter().zip(row.cells());
                statement.execute(params_from_iter(cells.map(|(column, cell)| stored(column, cell))))
            };
            rows.iter().map(|&row| values(row, &mut statement)).collect()
        })
    }

    fn end_transaction(&mut self, statement: &str) -> Attempt<()> {
        if self.connection.is_autocommit() {
            Ok(())
        } else {
            self.attempt(|connection| connection.execute_batch(statement))
        }
    }
}

impl Spelling for Sqlite {
    fn column_name(&self, name: &str) -> String {
        quoted(name)
    }

    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>) {
        write_literal(stored(column, cell), out);
    }
}

impl Target for Sqlite {
    fn table_name(&self, name: &TableName) -> String {
        quoted(&self.own_name(name))
    }

    fn ignores_case_of_names(&self) -> bool {
        true
    }

    /// A transaction that writes has the whole file.
    fn locking_clause(&self) -> &'static str {
        ""
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn keeps_collation(&mut self, _column: &Column) -> Result<bool> {
        Ok(false)
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        self.write(|connection| connection.execute(&String::from_utf8_lossy(sql), [])).map(|count| count as u64)
    }

    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        let table = self.table_name(name);
        // On its own, a quoted name that no column has would be taken as text.
        let list: Vec<_> = columns.iter().map(|column| format!("{table}.{}", quoted(&column.name))).collect();
        let sql = format!("SELECT {} FROM {table} {}", list.join(", "), String::from_utf8_lossy(clauses));
        let visited = self.attempt(|connection| {
            let mut statement = connection.prepare(&sql)?;
            let mut rows = statement.query([])?;
            let mut tuple = Vec::new();
            while let Some(row) = rows.next()? {
                tuple.clear();
                for (index, column) in columns.iter().enumerate() {
                    write_selected(column, row.get_ref(index)?, &mut tuple);
                }
                if let Err(error) = visit(Tuple(&tuple)) {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        });
        Ok(visited??)
    }

    fn commit(&mut self) -> Attempt<()> {
        self.end_transaction("COMMIT")
    }

    fn roll_back(&mut self) -> Attempt<()> {
        self.end_transaction("ROLLBACK")
    }

    /// The first read takes the snapshot.
    fn begin_snapshot(&mut self) -> Attempt<()> {
        self.roll_back()?;
        self.attempt(|connection| connection.execute_batch("BEGIN"))?;
        self.rows::<1>("SELECT name FROM sqlite_schema LIMIT 1", []).map(drop)
    }

    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()> {
        let names: Vec<_> = shape.columns.iter().map(|column| quoted(&column.name)).collect();
        let sql = format!(
            "INSERT INTO {} ({}) VALUES ({})",
            self.table_name(name),
            names.join(","),
            vec!["?"; names.len()].join(",")
        );
        self.define("SAVEPOINT inserting")?;
        match self.write_rows(&sql, shape, rows) {
            Ok(_) => self.define("RELEASE inserting"),
            Err(Failure::Duplicate) => {
                self.define("ROLLBACK TO inserting; RELEASE inserting").and(Err(Failure::Duplicate))
            }
            Err(failure) => Err(failure),
        }
    }

    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64> {
        let term = |position: &usize| format!("{} = ?{}", quoted(&shape.columns[*position].name), position + 1);
        let assignments: Vec<_> =
            (0..shape.columns.len()).filter(|position| !shape.key.contains(position)).map(|at| term(&at)).collect();
        let key: Vec<_> = shape.key.iter().map(term).collect();
        let sql =
            format!("UPDATE {} SET {} WHERE {}", self.table_name(name), assignments.join(", "), key.join(" AND "));
        let counts = self.write_rows(&sql, shape, rows)?;
        let missing: Vec<_> = rows.iter().zip(counts).filter(|(_, count)| *count == 0).map(|(row, _)| *row).collect();
        self.insert(name, shape, &missing).map(|()| missing.len() as u64)
    }

    fn equal_rows(&self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Vec<u8> {
        let id =
            ["_rowid_", "rowid", "oid"].into_iter().find(|name| shape.position(name).is_none()).unwrap_or_default();
        let mut sql = format!("WHERE {id} IN (SELECT {id} FROM {} WHERE TRUE", self.table_name(name)).into_bytes();
        // The parser limits how deep an expression is.
        for (position, (column, cell)) in shape.columns.iter().zip(row.cells()).enumerate() {
            let opening = if position % 100 == 0 { " AND (" } else { " AND " };
            sql.extend_from_slice(format!("{opening}{} IS ", quoted(&column.name)).as_bytes());
            self.write_literal(column, cell, &mut sql);
            sql.extend((position % 100 == 99 || position + 1 == shape.columns.len()).then_some(b')'));
        }
        [sql, format!(" LIMIT {count})").into_bytes()].concat()
    }

    fn describe(&mut self, name: &TableName) -> Attempt<Option<Definition>> {
        let table = self.own_name(name);
        let rows: Vec<[String; 4]> =
            self.rows("SELECT name, type, \"notnull\" || '', pk || '' FROM pragma_table_xinfo(?)", [&table])?;
        let sql = "SELECT list.name, part.name FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS part WHERE \"unique\" AND NOT partial";
        let parts: Vec<[String; 2]> = self.rows(sql, [&table])?;
        let mut keys: Vec<Vec<_>> = parts
            .chunk_by(|a, b| a[0] == b[0])
            .map(|parts| parts.iter().map(|[_, name]| quoted(name)).collect())
            .collect();
        keys.push(rows.iter().filter(|[.., key]| key != "0").map(|[name, ..]| quoted(name)).collect());
        let column = |[name, declared, not_null, _]: [String; 4]| FoundColumn {
            name: quoted(&name),
            declared,
            is_nullable: not_null == "0",
        };
        Ok((!rows.is_empty()).then(|| Definition { columns: rows.into_iter().map(column).collect(), keys }))
    }

    fn definition_for(&mut self, shape: &Shape) -> Attempt<Definition> {
        let found = |column: &Column| FoundColumn {
            name: quoted(&column.name),
            declared: declared_type(column).into(),
            is_nullable: column.is_nullable,
        };
        let keys = shape.indexes.iter().filter(|index| index.kind != IndexKind::Plain).map(columns_of);
        Ok(Definition { columns: shape.columns.iter().map(found).collect(), keys: keys.collect() })
    }

    /// This session checks no foreign keys.
    fn is_watched(&mut self, name: &TableName) -> Attempt<bool> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE";
        Ok(!self.rows::<1>(sql, [self.own_name(name)])?.is_empty())
    }

    fn additions(&mut self, name: &TableName, own: &Shape) -> Attempt<Additions> {
        Ok(if self.added_objects(name, Some(own))?.is_empty() { Additions::None } else { Additions::Some })
    }

    /// Triggers hear of the new rows only if the columns stay as they are.
    fn replace(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        let found = self.describe(name)?.ok_or_else(missing_table)?;
        let wanted = self.definition_for(replacement.shape)?;
        let outdated = outdated_columns(self, &found, &wanted, replacement);
        let added = found
            .columns
            .iter()
            .find(|column| wanted.column(&column.name).is_none() && !outdated.contains(&column.name));
        let keeps_columns = outdated.is_empty() && wanted.columns.iter().all(|column| found.columns.contains(column));
        if replacement.keeps_definition || keeps_columns && (added.is_some() || self.is_watched(name)?) {
            let differs = |old: &str, new: &str| format!("{old} IS NOT {new}");
            refill(
                self,
                name,
                replacement,
                &Dialect { value: &|_, value| value, differs, joins_first: false, insert_option: "" },
            )?;
            if replacement.keeps_definition || added.is_some() {
                return self.drop_table(replacement.hidden);
            }
        } else if let Some(column) = added {
            return Err(Failure::Rejected(format!("it must be made anew, and has the added column {}", column.name)));
        }
        self.put_in_place(&self.table_name(replacement.hidden), name, &self.added_objects(name, replacement.former)?)
    }

    fn drop_table(&mut self, name: &TableName) -> Attempt<()> {
        self.define(&format!("DROP TABLE IF EXISTS {}", self.table_name(name)))
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(!self.rows::<1>(&format!("SELECT '' FROM {} LIMIT 1", self.table_name(name)), [])?.is_empty())
    }

    fn count(&mut self, name: &TableName) -> Attempt<u64> {
        let rows = self.rows::<1>(&format!("SELECT COUNT(*) || '' FROM {}", self.table_name(name)), [])?;
        Ok(rows.concat().concat().parse().unwrap_or(0))
    }

    fn empty(&mut self, name: &TableName) -> Attempt<()> {
        self.define(&format!("DELETE FROM {}", self.table_name(name)))
    }

    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()> {
        let table = self.table_name(name);
        let indexes: String = shape.indexes.iter().map(|index| create_index(&table, index)).collect();
        self.define(&format!("{}; {indexes}", create_table(&table, shape)))
    }

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()> {
        self.migrate(name, migration)
    }

    /// It goes by way of a name of its own, since the new name may differ only in case.
    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        pairs.iter().try_for_each(|(from, to)| {
            let (from, to) = (self.table_name(from), self.table_name(to));
            self.define(&format!(
                "ALTER TABLE {from} RENAME TO binferry_renamed; ALTER TABLE binferry_renamed RENAME TO {to}"
            ))
        })
    }

    /// A process that has ended holds no lock, and one that has not is fenced at its next commit.
    fn seize_lock(&mut self, _name: &str) -> Result<()> {
        Ok(self.define("")?)
    }

    fn try_privileges(&mut self, _databases: &[String]) -> Result<()> {
        Ok(())
    }
}
