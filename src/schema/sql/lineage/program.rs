//! The copies that the body of a trigger, a routine or an event makes, by its statements and through its variables.
//!
//! It does not follow the flow of control: any assignment may come before any use.

use super::query::QueryReader;
use super::relation::{Catalog, Relation, SourceColumn};
use super::statement::{Copy, Flow, assignments, change};
use crate::schema::sql::lexer::Kind;
use crate::schema::sql::{Cursor, TableName};

/// A value can go through a loop's variables against the order of the text, by one variable in each pass.
const PASSES: usize = 4;

/// `subject` is a trigger's table. The cursor must have the program's own database.
pub fn copies_in_program(
    definition: Cursor,
    name: &TableName,
    subject: Option<&TableName>,
    catalog: &dyn Catalog,
) -> Vec<Copy> {
    let mut body = definition;
    if subject.is_some() {
        while !body.eat_all(&["EACH", "ROW"]) && body.token.kind != Kind::End {
            body.advance();
        }
    }
    let row = |name: &str| Some(Relation { name: name.to_owned(), ..Relation::of_table(subject?.clone(), catalog) });
    let mut program = Program { reader: QueryReader::new(catalog), name, subject, copies: Vec::new() };
    program.reader.is_in_program = true;
    program.reader.trigger_rows = ["NEW", "OLD"].into_iter().filter_map(row).collect();
    for _ in 0..PASSES {
        program.copies.clear();
        program.read(body);
    }
    program.copies
}

struct Program<'a> {
    reader: QueryReader<'a>,
    name: &'a TableName,
    subject: Option<&'a TableName>,
    copies: Vec<Copy>,
}

impl Program<'_> {
    fn read(&mut self, mut cursor: Cursor) {
        while cursor.token.kind != Kind::End {
            self.reader.scopes.clear();
            let starts_change = cursor.is("UPDATE") || cursor.is_any(&["INSERT", "REPLACE"]) && !cursor.peek().at(b'(');
            if starts_change {
                self.copies.extend(change(cursor, &mut self.reader));
            } else if cursor.eat("SET") {
                self.assign(cursor);
            } else if cursor.is("DECLARE") && !declares_handler(cursor) {
                self.declare(cursor.peek());
            } else if cursor.is("SELECT") {
                let values = self.reader.query(&mut { cursor });
                self.take_into(cursor, &values);
            } else if cursor.eat("RETURN") {
                let SourceColumn { table, column } = SourceColumn::result_of(self.name);
                let flows = vec![Flow { to: column, from: self.reader.expression(&mut cursor) }];
                self.copies.push(Copy { target: table, flows, ..Copy::default() });
            } else if cursor.eat("FETCH") {
                cursor.eat_all(&["NEXT", "FROM"]);
                cursor.eat("FROM");
                let name = cursor.name().unwrap_or_default();
                let values = self.reader.cursors.iter().rfind(|cursor| cursor.name.eq_ignore_ascii_case(&name));
                self.take_into(cursor, &values.cloned().unwrap_or_default());
            } else {
                // Words that lead up to a statement, or a condition, whose subqueries write nothing.
                cursor.eat("CHARACTER");
                cursor.skip();
                continue;
            }
            while !cursor.at_end() {
                cursor.advance();
            }
        }
    }

    fn assign(&mut self, mut cursor: Cursor) {
        for assignment in assignments(&mut cursor, &mut self.reader) {
            self.store(assignment.qualifier.as_deref(), assignment.flow);
        }
    }

    fn store(&mut self, qualifier: Option<&str>, flow: Flow) {
        match (qualifier, self.subject) {
            (Some(row), Some(table)) if row.eq_ignore_ascii_case("NEW") => {
                self.copies.push(Copy { target: table.clone(), flows: vec![flow], ..Copy::default() });
            }
            _ => self.reader.variables.add_to_column(&flow.to, flow.from),
        }
    }

    fn declare(&mut self, mut cursor: Cursor) {
        let names = cursor.list(Cursor::column_name).unwrap_or_default();
        if cursor.eat_all(&["CURSOR", "FOR"]) {
            let result = self.reader.query(&mut cursor);
            self.reader.cursors.push(Relation { name: names.concat(), ..result });
            return;
        }
        while !cursor.eat("DEFAULT") && !cursor.at_end() {
            cursor.skip();
        }
        let sources = self.reader.expression(&mut cursor);
        for name in names {
            self.reader.variables.add_to_column(&name, sources.clone());
        }
    }

    /// Finds the statement's INTO, and gives its variables the values in order.
    fn take_into(&mut self, mut cursor: Cursor, values: &Relation) {
        while !cursor.eat("INTO") && !cursor.at_end() {
            cursor.skip();
        }
        for column in &values.columns {
            cursor.take(b'@');
            let Some((qualifier, name)) = cursor.qualified_name() else { return };
            let from: Vec<SourceColumn> = column.sources.clone();
            self.store(qualifier.as_deref(), Flow { to: name.into_owned(), from });
            cursor.take(b',');
        }
    }
}

/// A handler's statement follows its conditions with no semicolon between.
fn declares_handler(cursor: Cursor) -> bool {
    cursor.peek().peek().is("HANDLER")
}
