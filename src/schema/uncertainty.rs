//! Where a named column's values may be wrong, since the log cannot tell. Most uncertainties concern only some values.

use crate::binlog::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnUncertainty {
    /// Its charset is unknown, or only assumed.
    Charset,
    /// Its definition has lost some characters of a label.
    LostLabel,
    /// Its charset may not hold a label as it was typed. With `is_utf8`, it holds all but the longest characters.
    AlteredLabel { is_utf8: bool },
    /// There is no definition, and the log shows UUID, INET6 and INET4 as BINARY.
    Type,
    /// There is no definition, and it may end the period of a system-versioned table.
    RowEnd,
}

impl ColumnUncertainty {
    /// Whether this value is one that the uncertainty bears on.
    pub fn concerns(self, value: Value) -> bool {
        match (self, value) {
            (_, Value::Null) => false,
            // A zero byte is the mark of ASCII in a wide charset, read in a narrow one.
            (Self::Charset, Value::Text(text) | Value::Json(text) | Value::Bytes(text)) => {
                !text.is_ascii() || text.contains(&0)
            }
            (Self::LostLabel, Value::Unsigned(_)) | (Self::Type, _) => true,
            (Self::AlteredLabel { is_utf8 }, Value::Text(label) | Value::Set(label)) => {
                label.iter().any(|&byte| byte >= if is_utf8 { 0xF0 } else { 0x80 })
            }
            (Self::RowEnd, Value::Temporal(time)) => {
                matches!(time, b"2038-01-19 03:14:07.999999" | b"2106-02-07 06:28:15.999999")
            }
            _ => false,
        }
    }

    /// Whether the uncertainty comes from a flaw in a definition, and not just from the lack of one.
    pub fn is_about_definition(self) -> bool {
        !matches!(self, Self::Type | Self::RowEnd)
    }

    /// Completes a sentence that starts with the column's name.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Charset => {
                "has text beyond ASCII, and its charset is not known for certain, so that text may be wrong"
            }
            Self::LostLabel => {
                "has a label whose characters its definition has lost, so such a value is given as its number"
            }
            Self::AlteredLabel { .. } => {
                "has a label that is given as it was typed, though its charset may not hold it"
            }
            Self::Type => {
                "is given as bytes, though it may be a UUID or an INET address, which the log does not tell apart"
            }
            Self::RowEnd => {
                "looks like the row end of a system-versioned table; if it is, history rows pass for changes"
            }
        }
    }
}
