//! Matches the values that a statement computes with the columns that take them.

use super::query::{QueryReader, at_subquery, read_column_list};
use super::relation::{Catalog, Relation, SourceColumn};
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, TableName, same_name};

const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "INTO"];

/// What one statement writes to one table.
#[derive(Debug, Default)]
pub struct Copy {
    pub target: TableName,
    pub creates_target: bool,
    /// The target's columns that the query fills, as far as they are known.
    pub filled: Vec<String>,
    /// In the order in which they take effect.
    pub flows: Vec<Flow>,
    /// Tables that are read with `*`, and whose columns are unknown.
    pub unknown_tables: Vec<TableName>,
}

#[derive(Debug)]
pub struct Flow {
    /// A column's name. In a stored program, `@2` is whichever column is the second visible one when it runs.
    pub to: String,
    pub from: Vec<SourceColumn>,
}

/// `created` has the columns of the table that the statement made, if the log shows them.
pub fn copies_in(cursor: Cursor, catalog: &dyn Catalog, created: &[String]) -> Vec<Copy> {
    let mut reader = QueryReader::new(catalog);
    match Statement::classify(cursor) {
        Statement::Definition(cursor) => create(cursor, &mut reader, created).into_iter().collect(),
        Statement::Change(cursor) => change(cursor, &mut reader),
        _ => Vec::new(),
    }
}

