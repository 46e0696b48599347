//! The items of a table definition: columns and indexes.

use super::data_type::{DeclaredType, sizes};
use super::{CharsetChoice, ColumnDefault, DataType, ForeignKey, Index, IndexKind, KeyPart, Period, labels};
use crate::binlog::charset::Charset;
use crate::schema::sql::Cursor;
use crate::schema::sql::dml::Literal;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placement {
    First,
    After(String),
}

#[derive(Debug, Clone)]
pub struct ColumnSpec {
    pub name: String,
    data_type: DataType,
    /// The numbers in parentheses after the type.
    pub sizes: Vec<u32>,
    /// An UNSIGNED DECIMAL, FLOAT or DOUBLE. Its values are stored as those of a signed one are.
    pub is_unsigned_fraction: bool,
    pub not_null: bool,
    pub default: ColumnDefault,
    pub charset: CharsetChoice,
    /// It has `COLLATE` or `BINARY`.
    pub has_collation: bool,
    pub auto_increment: bool,
    /// `ON UPDATE CURRENT_TIMESTAMP`.
    pub auto_updated: bool,
    pub invisible: bool,
    pub generated: bool,
    /// The values of a generated column are kept, and not worked out at each read.
    pub stored: bool,
    /// The names in the expression of a generated column, or of its default.
    pub derived_from: Vec<String>,
    pub foreign_key: Option<ForeignKey>,
    /// `AS ROW END`: the end of the system-versioning period.
    pub row_end: bool,
    /// `WITH SYSTEM VERSIONING` on the column, which versions the table.
    pub versioned: bool,
    pub key: Option<IndexKind>,
    pub placement: Option<Placement>,
}

impl ColumnSpec {
    /// The type, with its labels as a column of this charset stores them.
    pub fn data_type(&self, charset: Option<Charset>) -> DataType {
        let mut data_type = self.data_type.clone();
        for label in data_type.labels_mut().into_iter().flatten() {
            *label = labels::settle(label, charset);
        }
        data_type
    }

    /// The index that `PRIMARY KEY` or `UNIQUE` on the column makes.
    pub fn index(&self) -> Option<Index> {
        let parts = vec![KeyPart::whole(&self.name)];
        self.key.map(|kind| Index {
            name: String::new(),
            kind,
            parts,
            using_hash: false,
            without_overlaps: false,
            may_repeat: false,
        })
    }

    pub(super) fn parse(cursor: &mut Cursor) -> Option<Self> {
        let name = cursor.column_name()?;
        let serial = cursor.is("SERIAL");
        let DeclaredType { data_type, charset, sizes } = DataType::parse(cursor)?;
        let mut column = Self {
            name,
            data_type,
            sizes,
            is_unsigned_fraction: false,
            not_null: false,
            default: ColumnDefault::Unstated,
            charset: charset.map_or(CharsetChoice::Unstated, CharsetChoice::Named),
            has_collation: false,
            auto_increment: serial,
            auto_updated: false,
            invisible: false,
            generated: false,
            stored: false,
            derived_from: Vec::new(),
            foreign_key: None,
            row_end: false,
            versioned: false,
            key: serial.then_some(IndexKind::Unique),
            placement: None,
        };
        let mut says_null = cursor.is("NULL");
        while !cursor.at_item_end() && !cursor.is_any(&["PARTITION", "REMOVE"]) {
            says_null |= !cursor.is_any(&["DEFAULT", "NOT"]) && cursor.peek().is("NULL");
            column.has_collation |= cursor.is_any(&["COLLATE", "BINARY"]);
            if !column.charset.read(cursor)? {
                column.read_attribute(cursor)?;
            }
        }
        // In some sessions a TIMESTAMP takes no NULL unless it says so, and gets the present time for it.
        if matches!(column.data_type, DataType::Timestamp { .. })
            && !says_null
            && column.default == ColumnDefault::Literal(Literal::Null)
        {
            column.default = ColumnDefault::Expression;
        }
        Some(column)
    }

