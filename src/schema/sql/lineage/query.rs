//! Works out where the columns of a query's result come from. Conditions choose rows and give no values, so they are
//! skipped.

use super::relation::{Catalog, Column, Relation, SourceColumn};
use crate::schema::sql::lexer::Kind;
use crate::schema::sql::{Cursor, TableName};

use crate::schema::sql::reach::is_built_in;

/// The servers allow 63 nested queries. What lies deeper counts as an unknown table.
const MAX_DEPTH: usize = 64;

const QUERY_STARTS: &[&str] = &["SELECT", "WITH", "VALUES", "TABLE"];
const SET_OPERATORS: &[&str] = &["UNION", "EXCEPT", "INTERSECT"];
const CLAUSES: &[&str] = &["FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "INTO", "RETURNING"];
const JOIN_WORDS: &[&str] = &["JOIN", "STRAIGHT_JOIN", "NATURAL", "LEFT", "RIGHT", "INNER", "CROSS", "OUTER"];
const NOT_ALIASES: &[&str] = &["ON", "USING", "USE", "FORCE", "IGNORE", "FOR", "SET", "LOCK", "WINDOW", "WITH"];
const OPERATOR_WORDS: &[&str] =
    &["AND", "OR", "XOR", "NOT", "DIV", "MOD", "LIKE", "REGEXP", "RLIKE", "IS", "BINARY", "COLLATE"];
const SELECT_OPTIONS: &[&str] = &[
    "ALL",
    "DISTINCT",
    "DISTINCTROW",
    "HIGH_PRIORITY",
    "STRAIGHT_JOIN",
    "SQL_SMALL_RESULT",
    "SQL_BIG_RESULT",
    "SQL_BUFFER_RESULT",
    "SQL_CACHE",
    "SQL_NO_CACHE",
    "SQL_CALC_FOUND_ROWS",
];

pub(super) struct QueryReader<'a> {
    pub catalog: &'a dyn Catalog,
    /// The tables of each enclosing query, the innermost last.
    pub scopes: Vec<Vec<Relation>>,
    /// The tables of the SELECT that ended last, which ON DUPLICATE KEY UPDATE can read.
    pub last_tables: Vec<Relation>,
    /// These three are a stored program's: NEW and OLD, its variables as columns, and the results of its cursors.
    pub trigger_rows: Vec<Relation>,
    pub variables: Relation,
    pub cursors: Vec<Relation>,
    /// The statement runs later, when its tables may have other columns.
    pub is_in_program: bool,
    common_tables: Vec<Relation>,
    depth: usize,
}

/// How the next table of a FROM clause is joined.
#[derive(Default)]
struct Join {
    is_natural: bool,
    is_right: bool,
}

impl<'a> QueryReader<'a> {
    pub fn new(catalog: &'a dyn Catalog) -> Self {
        Self {
            catalog,
            scopes: Vec::new(),
            last_tables: Vec::new(),
            trigger_rows: Vec::new(),
            variables: Relation::default(),
            cursors: Vec::new(),
            is_in_program: false,
            common_tables: Vec::new(),
            depth: 0,
        }
    }

    /// Reads up to the parenthesis that closes the query, or to ON DUPLICATE KEY.
    pub fn query(&mut self, cursor: &mut Cursor) -> Relation {
        let outer_common_tables = self.common_tables.len();
        self.read_common_tables(cursor);
        let mut result = Relation::default();
        loop {
            result.unite(self.branch(cursor));
            while !at_query_end(cursor) && !cursor.is_any(SET_OPERATORS) {
                cursor.skip();
            }
            if !cursor.eat_any(SET_OPERATORS) {
                break;
            }
            cursor.eat_any(&["ALL", "DISTINCT"]);
        }
        self.common_tables.truncate(outer_common_tables);
        result
    }

