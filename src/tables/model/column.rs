//! One column of a copy. The target's ledger holds it, so it is a stored format.

use serde::{Deserialize, Serialize};

use crate::binlog::charset::Charset;
use crate::binlog::value::Value;
use crate::change::mask::Mask;
use crate::schema::sql::ddl::DataType;
use crate::schema::{TableDef, ValueType};
use std::collections::HashSet;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: DataType,
    /// The M of `DECIMAL(M,D)`, `FLOAT(M,D)` and `BIT(M)`; otherwise 0.
    pub precision: u8,
    /// Their D.
    pub scale: u8,
    pub charset: Option<Charset>,
    /// `None` if the source did not tell.
    pub collation: Option<String>,
    pub is_nullable: bool,
    pub auto_increment: bool,
    pub mask: Option<MaskKind>,
    /// It is masked, and is text on the source.
    pub masks_text: bool,
    pub generation: Option<Generation>,
    /// It is declared as `BOOLEAN` or `TINYINT(1)`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_boolean: bool,
}

/// How the source computes a generated column. The copy has a plain one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    /// The names in its expression.
    pub inputs: Vec<String>,
    /// `None` if the source did not tell.
    pub expression: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MaskKind {
    Drop,
    Blank,
    /// With the start of a fixed text's hash, which changes when the key does.
    Hash(String),
}

impl MaskKind {
    pub fn of(mask: &Mask) -> Self {
        match mask {
            Mask::Drop => Self::Drop,
            Mask::Blank => Self::Blank,
            Mask::Hash(_) => {
                let sample = mask.replacement(Value::Text(b"binferry"));
                Self::Hash(sample.map(|digest| digest.as_str()[..8].to_owned()).unwrap_or_default())
            }
        }
    }
}

impl Column {
    pub fn value_type(&self) -> ValueType<'_> {
        ValueType { data_type: &self.data_type, precision: self.precision, scale: self.scale, charset: self.charset }
    }

    /// It may not be NULL, and any text in it is UTF-8.
    pub fn plain(name: &str, data_type: DataType) -> Self {
        Self {
            name: name.to_owned(),
            charset: data_type.has_charset().then_some(Charset::Utf8mb4),
            data_type,
            precision: 0,
            scale: 0,
            collation: None,
            is_nullable: false,
            auto_increment: false,
            mask: None,
            masks_text: false,
            generation: None,
            is_boolean: false,
        }
    }

    /// A masked column is text, whatever it is on the source.
    pub fn of(table: &TableDef, position: usize, mask: Option<&Mask>) -> Self {
        const HASH_DIGITS: u32 = 64;
        let column = &table.columns[position];
        let is_nullable = table.is_nullable(position) != Some(false);
        let generation = column.generated.then(|| Generation { inputs: column.derived_from.clone(), expression: None });
        if let Some(mask) = mask {
            let text = Self::plain(&column.name, DataType::VarChar { length: HASH_DIGITS });
            let masks_text = column.charset.is_some_and(|charset| charset != Charset::Binary);
            return Self { is_nullable, generation, masks_text, mask: Some(MaskKind::of(mask)), ..text };
        }
        let ValueType { precision, scale, .. } = column.value_type();
        let charset = match (&column.data_type, column.charset) {
            (DataType::Json, _) => Some(Charset::Utf8mb4),
            (_, charset) => charset,
        };
        Self {
            precision,
            scale,
            charset,
            is_nullable,
            auto_increment: column.auto_increment,
            is_boolean: matches!(column.data_type, DataType::Integer { bytes: 1, .. }) && column.length == Some(1),
            generation,
            ..Self::plain(&column.name, column.data_type.clone())
        }
    }

    /// Whether it is a CHAR, a VARCHAR or a TEXT, or the binary form of one.
    pub fn is_string(&self) -> bool {
        matches!(self.data_type, DataType::Char { .. } | DataType::VarChar { .. } | DataType::Text { .. })
    }

    /// Whether its values are bytes with no meaning as text.
    pub fn is_binary(&self) -> bool {
        matches!(self.data_type, DataType::Geometry(_) | DataType::Vector)
            || self.is_string() && self.charset == Some(Charset::Binary)
    }

    /// Whether an index on it must have a prefix.
    pub fn is_unbounded(&self) -> bool {
        matches!(self.data_type, DataType::Text { .. } | DataType::Json | DataType::Geometry(_) | DataType::Vector)
    }

    /// The most that it takes in an index.
    pub fn key_bytes(&self, prefix: Option<u32>) -> u64 {
        let characters = match (prefix, &self.data_type) {
            (Some(length), _) | (None, &(DataType::Char { length } | DataType::VarChar { length })) => length,
            _ if self.is_unbounded() => u32::MAX,
            (_, DataType::Integer { bytes, .. }) => return (*bytes).into(),
            (_, DataType::Decimal) => return u64::from(self.precision) / 2 + 2,
            (_, DataType::Uuid | DataType::Inet4 | DataType::Inet6) => return 16,
            (_, DataType::Date | DataType::Year { .. } | DataType::Enum(_)) => return 3,
            _ => return 8,
        };
        u64::from(characters) * u64::from(self.charset.map_or(1, Charset::max_char_len))
    }

    /// Whether the source may take texts that differ, in case or in accents, as equal.
    pub fn compares_loosely(&self) -> bool {
        let is_exact = self.collation.as_ref().is_some_and(|collation| collation.ends_with("_bin"));
        self.masks_text || self.is_string() && !self.is_binary() && self.mask.is_none() && !is_exact
    }

    /// The period columns of a versioned table count as generated, and are always in the log.
    pub fn is_computed(&self) -> bool {
        let is_period = |expression: &str| ["ROW START", "ROW END"].contains(&expression);
        self.generation.as_ref().is_some_and(|generation| !generation.expression.as_deref().is_some_and(is_period))
    }

    /// Whether no collation takes two of its labels as equal. The server would then store the first for both.
    pub fn has_distinct_labels(&self) -> bool {
        let labels = self.data_type.labels().unwrap_or_default();
        let folded: HashSet<_> = labels.iter().map(|label| label.to_ascii_lowercase()).collect();
        folded.len() == labels.len()
            && labels.iter().all(|label| label.bytes().all(|byte| (b' '..=b'~').contains(&byte)))
    }

    pub fn is_computed_from(&self, name: &str) -> bool {
        self.generation
            .iter()
            .flat_map(|generation| &generation.inputs)
            .any(|input| crate::schema::sql::same_name(input, name))
    }
}
