//! A row's values as SQL. They do not depend on how a table stores them, so they outlast an ALTER TABLE.

use crate::binlog::Decoded;
use crate::binlog::value::{Codec, Scratch, Value};
use crate::change::Image;
use crate::recovery::literal::{Comparison, Fidelity, write_literal, write_stored, write_value};
use crate::schema::ColumnDef;
use crate::schema::sql::ddl::{ColumnDefault, DataType};
use crate::schema::sql::dml::Literal;

/// One for each column; `None` where the value is not known.
pub type SqlRow = Vec<Option<SqlValue>>;

#[derive(Clone, PartialEq, Eq)]
pub struct SqlValue {
    /// `None` where the server may store another spelling than the literal's.
    pub comparison: Option<Comparison>,
    pub literal: String,
    /// What writes the value, if the literal does not.
    pub expression: Option<String>,
    pub fidelity: Fidelity,
}

const COMPARISONS: [Option<Comparison>; 6] = [
    None,
    Some(Comparison::Null),
    Some(Comparison::Plain),
    Some(Comparison::Bytes),
    Some(Comparison::Text),
    Some(Comparison::StoredText),
];

/// The columns that the image has and that are wanted.
pub fn sql_row(image: &Image, is_wanted: impl Fn(usize) -> bool, scratch: &mut Scratch) -> Decoded<SqlRow> {
    let mut row = vec![None; image.table.layout.columns.len()];
    for column in (0..row.len()).filter(|&column| image.has(column) && is_wanted(column)) {
        row[column] = Some(SqlValue::of(image, column, scratch)?);
    }
    Ok(row)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

impl SqlValue {
    fn of(image: &Image, column: usize, scratch: &mut Scratch) -> Decoded<Self> {
        let mut literal = Vec::with_capacity(image.raw(column).map_or(0, <[u8]>::len) + 32);
        write_literal(image, column, scratch, &mut literal)?;
        let mut value = Self::exact(Some(Comparison::of(image, column)?), text(literal));
        if let Codec::BinaryJson = image.table.layout.columns[column].codec {
            let mut stored = Vec::new();
            value.fidelity = write_stored(image, column, scratch, &mut stored)?;
            value.expression = Some(text(stored)).filter(|stored| *stored != value.literal);
        }
        Ok(value)
    }

    fn exact(comparison: Option<Comparison>, literal: String) -> Self {
        Self { comparison, literal, expression: None, fidelity: Fidelity::Exact }
    }

    pub fn null() -> Self {
        Self::exact(Some(Comparison::Null), "NULL".into())
    }

    pub fn is_null(&self) -> bool {
        self.comparison == Some(Comparison::Null)
    }

    /// What the rows of a table get in a column that is added to it. `None` if only the server knows.
    pub fn of_added(column: &ColumnDef, default: &ColumnDefault) -> Option<Self> {
        use DataType::{Bit, Char, Decimal, Double, Float, Integer, Text, Timestamp, VarChar};
        let value = match (default, &column.data_type) {
            _ if column.generated || column.auto_increment => return None,
            (ColumnDefault::Literal(Literal::Null), _) => return Some(Self::null()),
            // Its unstated default, and its time zone, depend on the session.
            (_, Timestamp { .. }) => return None,
            (ColumnDefault::Unstated, _) if column.not_null == Some(false) => return Some(Self::null()),
            (ColumnDefault::Unstated, Integer { .. } | Decimal | Float | Double | Bit) => Value::Unsigned(0),
            (ColumnDefault::Unstated, Char { .. } | VarChar { .. } | Text { .. }) => Value::Text(b""),
            // A number in a column of text may have been written as bits.
            (ColumnDefault::Literal(Literal::Number(_)), kind) if kind.has_charset() => return None,
            // Bytes in a column of another kind may be meant as a number.
            (ColumnDefault::Literal(Literal::Bytes(_)), kind) if !kind.has_charset() => return None,
            (ColumnDefault::Literal(literal), _) => literal.value(),
            _ => return None,
        };
        let mut literal = Vec::new();
        write_value(value, &mut literal);
        Some(Self::exact(None, text(literal)))
    }

    /// As one text. Two columns that a foreign key joins give the same text for the same value.
    pub fn pack(&self) -> String {
        let comparison = COMPARISONS.iter().position(|known| *known == self.comparison).unwrap_or_default();
        let fidelity = u8::from(self.fidelity == Fidelity::Exact);
        // A literal has its line breaks escaped.
        let expression = self.expression.as_ref().map(|expression| format!("\n{expression}")).unwrap_or_default();
        format!("{comparison}{fidelity}{}{expression}", self.literal)
    }

    pub fn unpack(packed: &str) -> Option<Self> {
        let (&[comparison, fidelity], _) = packed.as_bytes().split_first_chunk()?;
        let mut parts = packed[2..].splitn(2, '\n').map(str::to_owned);
        Some(Self {
            comparison: *COMPARISONS.get(usize::from(comparison.wrapping_sub(b'0')))?,
            literal: parts.next()?,
            expression: parts.next(),
            fidelity: if fidelity == b'1' { Fidelity::Exact } else { Fidelity::LosesType },
        })
    }

    /// Whether a collation can take this for the same as a text that differs in more than the case of letters.
    pub fn may_equal_other_text(&self) -> bool {
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'\\';
        match self.comparison {
            Some(Comparison::Text) => !self.literal.bytes().all(is_plain) || self.literal.ends_with(" '"),
            Some(Comparison::StoredText) => true,
            _ => false,
        }
    }
}