    fn read_attribute(&mut self, cursor: &mut Cursor) -> Option<()> {
        let word = cursor.keyword();
        cursor.skip();
        match word.as_str() {
            _ if cursor.take(b'=') => cursor.skip(),
            "UNSIGNED" | "ZEROFILL" => match &mut self.data_type {
                DataType::Integer { unsigned, .. } => *unsigned = true,
                _ => self.is_unsigned_fraction = true,
            },
            "NOT" => self.not_null |= cursor.eat("NULL"),
            "BYTE" => self.charset = CharsetChoice::Named(Charset::Binary),
            "ASCII" => self.charset = CharsetChoice::Named(Charset::Latin1),
            "UNICODE" => self.charset = CharsetChoice::Named(Charset::Ucs2),
            "AUTO_INCREMENT" => self.auto_increment = true,
            "SERIAL" => {
                cursor.eat_all(&["DEFAULT", "VALUE"]);
                self.auto_increment = true;
                self.key.get_or_insert(IndexKind::Unique);
            }
            "PRIMARY" | "KEY" => self.key = Some(IndexKind::Primary),
            "UNIQUE" => {
                cursor.eat("KEY");
                self.key.get_or_insert(IndexKind::Unique);
            }
            "ON" => self.auto_updated |= cursor.eat("UPDATE") && !cursor.is_any(&["CASCADE", "SET", "RESTRICT", "NO"]),
            "INVISIBLE" => self.invisible = true,
            "STORED" | "PERSISTENT" => self.stored = true,
            "WITH" => self.versioned |= cursor.eat_all(&["SYSTEM", "VERSIONING"]),
            "AS" => {
                self.generated = true;
                self.row_end = cursor.eat_all(&["ROW", "END"]);
                if cursor.at(b'(') {
                    self.derived_from = cursor.names_in_group();
                }
            }
            "CHECK" if cursor.at(b'(') => {
                let checks_json = cursor.peek().is("JSON_VALID") && {
                    let mut after = cursor.peek().peek();
                    after.skip();
                    after.at(b')')
                };
                if checks_json && matches!(self.data_type, DataType::Text { .. }) {
                    self.data_type = DataType::Json;
                }
            }
            // What follows these can be a name that looks like an attribute.
            "DEFAULT" => {
                self.default = ColumnDefault::at(*cursor);
                self.derived_from = ColumnDefault::inputs_at(*cursor);
                cursor.eat_all(&["NEXT", "VALUE", "FOR"]);
                cursor.eat_all(&["PREVIOUS", "VALUE", "FOR"]);
                cursor.skip_operand();
            }
            "REFERENCES" => self.foreign_key = Some(ForeignKey::parse_inline(&self.name, cursor)),
            "CONSTRAINT" if !cursor.is_any(&["CHECK", "REFERENCES"]) => cursor.skip(),
            "FIRST" => self.placement = Some(Placement::First),
            "AFTER" => self.placement = Some(Placement::After(cursor.column_name()?)),
            _ => {}
        }
        Some(())
    }
}

pub(super) enum TableItem {
    Column(ColumnSpec),
    Index {
        index: Index,
        if_not_exists: bool,
    },
    ForeignKey(ForeignKey),
    Period {
        period: Period,
        if_not_exists: bool,
    },
    /// A check.
    Other,
}

impl TableItem {
    fn constraint(name: String, mut cursor: Cursor) -> Option<Self> {
        if cursor.eat("PERIOD") {
            let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
            cursor.eat("FOR");
            return Some(Self::Period { period: Period::parse(cursor)?, if_not_exists });
        }
        if cursor.is("FOREIGN") { ForeignKey::parse(name, cursor).map(Self::ForeignKey) } else { None }
    }

    pub fn parse(cursor: &mut Cursor) -> Option<Self> {
        const CONSTRAINTS: &[&str] = &["PRIMARY", "UNIQUE", "FOREIGN", "CHECK"];
        let mut name = String::new();
        if cursor.eat("CONSTRAINT") {
            cursor.eat_all(&["IF", "NOT", "EXISTS"]);
            if !cursor.is_any(CONSTRAINTS) {
                name = cursor.name()?.into_owned();
            }
        }
        let second = cursor.peek();
        let kind = match cursor.keyword().as_str() {
            "PRIMARY" => IndexKind::Primary,
            "UNIQUE" => IndexKind::Unique,
            "KEY" | "INDEX" | "FULLTEXT" | "SPATIAL" => IndexKind::Plain,
            "VECTOR" if second.is_any(&["KEY", "INDEX"]) || second.at(b'(') => IndexKind::Plain,
            word if matches!(word, "FOREIGN" | "CHECK") || word == "PERIOD" && second.is_any(&["FOR", "IF"]) => {
                let item = Self::constraint(name, *cursor);
                cursor.skip_item();
                return Some(item.unwrap_or(Self::Other));
            }
            _ => return ColumnSpec::parse(cursor).map(Self::Column),
        };
        cursor.advance();
        cursor.eat_any(&["KEY", "INDEX"]);
        let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
        if !cursor.at(b'(') && !cursor.is("USING") {
            name = cursor.name()?.into_owned();
        }
        Some(Self::Index { index: Index::parse(name, kind, cursor)?, if_not_exists })
    }
}

impl Index {
    /// Reads from after the index's name to the end of the item.
    pub(super) fn parse(name: String, kind: IndexKind, cursor: &mut Cursor) -> Option<Self> {
        let mut index =
            Self { name, kind, parts: Vec::new(), using_hash: false, without_overlaps: false, may_repeat: false };
        while !cursor.take(b'(') {
            if cursor.at_item_end() {
                return None;
            }
            index.read_option(cursor);
        }
        loop {
            // A part in parentheses is an expression, and `p WITHOUT OVERLAPS` is a period.
            if cursor.peek().is("WITHOUT") {
                index.without_overlaps = true;
            } else if cursor.at(b'(') {
                index.may_repeat = true;
            } else {
                let column = cursor.column_name()?;
                index.parts.push(KeyPart { column, prefix: sizes(cursor)?.first().copied() });
            }
            cursor.skip_item();
            if !cursor.take(b',') {
                break;
            }
        }
        cursor.expect(b')')?;
        while !cursor.at_item_end() && !cursor.is("PARTITION") {
            index.read_option(cursor);
        }
        Some(index)
    }

    fn read_option(&mut self, cursor: &mut Cursor) {
        self.using_hash |= cursor.is("HASH");
        cursor.skip();
    }
}
