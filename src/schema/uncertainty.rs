//! Where the log cannot tell what a named column's values are. Most uncertainties concern only some values.

use crate::binlog::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnUncertainty {
    /// Its charset is unknown, or only assumed. Text that depends on it reads as bytes.
    Charset,
    /// Some of its labels are not known for certain. Those read as their numbers.
    Label,
    /// There is no definition, and the log shows UUID, INET6 and INET4 as BINARY.
    Type,
    /// There is no definition, and it may end the period of a system-versioned table.
    RowEnd,
}

impl ColumnUncertainty {
    /// Whether this value is one that the uncertainty bears on.
    pub fn concerns(self, value: Value) -> bool {
        match (self, value) {
            (Self::Charset | Self::Type, Value::Bytes(_)) | (Self::Label, Value::Unsigned(_)) => true,
            (Self::RowEnd, Value::Temporal(time)) => {
                matches!(time, b"2038-01-19 03:14:07.999999" | b"2106-02-07 06:28:15.999999")
            }
            _ => false,
        }
    }

    /// Completes a sentence that starts with the column's name.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Charset => "has text beyond plain ASCII, and its charset is not known for certain",
            Self::Label => "has a label that its definition does not give for certain",
            Self::Type => "may be a UUID or an INET address, which the log does not tell from bytes",
            Self::RowEnd => "looks like the row end of a system-versioned table, whose history rows are no changes",
        }
    }

    /// What a command shows in the place of such a value.
    pub fn stand_in(self) -> &'static str {
        match self {
            Self::Charset | Self::Type => "its bytes are shown",
            Self::Label => "its number is shown",
            Self::RowEnd => "every version of a row is shown",
        }
    }
}