pub(super) fn change(mut cursor: Cursor, reader: &mut QueryReader) -> Vec<Copy> {
    reader.read_common_tables(&mut cursor);
    let verb = cursor.keyword();
    cursor.advance();
    while cursor.eat_any(MODIFIERS) {}
    match verb.as_str() {
        "INSERT" | "REPLACE" => insert(cursor, reader).into_iter().collect(),
        "UPDATE" => update(cursor, reader),
        "LOAD" => load(cursor, reader).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Its SET can read the columns that the file has filled.
fn load(mut cursor: Cursor, reader: &mut QueryReader) -> Option<Copy> {
    while !cursor.eat_all(&["INTO", "TABLE"]) && !cursor.at_end() {
        cursor.advance();
    }
    let target = cursor.table_name()?;
    while !cursor.eat("SET") && !cursor.at_end() {
        cursor.eat("CHARACTER");
        cursor.skip();
    }
    reader.scopes = vec![vec![Relation::of_table(target.clone(), reader.catalog)]];
    let flows = assignments(&mut cursor, reader).into_iter().map(|assignment| assignment.flow).collect();
    Some(Copy { target, flows, ..Copy::default() })
}

fn create(mut cursor: Cursor, reader: &mut QueryReader, created: &[String]) -> Option<Copy> {
    let is_alter = cursor.is("ALTER");
    while !cursor.is_any(&["TABLE", "VIEW"]) {
        if cursor.at_end() || cursor.is_any(&["TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"]) {
            return None;
        }
        cursor.skip();
    }
    let is_view = cursor.is("VIEW");
    if is_alter && !is_view {
        return None;
    }
    cursor.advance();
    cursor.eat_all(&["IF", "NOT", "EXISTS"]);
    let target = cursor.table_name()?;
    let listed = if is_view { read_column_list(&mut cursor) } else { Vec::new() };
    while !at_subquery(cursor) || cursor.is("WITH") && cursor.peek().is("SYSTEM") {
        if cursor.at_end() {
            return None;
        }
        cursor.skip();
    }
    let mut result = reader.query(&mut cursor);
    result.rename_columns(listed);
    // Selected columns come last. The server names those that have no alias by rules of its own.
    if result.unknown_tables.is_empty()
        && let Some(first) = created.len().checked_sub(result.columns.len())
    {
        result.rename_columns(created[first..].to_vec());
    }
    Some(Copy {
        target,
        creates_target: true,
        filled: created.to_vec(),
        flows: result.columns.into_iter().map(|column| Flow { to: column.name, from: column.sources }).collect(),
        unknown_tables: result.unknown_tables,
    })
}

fn insert(mut cursor: Cursor, reader: &mut QueryReader) -> Option<Copy> {
    let mut copy = Copy { target: cursor.table_name()?, ..Copy::default() };
    let target = Relation::of_table(copy.target.clone(), reader.catalog);
    cursor.skip_partitions();
    let listed = read_column_list(&mut cursor);
    // A value can name a column of the new row.
    reader.scopes = vec![vec![target.clone()]];
    if cursor.eat("SET") {
        copy.flows = assignments(&mut cursor, reader).into_iter().map(|assignment| assignment.flow).collect();
    } else {
        let goes_by_position = listed.is_empty() && reader.is_in_program;
        copy.filled = if listed.is_empty() { target.visible_names() } else { listed };
        if !cursor.is_any(&["VALUES", "VALUE"]) {
            reader.scopes.clear();
        }
        let result = reader.query(&mut cursor);
        copy.flows = flows_into(&copy.filled, &result);
        if goes_by_position {
            let numbered: Vec<_> = (1..=result.columns.len()).map(|number| format!("@{number}")).collect();
            copy.flows.extend(flows_into(&numbered, &result));
        }
        copy.unknown_tables = result.unknown_tables;
    }
    if cursor.eat_all(&["ON", "DUPLICATE", "KEY", "UPDATE"]) {
        let mut tables = std::mem::take(&mut reader.last_tables);
        tables.push(target);
        reader.scopes = vec![tables];
        copy.flows.extend(assignments(&mut cursor, reader).into_iter().map(|assignment| assignment.flow));
    }
    Some(copy)
}

/// Beside an unknown table's `*`, a value's position is unknown. It is then taken to go to the column of its name, or
/// to all of them if there is none.
fn flows_into(filled: &[String], result: &Relation) -> Vec<Flow> {
    let mut flows = Vec::new();
    for (index, column) in result.columns.iter().enumerate() {
        let flow_to = |to: &String| Flow { to: to.clone(), from: column.sources.clone() };
        if result.unknown_tables.is_empty() {
            flows.push(flow_to(filled.get(index).unwrap_or(&column.name)));
        } else if filled.is_empty() || filled.iter().any(|name| same_name(name, &column.name)) {
            flows.push(flow_to(&column.name));
        } else {
            flows.extend(filled.iter().map(flow_to));
        }
    }
    flows
}

fn update(mut cursor: Cursor, reader: &mut QueryReader) -> Vec<Copy> {
    reader.scopes = vec![Vec::new()];
    reader.tables(&mut cursor);
    while !cursor.eat("SET") && !cursor.at_end() {
        cursor.skip();
    }
    let mut copies = Vec::new();
    for Assignment { qualifier, flow } in assignments(&mut cursor, reader) {
        for table in reader.scopes.iter().flatten() {
            let is_assigned = match &qualifier {
                Some(qualifier) => table.name.eq_ignore_ascii_case(qualifier),
                None => table.has_column(&flow.to) || !table.unknown_tables.is_empty(),
            };
            if is_assigned && let Some(target) = table.table.clone() {
                let flows = vec![Flow { to: flow.to.clone(), from: flow.from.clone() }];
                copies.push(Copy { target, flows, ..Copy::default() });
            }
        }
    }
    copies
}

pub(super) struct Assignment {
    pub qualifier: Option<String>,
    pub flow: Flow,
}

/// In a stored program, `@name` can be assigned too.
pub(super) fn assignments(cursor: &mut Cursor, reader: &mut QueryReader) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    cursor.take(b'@');
    while let Some((qualifier, column)) = cursor.qualified_name() {
        let flow = Flow { to: column.into_owned(), from: reader.expression(cursor) };
        assignments.push(Assignment { qualifier: qualifier.map(String::from), flow });
        if !cursor.take(b',') {
            break;
        }
        cursor.take(b'@');
    }
    assignments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::sql::Dialect;
    use crate::schema::sql::lineage::Column;

    struct Tables;

    impl Catalog for Tables {
        fn columns(&self, table: &TableName) -> Option<Vec<Column>> {
            let names: &[&str] = match table.table.as_str() {
                "people" => &["id", "ssn"],
                "other" => &["n", "id", "ssn"],
                "c" => &["a", "b", "e", "id"],
                _ => return None,
            };
            Some(names.iter().map(|name| Column::stored(table, name, false)).collect())
        }
    }

    /// The columns of `c` that get values of `people.ssn`.
    fn landings(sql: &str) -> String {
        let ssn = SourceColumn { table: TableName::new("d", "people"), column: "ssn".into() };
        let copies = copies_in(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d"), &Tables, &[]);
        let flows = copies.iter().filter(|copy| copy.target.table == "c").flat_map(|copy| &copy.flows);
        flows.filter(|flow| flow.from.contains(&ssn)).map(|flow| flow.to.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_column_is_followed_to_where_it_lands() {
        for (sql, expected) in [
            ("CREATE TABLE c AS SELECT id, p.ssn FROM people p", "ssn"),
            ("CREATE OR REPLACE TABLE c SELECT LEFT(ssn, 4) AS head, ssn tail FROM d.people", "head tail"),
            ("CREATE TABLE c (n INT) WITH SYSTEM VERSIONING SELECT CONCAT(ssn, '') FROM people", "CONCAT(ssn, '')"),
            ("CREATE TABLE c SELECT x FROM (SELECT ssn x FROM people) inner_one", "x"),
            ("CREATE TABLE c SELECT * FROM (SELECT ssn x FROM people) i (y)", "y"),
            ("CREATE TABLE c WITH w (p, q) AS (SELECT * FROM people) SELECT * FROM w", "q"),
            ("CREATE ALGORITHM=MERGE DEFINER=`u`@`h` VIEW c (p, q) AS (SELECT * FROM people)", "q"),
            ("INSERT INTO c (a, b) SELECT id, ssn FROM people UNION (SELECT ssn, 1 FROM people)", "a b"),
            ("INSERT DELAYED c SELECT SQL_BUFFER_RESULT * FROM people", "b"),
            ("SET STATEMENT max_statement_time = 1 FOR REPLACE c SELECT 1, p.*, 1 FROM people p", "e"),
            ("INSERT c SELECT * FROM other JOIN people USING (id)", "id"),
            ("INSERT c SELECT * FROM other o RIGHT JOIN people USING (id)", "b"),
            ("INSERT c SELECT * FROM people NATURAL JOIN other", "b"),
            ("INSERT c VALUES (1, 2, (SELECT ssn FROM people)), (1, 2, 3)", "e"),
            ("INSERT c SET a = 1, e = (SELECT MAX(ssn) FROM people)", "e"),
            ("INSERT c (a) SELECT id FROM people p JOIN u ON 1 ON DUPLICATE KEY UPDATE b = p.ssn", "b"),
            ("INSERT c SELECT j.* FROM people, JSON_TABLE(ssn, '$' COLUMNS (x TEXT PATH '$')) j", "a"),
            ("INSERT c (a, b) SELECT u.*, ssn FROM unknown u, people", "a b"),
            ("INSERT c TABLE people", "b"),
            ("UPDATE people p LEFT JOIN c USING (id) SET c.a = 1, b = LEFT(p.ssn, 2) WHERE ssn", "b"),
            ("UPDATE c SET e = (SELECT ssn FROM people WHERE people.id = c.id)", "e"),
        ] {
            assert_eq!(landings(sql), expected, "{sql}");
        }
    }

    #[test]
    fn a_column_that_only_chooses_rows_lands_nowhere() {
        for sql in [
            "INSERT c SELECT COUNT(ssn), id AS ssn FROM people WHERE ssn = 'x'",
            "INSERT c SELECT o.* FROM other o JOIN people p ON p.ssn = o.ssn",
            "INSERT c SELECT * FROM other WHERE ssn IN (SELECT ssn FROM people)",
            "INSERT c SELECT o.ssn FROM people, other o",
            "INSERT c SELECT (SELECT id FROM people WHERE ssn = 'x'), ssn FROM other",
            "UPDATE c JOIN people USING (id) SET c.a = UPPER(c.a), people.ssn = ssn",
            "CREATE TRIGGER t AFTER INSERT ON other FOR EACH ROW CREATE TABLE c SELECT ssn FROM people",
        ] {
            assert_eq!(landings(sql), "", "{sql}");
        }
    }

    #[test]
    fn deep_nesting_exhausts_neither_stack_nor_memory() {
        for opening in ["(", "SELECT (", "SELECT *, * FROM people, (", "WITH w AS (", "SELECT 1 FROM (people JOIN "] {
            assert_eq!(landings(&format!("INSERT other {}", opening.repeat(2000))), "");
        }
    }
}
