//! Which columns a statement copies into which: CREATE ... SELECT, INSERT ... SELECT and UPDATE.

use super::lexer::Kind;
use super::{Cursor, TableName, same_name};

#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    Named(String),
    /// The place among the visible columns, for an INSERT that lists none.
    Position(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Flow {
    pub to: Destination,
    /// Every name in the expression.
    pub from: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Copy {
    pub target: TableName,
    /// Every name that may be that of a table which the statement reads.
    pub sources: Vec<TableName>,
    pub flows: Vec<Flow>,
    /// It selects `*`.
    pub takes_all: bool,
    is_create: bool,
    listed: Vec<String>,
}

/// One item of a select list, or one assignment.
struct Item {
    name: String,
    from: Vec<String>,
}

impl Copy {
    /// `None` for a statement that copies nothing.
    pub fn parse(mut cursor: Cursor) -> Option<Self> {
        const LEAD_IN: &[&str] =
            &["OR", "REPLACE", "TABLE", "IF", "NOT", "EXISTS", "INTO", "IGNORE", "LOW_PRIORITY", "HIGH_PRIORITY"];
        let verb = cursor.keyword();
        let is_table = cursor.peek().is("TABLE") || cursor.peek().is("OR") && cursor.peek().peek().peek().is("TABLE");
        if !(matches!(verb.as_str(), "INSERT" | "REPLACE" | "UPDATE") || verb == "CREATE" && is_table) {
            return None;
        }
        cursor.advance();
        while cursor.eat_any(LEAD_IN) {}
        let mut copy = Self { is_create: verb == "CREATE", ..Self::default() };
        copy.read_sources(cursor);
        copy.target = cursor.table_name()?;
        if verb == "UPDATE" {
            copy.read_assignments(cursor);
            return Some(copy);
        }
        if !copy.is_create && cursor.at(b'(') && !cursor.peek().is("SELECT") {
            copy.listed = cursor.names_in_group();
        }
        copy.read_selects(cursor);
        (copy.takes_all || !copy.flows.is_empty()).then_some(copy)
    }

    /// Where the value at this place of the select list goes. `name` is what the list calls it.
    pub fn destination(&self, position: usize, name: &str) -> Destination {
        match self.listed.get(position) {
            Some(listed) => Destination::Named(listed.clone()),
            None if self.is_create => Destination::Named(name.to_owned()),
            None => Destination::Position(position),
        }
    }

    fn read_sources(&mut self, mut cursor: Cursor) {
        let mut may_be_table = true;
        while cursor.token.kind != Kind::End {
            if may_be_table && cursor.at_name() {
                self.sources.extend({ cursor }.table_name());
            }
            may_be_table =
                cursor.is_any(&["FROM", "JOIN", "STRAIGHT_JOIN", "TABLE"]) || cursor.at(b',') || cursor.at(b'(');
            cursor.advance();
        }
        self.sources.sort();
        self.sources.dedup();
    }

    fn read_assignments(&mut self, mut cursor: Cursor) {
        while !cursor.eat("SET") && !cursor.at_end() {
            cursor.skip();
        }
        while let Some(name) = cursor.column_name() {
            self.flows.push(Flow { to: Destination::Named(name), from: read_expression(&mut cursor) });
            if !cursor.take(b',') {
                return;
            }
        }
    }

    /// Only the outermost selects fill the target. An inner one can give a column another name on its way there.
    fn read_selects(&mut self, mut cursor: Cursor) {
        let mut selects = Vec::new();
        let mut depth = 0;
        while cursor.token.kind != Kind::End {
            depth += i64::from(cursor.at(b'(')) - i64::from(cursor.at(b')'));
            self.takes_all |= cursor.is("TABLE");
            if cursor.eat("SELECT") {
                selects.push((depth, self.read_select_list(cursor)));
            } else {
                cursor.advance();
            }
        }
        let outermost = selects.iter().map(|(depth, _)| *depth).min();
        for (_, items) in selects.iter().filter(|(depth, _)| Some(*depth) == outermost) {
            for (position, item) in items.iter().enumerate() {
                let mut from = item.from.clone();
                for inner in selects.iter().filter(|(depth, _)| Some(*depth) != outermost).flat_map(|(_, items)| items)
                {
                    if from.iter().any(|name| same_name(name, &inner.name)) {
                        from.extend(inner.from.iter().cloned());
                    }
                }
                self.flows.push(Flow { to: self.destination(position, &item.name), from });
            }
        }
    }

    fn read_select_list(&mut self, mut cursor: Cursor) -> Vec<Item> {
        while cursor.eat_any(&["ALL", "DISTINCT", "SQL_NO_CACHE", "STRAIGHT_JOIN"]) {}
        let mut items = Vec::new();
        loop {
            let start = cursor;
            let mut plain = cursor;
            let plain_name = plain.at_name().then(|| plain.column_name()).flatten();
            let mut from = read_expression(&mut cursor);
            if start.at(b'*') || plain.at(b'.') {
                self.takes_all = true;
            } else {
                let is_plain = plain.token.start == cursor.token.start;
                let name = plain_name.filter(|_| is_plain).or_else(|| alias(start, &cursor));
                // A count says nothing of the values that it counts.
                if start.is("COUNT") {
                    from.clear();
                }
                items.push(Item {
                    name: name.or_else(|| Some(start.text_until(&cursor)?.into())).unwrap_or_default(),
                    from,
                });
            }
            if !cursor.take(b',') {
                return items;
            }
        }
    }
}

/// Reads to the end of a list item, and returns the names in it.
fn read_expression(cursor: &mut Cursor) -> Vec<String> {
    let mut names = Vec::new();
    while !cursor.at_item_end() && !cursor.is_any(&["FROM", "WHERE", "UNION", "ORDER", "LIMIT"]) {
        names.extend(cursor.names_in_group());
        cursor.skip();
    }
    names
}

/// The name that ends a select item, unless an operator makes it part of the expression.
fn alias(mut cursor: Cursor, end: &Cursor) -> Option<String> {
    let mut follows_operand = false;
    while cursor.peek().token.start < end.token.start {
        follows_operand = !matches!(cursor.token.kind, Kind::Symbol(symbol) if symbol != b')');
        cursor.advance();
    }
    follows_operand.then(|| cursor.name())?.map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Dialect;

    #[test]
    fn a_column_is_followed_to_where_it_lands() {
        for (sql, expected) in [
            ("CREATE TABLE c AS SELECT id, p.ssn FROM people p", "ssn"),
            ("CREATE OR REPLACE TABLE c SELECT LEFT(ssn, 4) AS head, ssn tail FROM d.people", "head tail"),
            ("CREATE TABLE c SELECT CONCAT(ssn, '') FROM people", "CONCAT(ssn, '')"),
            ("CREATE TABLE c SELECT x FROM (SELECT ssn x FROM people) inner_one", "x"),
            ("INSERT INTO c (a, b) SELECT id, ssn FROM people UNION SELECT ssn, 1 FROM people", "b a"),
            ("REPLACE c SELECT id, ssn FROM other, people", "1"),
            ("INSERT c SELECT COUNT(ssn), id FROM people WHERE ssn = 'x'", ""),
            ("UPDATE c JOIN people p USING (id) SET c.a = 1, b = p.ssn WHERE ssn", "b"),
            ("CREATE TABLE c SELECT p.* FROM people p", "*"),
            ("INSERT c TABLE people", "*"),
        ] {
            let copy = Copy::parse(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d")).unwrap();
            let flows = copy.flows.iter().filter(|flow| flow.from.iter().any(|name| name == "ssn"));
            let landings = flows.map(|flow| match &flow.to {
                Destination::Named(name) => name.clone(),
                Destination::Position(position) => position.to_string(),
            });
            let landings: Vec<_> = landings.chain(copy.takes_all.then(|| "*".into())).collect();
            assert_eq!(landings.join(" "), expected, "{sql}");
            assert!(copy.target.table == "c" && copy.sources.contains(&TableName::new("d", "people")), "{sql}");
        }
    }
}