    /// Reads a WITH clause if one is here.
    pub fn read_common_tables(&mut self, cursor: &mut Cursor) {
        if !cursor.eat("WITH") {
            return;
        }
        cursor.eat("RECURSIVE");
        while let Some(name) = cursor.name() {
            let column_names = read_column_list(cursor);
            cursor.eat("AS");
            let mut relation = self.in_parentheses(cursor, Self::query);
            relation.name = name.into_owned();
            relation.rename_columns(column_names);
            self.common_tables.push(relation);
            if !cursor.take(b',') {
                return;
            }
        }
    }

    /// Reads the group that starts here, and leaves the cursor after it.
    fn in_parentheses(
        &mut self,
        cursor: &mut Cursor,
        read: impl FnOnce(&mut Self, &mut Cursor) -> Relation,
    ) -> Relation {
        let mut inside = cursor.peek();
        cursor.skip();
        if self.depth == MAX_DEPTH {
            return Relation { unknown_tables: vec![TableName::default()], ..Relation::default() };
        }
        self.depth += 1;
        let relation = read(self, &mut inside);
        self.depth -= 1;
        relation
    }

    fn branch(&mut self, cursor: &mut Cursor) -> Relation {
        let mut result = Relation::default();
        if cursor.at(b'(') {
            result = self.in_parentheses(cursor, Self::query);
        } else if cursor.eat("SELECT") {
            result = self.select(cursor);
        } else if cursor.eat("TABLE") {
            result.append(&self.table(cursor));
        } else if cursor.eat_any(&["VALUES", "VALUE"]) {
            loop {
                cursor.eat("ROW");
                result.unite(self.in_parentheses(cursor, |reader, row| reader.select_list(row, &Relation::default())));
                if !cursor.take(b',') {
                    break;
                }
            }
        }
        result
    }

    fn select(&mut self, cursor: &mut Cursor) -> Relation {
        while cursor.eat_any(SELECT_OPTIONS) {}
        let mut list = *cursor;
        skip_expression(cursor);
        while cursor.take(b',') {
            skip_expression(cursor);
        }
        if cursor.eat("INTO") {
            while !cursor.is("FROM") && !at_query_end(cursor) {
                cursor.skip();
            }
        }
        self.scopes.push(Vec::new());
        let all_columns = if cursor.eat("FROM") { self.tables(cursor) } else { Relation::default() };
        let result = self.select_list(&mut list, &all_columns);
        self.last_tables = self.scopes.pop().unwrap_or_default();
        result
    }

    fn select_list(&mut self, cursor: &mut Cursor, all_columns: &Relation) -> Relation {
        let mut result = Relation::default();
        loop {
            let start = *cursor;
            let mut after_name = start;
            let plain_name = start.at_name().then(|| after_name.column_name()).flatten();
            if start.at(b'*') {
                result.append(all_columns);
                skip_expression(cursor);
            } else if let Some(qualifier) = plain_name.as_ref().filter(|_| after_name.at(b'.')) {
                let tables = self.scopes.last().into_iter().flatten();
                for table in tables.filter(|table| table.name.eq_ignore_ascii_case(qualifier)) {
                    result.append(table);
                }
                skip_expression(cursor);
            } else {
                let sources = self.expression(cursor);
                let is_plain = after_name.token.start == cursor.token.start;
                let name = plain_name.filter(|_| is_plain).or_else(|| alias(start, cursor));
                let name = name.or_else(|| start.text_until(cursor).map(String::from));
                result.columns.push(Column::computed(name.unwrap_or_default(), sources));
            }
            if !cursor.take(b',') {
                return result;
            }
        }
    }

    /// Reads a FROM clause into the innermost scope, and returns what `*` gives of it.
    pub fn tables(&mut self, cursor: &mut Cursor) -> Relation {
        let mut all_columns = Relation::default();
        loop {
            all_columns.append(&self.joined_tables(cursor));
            if !cursor.take(b',') {
                return all_columns;
            }
        }
    }

