//! A target on PostgreSQL.

use super::definitions::OwnIndex;
use super::session::{LOCK_CLASS, Postgres, text_literal};
use super::values::{Input, Substitution, selected, write_selected};
use super::{definitions, names};
use crate::base::error::Result;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};
use crate::tables::target::config::Cast;
use crate::tables::target::contract::{
    Additions, Attempt, Definition, Failure, FoundColumn, Replacement, Spelling, Target,
};
use crate::tables::target::successor::Successor;

impl Postgres {
    fn define_all(&mut self, statements: Vec<String>) -> Attempt<()> {
        statements.iter().try_for_each(|sql| self.define(sql))
    }

    /// A user may own a schema, and lack the right to make one.
    fn ensure_schema(&mut self, name: &TableName) -> Attempt<()> {
        let schema = definitions::schema_name(name);
        if self.values(format!("SELECT 1 WHERE to_regnamespace({}) IS NULL", text_literal(&schema)))?.is_empty() {
            return Ok(());
        }
        self.execute(format!("CREATE SCHEMA {schema}").as_bytes()).map(drop)
    }

    /// `None` for NULL.
    #[inline]
    fn input<'a>(&mut self, column: &Column, cell: Cell<'a>) -> Attempt<Option<Input<'a>>> {
        let Some(input) = Input::of(column, cell) else { return Ok(None) };
        let name = column.name.escape_debug();
        if column.is_boolean && !matches!(&*input.text, b"0" | b"1") && self.casts.contains(&Cast::Boolean) {
            return Err(Failure::Rejected(format!(
                "the column {name} has another value than 0 or 1; take boolean out of COPY_CASTS"
            )));
        }
        if let Some(substitution) = input.substitution {
            let problem =
                format!("PostgreSQL cannot hold all values of the column {name}: it has {}", substitution.describe());
            if !self.substitutes && substitution != Substitution::ZeroDate {
                return Err(Failure::Rejected(format!("{problem} only with UNFIT_VALUES=substitute")));
            }
            self.remarks.insert(problem);
        }
        Ok(Some(input))
    }

    fn remark_on_names(&mut self, name: &TableName, columns: &[Column]) {
        let mut own_names =
            vec![(&name.database, names::of_schema(&name.database)), (&name.table, names::of_table(&name.table))];
        own_names.extend(columns.iter().map(|column| (&column.name, names::of_column(&column.name))));
        for (given, own) in own_names.iter().filter(|(given, own)| *given != own) {
            let (given, own) = (given.escape_debug(), own.escape_debug());
            self.remarks.insert(format!("PostgreSQL cannot have the name {given}, so it is {own} there"));
        }
    }
}

fn has_substitute_in_key(shape: &Shape, row: Tuple) -> bool {
    let input = |&position: &usize| Input::of(&shape.columns[position], row.cell(position));
    shape.key.iter().filter_map(input).any(|input| input.substitution.is_some())
}

fn name_list<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| definitions::column_name(&column.name)).collect::<Vec<_>>().join(",")
}

fn write_input(input: Option<Input>, out: &mut Vec<u8>) {
    match input {
        Some(input) => input.write_literal(out),
        None => out.extend_from_slice(b"NULL"),
    }
}

impl Spelling for Postgres {
    fn column_name(&self, name: &str) -> String {
        definitions::column_name(name)
    }

    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>) {
        write_input(Input::of(column, cell), out);
    }
}

impl Target for Postgres {
    fn table_name(&self, name: &TableName) -> String {
        definitions::table_name(name)
    }

    fn has_transactional_ddl(&self) -> bool {
        true
    }

