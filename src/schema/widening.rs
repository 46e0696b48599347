//! Which changes of a column's type leave every value as it is.

use super::sql::ddl::DataType;
use crate::binlog::charset::Charset;

/// All that decides which values a column takes, NULL aside.
#[derive(Clone, Copy)]
pub struct ValueType<'a> {
    pub data_type: &'a DataType,
    /// The M and D of `DECIMAL(M,D)`, `FLOAT(M,D)` and `BIT(M)`; otherwise 0.
    pub precision: u8,
    pub scale: u8,
    pub charset: Option<Charset>,
}

impl ValueType<'_> {
    pub fn whole_digits(self) -> u8 {
        self.precision.saturating_sub(self.scale)
    }

    pub fn has_characters_of(self, old: Self) -> bool {
        match (old.charset, self.charset) {
            (Some(Charset::Binary), new) => new == Some(Charset::Binary),
            (Some(Charset::Utf8mb3), Some(Charset::Utf8)) | (_, Some(Charset::Utf8mb4)) => true,
            (old, new) => old == new,
        }
    }

    /// Whether it takes every value of the old type unconverted.
    pub fn widens(self, old: Self) -> bool {
        use DataType::*;
        let text_bytes = |size: u8| (1u64 << (8 * size.min(4))) - 1;
        let is_as_large = match (old.data_type, self.data_type) {
            (Integer { bytes: from, unsigned: was_unsigned }, Integer { bytes: to, unsigned }) => {
                if was_unsigned == unsigned { from <= to } else { *was_unsigned && from < to }
            }
            (Decimal, Decimal) => old.scale <= self.scale && old.whole_digits() <= self.whole_digits(),
            (Time { digits: from }, Time { digits: to })
            | (DateTime { digits: from }, DateTime { digits: to })
            | (Timestamp { digits: from }, Timestamp { digits: to }) => from <= to,
            (Char { length: from }, Char { length: to }) => {
                from == to || from < to && old.charset != Some(Charset::Binary)
            }
            (Char { length: from } | VarChar { length: from }, VarChar { length: to }) => from <= to,
            (VarChar { length }, Text { size }) => {
                u64::from(*length) * u64::from(self.charset.map_or(1, Charset::max_char_len)) <= text_bytes(*size)
            }
            (Text { size: from }, Text { size: to }) => {
                from < to || from == to && (old.charset == self.charset || *to == 4)
            }
            (Enum(from), Enum(to)) => from.iter().all(|label| to.contains(label)),
            (Set(from), Set(to)) => to.starts_with(from),
            (from, to) => from == to && (old.precision, old.scale) == (self.precision, self.scale),
        };
        is_as_large && self.has_characters_of(old)
    }
}