    fn joined_tables(&mut self, cursor: &mut Cursor) -> Relation {
        let mut left = self.table_factor(cursor);
        skip_to_next_table(cursor);
        while let Some(join) = read_join(cursor) {
            let right = self.table_factor(cursor);
            let mut shared = skip_to_next_table(cursor);
            if join.is_natural {
                shared = left.visible_names().into_iter().filter(|name| right.has_column(name)).collect();
            }
            let swaps_sides = join.is_right && !shared.is_empty();
            left = if swaps_sides { right.joined(left, &shared) } else { left.joined(right, &shared) };
        }
        left
    }

    fn table_factor(&mut self, cursor: &mut Cursor) -> Relation {
        cursor.eat("LATERAL");
        let mut relation = if !cursor.at(b'(') {
            self.table(cursor)
        } else if at_subquery(*cursor) {
            self.in_parentheses(cursor, Self::query)
        } else {
            return self.in_parentheses(cursor, Self::tables);
        };
        cursor.skip_partitions();
        if cursor.eat_all(&["FOR", "SYSTEM_TIME"]) {
            cursor.eat("ALL");
        }
        let is_keyword = [CLAUSES, SET_OPERATORS, JOIN_WORDS, NOT_ALIASES].iter().any(|words| cursor.is_any(words));
        if cursor.eat("AS") || cursor.at_name() && !is_keyword {
            relation.name = cursor.name().unwrap_or_default().into_owned();
            relation.rename_columns(read_column_list(cursor));
        }
        if let Some(scope) = self.scopes.last_mut() {
            scope.push(relation.clone());
        }
        relation
    }

    fn table(&mut self, cursor: &mut Cursor) -> Relation {
        let is_qualified = cursor.peek().at(b'.');
        let Some(name) = cursor.table_name() else { return Relation::default() };
        if cursor.at(b'(') {
            return self.in_parentheses(cursor, Self::json_table);
        }
        let common = self.common_tables.iter().rfind(|common| common.name.eq_ignore_ascii_case(&name.table));
        match common {
            Some(common) if !is_qualified => common.clone(),
            _ => Relation::of_table(name, self.catalog),
        }
    }

    /// Every column that JSON_TABLE declares comes from its first argument.
    fn json_table(&mut self, cursor: &mut Cursor) -> Relation {
        let sources = self.expression(cursor);
        let mut relation = Relation::default();
        while !cursor.at_item_end() || cursor.take(b',') {
            if cursor.eat("COLUMNS") {
                break;
            }
            cursor.advance();
        }
        let mut end = *cursor;
        end.skip();
        while cursor.token.start < end.token.start {
            let starts_column = cursor.at(b'(') || cursor.at(b',');
            cursor.advance();
            if starts_column && cursor.at_name() && !cursor.is("NESTED") {
                let name = { *cursor }.name().unwrap_or_default();
                relation.columns.push(Column::computed(name.into_owned(), sources.clone()));
            }
        }
        relation
    }

    /// Reads to the end of a list item, and returns the stored columns that its value is computed from.
    pub fn expression(&mut self, end: &mut Cursor) -> Vec<SourceColumn> {
        let mut cursor = *end;
        skip_expression(end);
        let mut sources = Vec::new();
        while cursor.token.start < end.token.start {
            // The text that comes with rows does not say whether ANSI_QUOTES was on.
            let may_be_name = cursor.at_name() || cursor.token.text.starts_with(b"\"");
            if cursor.is_any(&["COUNT", "EXISTS"]) && cursor.peek().at(b'(') || cursor.is("AS") {
                // Neither a count nor an alias says anything of a column's values.
                cursor.advance();
                cursor.skip();
            } else if cursor.take(b'@') {
                sources.extend(self.variables.sources_of(&cursor.name().unwrap_or_default()));
            } else if cursor.at(b'(') && cursor.peek().is_any(QUERY_STARTS) && !cursor.peek().is("VALUES") {
                let result = self.in_parentheses(&mut cursor, Self::query);
                sources.extend(result.columns.into_iter().flat_map(|column| column.sources));
            } else if !may_be_name {
                cursor.advance();
            } else {
                let mut start = cursor;
                let Some((qualifier, name)) = cursor.qualified_name() else { continue };
                if !cursor.at(b'(') {
                    sources.extend(self.look_up(qualifier.as_deref(), &name));
                } else if qualifier.is_some() || !is_built_in(name.as_bytes()) {
                    sources.extend(start.table_name().as_ref().map(SourceColumn::result_of));
                }
            }
        }
        sources
    }