    fn keeps_collation(&mut self, _column: &Column) -> Result<bool> {
        Ok(false)
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        self.run(sql, &mut |_| Ok(()))
    }

    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        let list: Vec<_> = columns.iter().map(|column| selected(column)).collect();
        let head = format!("SELECT {} FROM {} ", list.join(", "), self.table_name(name));
        let mut tuple = Vec::new();
        let read = self.run([head.as_bytes(), clauses].concat(), &mut |row| {
            tuple.clear();
            columns.iter().enumerate().for_each(|(index, column)| write_selected(column, row.get(index), &mut tuple));
            visit(Tuple(&tuple))
        });
        read.map(drop)
    }

    fn commit(&mut self) -> Attempt<()> {
        self.end_transaction("COMMIT")
    }

    fn roll_back(&mut self) -> Attempt<()> {
        self.end_transaction("ROLLBACK")
    }

    /// The query that makes the settings takes the snapshot.
    fn begin_snapshot(&mut self) -> Attempt<()> {
        self.roll_back()?;
        self.begin("REPEATABLE READ, READ ONLY")
    }

    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()> {
        let mut data = Vec::with_capacity(rows.iter().map(|row| row.0.len()).sum());
        for row in rows {
            for (column, cell) in shape.columns.iter().zip(row.cells()) {
                match self.input(column, cell)? {
                    Some(input) => input.write_field(&mut data),
                    None => data.extend_from_slice(b"\\N"),
                }
                data.push(b'\t');
            }
            data.pop();
            data.push(b'\n');
        }
        self.execute(b"SAVEPOINT inserting")?;
        match self
            .client
            .copy_in(&format!("COPY {} ({}) FROM STDIN", self.table_name(name), name_list(&shape.columns)), data)
        {
            Ok(()) => self.execute(b"RELEASE inserting").map(drop),
            // The row that is there may stand for another key, and must not be replaced.
            Err(Failure::Duplicate)
                if self.substitutes && rows.iter().any(|row| has_substitute_in_key(shape, *row)) =>
            {
                Err(Failure::Rejected("two keys may be the same once their substitutes are in place".into()))
            }
            Err(Failure::Duplicate) => {
                self.execute(b"ROLLBACK TO inserting; RELEASE inserting").and(Err(Failure::Duplicate))
            }
            Err(failure) => Err(failure),
        }
    }

    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64> {
        let mut sql = format!(
            "WITH written AS (INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE VALUES ",
            self.table_name(name),
            name_list(&shape.columns)
        )
        .into_bytes();
        for row in rows {
            sql.push(b'(');
            for (column, cell) in shape.columns.iter().zip(row.cells()) {
                write_input(self.input(column, cell)?, &mut sql);
                sql.push(b',');
            }
            sql.pop();
            sql.extend_from_slice(b"),");
        }
        sql.pop();
        let others = (0..shape.columns.len()).filter(|position| !shape.key.contains(position));
        let assignments: Vec<_> =
            others.map(|at| format!("{0}=excluded.{0}", self.column_name(&shape.columns[at].name))).collect();
        // A row that was inserted replaces no version of itself.
        let ending = format!(
            " ON CONFLICT ({}) DO UPDATE SET {} RETURNING xmax = 0 AS is_new) SELECT 1 FROM written WHERE is_new",
            name_list(shape.columns_at(&shape.key)),
            assignments.join(",")
        );
        sql.extend_from_slice(ending.as_bytes());
        self.execute(&sql)
    }

    fn admit(&mut self, shape: &Shape, row: Tuple) -> Attempt<()> {
        shape.columns.iter().zip(row.cells()).try_for_each(|(column, cell)| self.input(column, cell).map(drop))
    }

    fn equal_rows(&self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Vec<u8> {
        let mut sql =
            format!("WHERE ctid = ANY (ARRAY (SELECT ctid FROM {} WHERE TRUE", self.table_name(name)).into_bytes();
        for (column, cell) in shape.columns.iter().zip(row.cells()) {
            let comparisons: &[_] = match column.data_type {
                _ if cell == Cell::Null => &[" IS "],
                DataType::Json => &["::text = "],
                // The column may ignore case.
                _ if column.is_string() && !column.is_binary() => &[" = ", "::text = "],
                _ => &[" = "],
            };
            for comparison in comparisons {
                sql.extend_from_slice(format!(" AND {}{comparison}", self.column_name(&column.name)).as_bytes());
                self.write_literal(column, cell, &mut sql);
            }
        }
        [sql, format!(" LIMIT {count}))").into_bytes()].concat()
    }

    fn describe(&mut self, name: &TableName) -> Attempt<Option<Definition>> {
        self.definition(name)
    }

    fn definition_for(&mut self, shape: &Shape) -> Attempt<Definition> {
        let found = |column: &Column| FoundColumn {
            name: self.column_name(&column.name),
            declared: definitions::declared_type(column, &self.casts),
            is_nullable: column.is_nullable,
        };
        let unique = definitions::indexes_of(shape).into_iter().filter(|index| index.kind != IndexKind::Plain);
        Ok(Definition {
            columns: shape.columns.iter().map(found).collect(),
            keys: unique.map(|index| index.columns).collect(),
        })
    }

    fn is_watched(&mut self, name: &TableName) -> Attempt<bool> {
        self.has_triggers(name)
    }

    fn additions(&mut self, name: &TableName, own: &Shape) -> Attempt<Additions> {
        self.find_additions(name, own)
    }

    fn replace(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        self.replace_table(name, replacement)
    }

    fn drop_table(&mut self, name: &TableName) -> Attempt<()> {
        if self.columns(name, "-1")?.is_empty() {
            return Ok(());
        } else if self.has_policies(name)? {
            let reason =
                "its row-level policies would be lost, and a later table of its name be open; drop it there yourself";
            return Err(Failure::Blocked(reason.into()));
        }
        self.lock(name)?;
        match self.try_define(&format!("DROP TABLE {}", self.table_name(name))) {
            Err(Failure::Rejected(reason)) => Err(Failure::Blocked(reason)),
            outcome => outcome,
        }
    }

    fn take_remarks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.remarks).into_iter().collect()
    }

    fn as_successor(&mut self) -> Option<&mut dyn Successor> {
        Some(self)
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(!self.values(format!("SELECT 1 FROM {} LIMIT 1", self.table_name(name)))?.is_empty())
    }

    fn count(&mut self, name: &TableName) -> Attempt<u64> {
        Ok(self.values(format!("SELECT COUNT(*) FROM {}", self.table_name(name)))?.concat().parse().unwrap_or(0))
    }

    fn empty(&mut self, name: &TableName) -> Attempt<()> {
        self.lock(name)?;
        self.define(format!("TRUNCATE {}", self.table_name(name)))
    }

    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()> {
        self.remark_on_names(name, &shape.columns);
        self.ensure_schema(name)?;
        self.define_all(definitions::create(name, shape, &self.casts))
    }

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()> {
        self.remark_on_names(name, &migration.new.columns);
        for (position, column) in migration.new.columns.iter().enumerate() {
            self.input(column, Tuple(migration.filling(position)).cell(0))?;
        }
        let (indexes, columns) = (migration.dropped_indexes(), migration.dropped_columns());
        let statements = definitions::alter(name, migration, &self.casts);
        if indexes.is_empty() && columns.is_empty() && statements.is_empty() {
            return Ok(());
        }
        self.lock(name)?;
        let dropped = indexes.into_iter().filter_map(|index| OwnIndex::of(migration.old, index));
        self.define_all(dropped.map(|index| index.removal(name)).collect())?;
        columns.iter().try_for_each(|column| self.drop_column(name, &definitions::column_name(&column.name)))?;
        self.define_all(statements)
    }

    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        for (from, to) in pairs {
            self.ensure_schema(to)?;
            self.remark_on_names(to, &[]);
            self.lock(from)?;
            self.define_all(definitions::rename(from, to))?;
        }
        Ok(())
    }

    /// Only a transaction of this client's can hold the lock, so no other client's backend is ended.
    fn seize_lock(&mut self, name: &str) -> Result<()> {
        let key = crc32fast::hash(name.as_bytes()) >> 1;
        self.define(format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE locktype = 'advisory' \
             AND classid = {LOCK_CLASS} AND objid = {key} AND datname = current_database() AND usename = session_user \
             AND pid <> pg_backend_pid()"
        ))?;
        self.lock_key = Some(key);
        Ok(self.take_lock()?)
    }

    fn try_privileges(&mut self, databases: &[String]) -> Result<()> {
        let shape = Shape { columns: vec![Column::plain("a", DataType::Date)], ..Shape::default() };
        for database in databases {
            self.create(&TableName::new(database, "binferry_trial"), &shape)?;
            self.roll_back()?;
        }
        Ok(())
    }

    /// Until autovacuum comes by, the planner would take the table as empty and scan it for each change.
    fn analyze(&mut self, name: &TableName) -> Attempt<()> {
        self.execute(format!("ANALYZE {}", self.table_name(name)).as_bytes()).map(drop)
    }
}
