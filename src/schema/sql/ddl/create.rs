//! CREATE TABLE in its three forms, and table options.

use super::column::TableItem;
use super::{CharsetChoice, ColumnSpec, ForeignKey, Index, Period};
use crate::schema::sql::{Cursor, TableName};

#[derive(Default)]
pub struct Create {
    pub name: TableName,
    pub temporary: bool,
    pub if_not_exists: bool,
    pub or_replace: bool,
    pub columns: Vec<ColumnSpec>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    pub period: Option<Period>,
    pub options: TableOptions,
    pub origin: ColumnSource,
}

/// Where the columns that are not listed come from.
#[derive(Default)]
pub enum ColumnSource {
    #[default]
    Nowhere,
    Like(TableName),
    /// A SELECT of plain columns from one table. Under row logging the server spells the columns out instead.
    Select {
        from: TableName,
        items: Vec<Selected>,
    },
    /// Any other query, whose types only the server knows.
    Query,
}

pub enum Selected {
    All,
    Column { name: String, alias: String },
}

#[derive(Default)]
pub struct TableOptions {
    pub charset: CharsetChoice,
    /// It has `COLLATE`, whose collation need not imply a charset.
    pub has_collation: bool,
    pub engine: Option<String>,
    pub versioned: bool,
    pub sequence: Option<bool>,
    pub partitioned: Option<bool>,
}

impl TableOptions {
    /// Reads one option, or skips one token.
    pub(super) fn read_one(&mut self, cursor: &mut Cursor) -> Option<()> {
        self.has_collation |= cursor.is("COLLATE");
        if self.charset.read(cursor)? {
            return Some(());
        }
        if cursor.eat("ENGINE") {
            cursor.take(b'=');
            self.engine = Some(cursor.name()?.to_ascii_lowercase());
        } else if cursor.eat("SEQUENCE") {
            cursor.take(b'=');
            self.sequence = Some(cursor.advance().text == b"1");
        } else if cursor.eat_all(&["WITH", "SYSTEM", "VERSIONING"]) {
            self.versioned = true;
        } else if cursor.eat_all(&["PARTITION", "BY"]) {
            self.partitioned = Some(true);
        } else if cursor.eat_all(&["REMOVE", "PARTITIONING"]) {
            self.partitioned = Some(false);
        } else if cursor.eat("UNION") || cursor.take(b'=') {
            cursor.take(b'=');
            cursor.skip();
        } else {
            cursor.skip();
        }
        Some(())
    }
}

fn at_query(mut cursor: Cursor) -> bool {
    while cursor.take(b'(') {}
    cursor.is_any(&["SELECT", "TABLE", "VALUES"]) || cursor.is("WITH") && !cursor.peek().is("SYSTEM")
}

impl Create {
    pub(super) fn sequence(mut self) -> Self {
        self.options.sequence = Some(true);
        self
    }

    pub(super) fn parse_body(mut self, mut cursor: Cursor) -> Option<Self> {
        let listed = !at_query(cursor) && cursor.take(b'(');
        if cursor.eat("LIKE") {
            self.origin = ColumnSource::Like(cursor.table_name()?);
            return Some(self);
        }
        while listed && !cursor.take(b')') {
            match TableItem::parse(&mut cursor)? {
                TableItem::Column(column) => {
                    self.indexes.extend(column.index());
                    self.options.versioned |= column.versioned;
                    self.foreign_keys.extend(column.foreign_key.as_ref().map(|key| key.of_table(&self.name)));
                    self.columns.push(column);
                }
                TableItem::Index { index, .. } => self.indexes.push(index),
                TableItem::ForeignKey(key) => self.foreign_keys.push(key.of_table(&self.name)),
                TableItem::Period { period, .. } => self.period = Some(period),
                TableItem::Other => {}
            }
            if !cursor.at(b')') {
                cursor.expect(b',')?;
            }
        }
        while !cursor.at_end() {
            if at_query(cursor) {
                self.origin = plain_select(cursor).unwrap_or(ColumnSource::Query);
                break;
            }
            self.options.read_one(&mut cursor)?;
        }
        Some(self)
    }
}

fn plain_select(mut cursor: Cursor) -> Option<ColumnSource> {
    while cursor.take(b'(') {}
    cursor.expect_keyword("SELECT")?;
    cursor.eat_any(&["ALL", "DISTINCT"]);
    let items = cursor.list(|cursor| {
        if cursor.take(b'*') {
            return Some(Selected::All);
        }
        if !cursor.at_name() {
            return None;
        }
        let name = cursor.column_name()?;
        if cursor.take(b'.') {
            return cursor.expect(b'*').map(|()| Selected::All);
        }
        let aliased = cursor.eat("AS") || !cursor.at(b',') && !cursor.is("FROM");
        let alias = if aliased { cursor.name()?.into_owned() } else { name.clone() };
        Some(Selected::Column { name, alias })
    })?;
    cursor.expect_keyword("FROM")?;
    let from = cursor.table_name()?;
    let at_clause = |cursor: &Cursor| cursor.at_end() || cursor.at(b')') || cursor.is_any(&["WHERE", "ORDER", "LIMIT"]);
    if !at_clause(&cursor) {
        cursor.eat("AS");
        cursor.name()?;
    }
    if !at_clause(&cursor) {
        return None;
    }
    while !cursor.at_end() {
        if cursor.is_any(&["UNION", "EXCEPT", "INTERSECT"]) {
            return None;
        }
        cursor.skip();
    }
    Some(ColumnSource::Select { from, items })
}