    /// A qualifier that names no table is passed over: it may be MySQL's alias for the inserted row.
    fn look_up(&self, qualifier: Option<&str>, name: &str) -> Vec<SourceColumn> {
        let mut inner_first = self.scopes.iter().flatten().rev().chain(&self.trigger_rows);
        if let Some(table) = qualifier.and_then(|name| inner_first.find(|table| table.name.eq_ignore_ascii_case(name)))
        {
            return table.sources_of(name);
        }
        let mut sources = self.variables.sources_of(name);
        for scope in self.scopes.iter().rev() {
            sources.extend(scope.iter().flat_map(|table| table.sources_of(name)));
            if scope.iter().any(|table| table.has_column(name)) {
                break;
            }
        }
        sources
    }
}

/// Whether a query starts here, inside any number of parentheses.
pub(super) fn at_subquery(mut cursor: Cursor) -> bool {
    for _ in 0..MAX_DEPTH {
        cursor.take(b'(');
    }
    cursor.is_any(QUERY_STARTS)
}

/// Reads `(a, b)` if it is here.
pub(super) fn read_column_list(cursor: &mut Cursor) -> Vec<String> {
    if !cursor.at(b'(') || at_subquery(*cursor) {
        return Vec::new();
    }
    let names = cursor.peek().list(Cursor::column_name).unwrap_or_default();
    cursor.skip();
    names
}

fn at_query_end(cursor: &Cursor) -> bool {
    cursor.at_end() || cursor.at(b')') || cursor.is("ON") && cursor.peek().is("DUPLICATE")
}

fn at_clause_end(cursor: &Cursor) -> bool {
    at_query_end(cursor) || cursor.at(b',') || cursor.is_any(CLAUSES) || cursor.is_any(SET_OPERATORS)
}

fn skip_expression(cursor: &mut Cursor) {
    while !at_clause_end(cursor) {
        cursor.skip_operand();
    }
}

/// Skips index hints and the join's condition. Returns the columns of USING.
fn skip_to_next_table(cursor: &mut Cursor) -> Vec<String> {
    let mut shared = Vec::new();
    while !at_clause_end(cursor) && !cursor.is("SET") && read_join(&mut { *cursor }).is_none() {
        if cursor.eat("USING") {
            shared = read_column_list(cursor);
        } else if !cursor.eat_all(&["FOR", "JOIN"]) {
            cursor.skip_operand();
        }
    }
    shared
}

fn read_join(cursor: &mut Cursor) -> Option<Join> {
    let mut join = Join::default();
    let mut ahead = *cursor;
    join.is_natural = ahead.eat("NATURAL");
    join.is_right = ahead.eat("RIGHT");
    ahead.eat_any(&["LEFT", "INNER", "CROSS"]);
    ahead.eat("OUTER");
    if !ahead.eat_any(&["JOIN", "STRAIGHT_JOIN"]) {
        return None;
    }
    *cursor = ahead;
    Some(join)
}

/// The name that ends a select item, unless an operator makes it part of the expression.
fn alias(mut cursor: Cursor, end: &Cursor) -> Option<String> {
    let mut follows_operand = false;
    while cursor.peek().token.start < end.token.start {
        let is_operator = matches!(cursor.token.kind, Kind::Symbol(symbol) if symbol != b')');
        follows_operand = !is_operator && !cursor.is_any(OPERATOR_WORDS);
        cursor.advance();
    }
    if !follows_operand || cursor.is("END") {
        return None;
    }
    cursor.name().map(String::from)
}
