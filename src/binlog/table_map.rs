//! The Table_map event: how a table's columns are stored, and whatever else the server chose to log about them.

use nom::Parser;
use nom::number::complete::{le_u8, le_u16};

use super::charset::Charset;
use super::format::Flavour;
use super::{Decoded, Malformed, Parsed, bit, bytes, next, packed, packed_bytes, prefixed, uint};

/// Servers allow 4096 columns, and add a few of their own.
const MAX_COLUMNS: usize = 8192;

/// The kinds of optional metadata, as the server names them.
mod field {
    pub const SIGNEDNESS: u8 = 1;
    pub const DEFAULT_CHARSET: u8 = 2;
    pub const COLUMN_CHARSET: u8 = 3;
    pub const COLUMN_NAME: u8 = 4;
    pub const SET_STR_VALUE: u8 = 5;
    pub const ENUM_STR_VALUE: u8 = 6;
    pub const SIMPLE_PRIMARY_KEY: u8 = 8;
    pub const PRIMARY_KEY_WITH_PREFIX: u8 = 9;
    pub const ENUM_AND_SET_DEFAULT_CHARSET: u8 = 10;
    pub const ENUM_AND_SET_COLUMN_CHARSET: u8 = 11;
}

/// The layout of a column's values in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Integer {
        bytes: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit {
        bits: u8,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    /// The formats before MySQL 5.6, whose number of fraction digits is not in the log.
    OldTime,
    OldDateTime,
    OldTimestamp,
    Char {
        max_bytes: u16,
    },
    VarChar {
        max_bytes: u16,
        compressed: bool,
    },
    Blob {
        prefix: u8,
        compressed: bool,
    },
    Enum {
        bytes: u8,
    },
    Set {
        bytes: u8,
    },
    Geometry {
        prefix: u8,
    },
    BinaryJson {
        prefix: u8,
    },
    Vector {
        prefix: u8,
    },
}

#[derive(Debug, Clone)]
pub struct MappedColumn {
    pub storage: Storage,
    pub is_nullable: bool,
    pub name: Option<String>,
    pub unsigned: Option<bool>,
    pub charset: Option<Charset>,
    /// In the column's charset.
    pub labels: Option<Vec<Vec<u8>>>,
}

#[derive(Debug, Clone)]
pub struct TableMap {
    pub database: String,
    pub table: String,
    pub columns: Vec<MappedColumn>,
    pub primary_key: Option<Vec<usize>>,
}

/// Splits a body into the temporary table id and the description, which alone decides how rows are read.
#[inline]
pub fn split_id(body: &[u8]) -> Decoded<(u64, &[u8])> {
    let (rest, id) = uint(body, 6)?;
    Ok((id, bytes(rest, 2)?.0))
}

impl TableMap {
    /// Its database and its table alone.
    pub fn names(description: &[u8]) -> Decoded<(String, String)> {
        Ok((name, name).parse(description)?.1)
    }

    pub fn parse(description: &[u8], flavour: Flavour) -> Decoded<Self> {
        let (rest, (database, table, types, mut metadata)) =
            (name, name, packed_bytes, packed_bytes).parse(description)?;
        if types.is_empty() || types.len() > MAX_COLUMNS {
            return Err(Malformed::because(format!("a table cannot have {} columns", types.len())));
        }
        let (mut optional, nullable) = bytes(rest, types.len().div_ceil(8) as u64)?;
        let mut columns = Vec::with_capacity(types.len());
        for (index, &code) in types.iter().enumerate() {
            let storage = storage(code, &mut metadata)?;
            let is_nullable = bit(nullable, index);
            columns.push(MappedColumn {
                storage,
                is_nullable,
                name: None,
                unsigned: None,
                charset: None,
                labels: None,
            });
        }
        let mut map = Self { database, table, columns, primary_key: None };
        while !optional.is_empty() {
            let (rest, (kind, value)) = (le_u8, packed_bytes).parse(optional)?;
            map.read_optional(kind, value, flavour)?;
            optional = rest;
        }
        Ok(map)
    }

    fn read_optional(&mut self, kind: u8, mut value: &[u8], flavour: Flavour) -> Decoded<()> {
        use Storage::*;
        use field::*;
        // A field has an entry only for the columns that it can be about.
        let counted = |storage| match (kind, storage) {
            (SIGNEDNESS, Integer { .. } | Float | Double | Decimal { .. } | Year)
            | (DEFAULT_CHARSET | COLUMN_CHARSET, Char { .. } | VarChar { .. } | Blob { .. } | Vector { .. })
            | (ENUM_AND_SET_DEFAULT_CHARSET | ENUM_AND_SET_COLUMN_CHARSET, Set { .. } | Enum { .. })
            | (SET_STR_VALUE, Set { .. })
            | (ENUM_STR_VALUE, Enum { .. })
            | (COLUMN_NAME, _) => true,
            (DEFAULT_CHARSET | COLUMN_CHARSET, Geometry { .. }) => flavour == Flavour::MariaDb,
            _ => false,
        };
        let count = self.columns.len();
        let mut columns: Vec<_> = self.columns.iter_mut().filter(|column| counted(column.storage)).collect();
        match kind {
            SIGNEDNESS => {
                for (index, column) in columns.iter_mut().enumerate() {
                    column.unsigned = value.get(index / 8).map(|bits| bits << (index % 8) & 0x80 != 0);
                }
            }
            DEFAULT_CHARSET | ENUM_AND_SET_DEFAULT_CHARSET => {
                let default = next(&mut value, packed)?;
                for column in &mut columns {
                    column.charset = Charset::of_collation(default);
                }
                while !value.is_empty() {
                    let index = next(&mut value, packed)?;
                    let collation = next(&mut value, packed)?;
                    columns.get_mut(index as usize).ok_or(NO_SUCH_COLUMN)?.charset = Charset::of_collation(collation);
                }
            }
            COLUMN_CHARSET | ENUM_AND_SET_COLUMN_CHARSET => {
                for column in columns {
                    column.charset = Charset::of_collation(next(&mut value, packed)?);
                }
            }
            COLUMN_NAME => {
                for column in columns {
                    column.name = Some(String::from_utf8_lossy(next(&mut value, packed_bytes)?).into_owned());
                }
            }
            SET_STR_VALUE | ENUM_STR_VALUE => {
                for column in columns {
                    let labels = (0..next(&mut value, packed)?).map(|_| Ok(next(&mut value, packed_bytes)?.to_vec()));
                    column.labels = Some(labels.collect::<Decoded<_>>()?);
                }
            }
            SIMPLE_PRIMARY_KEY | PRIMARY_KEY_WITH_PREFIX => {
                let key = self.primary_key.insert(Vec::new());
                while !value.is_empty() {
                    let index = next(&mut value, packed)? as usize;
                    if index >= count {
                        return Err(NO_SUCH_COLUMN);
                    }
                    key.push(index);
                    if kind == PRIMARY_KEY_WITH_PREFIX {
                        let _prefix_length = next(&mut value, packed)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

const NO_SUCH_COLUMN: Malformed = Malformed::new("the table's metadata names a column that it does not have");

fn name(input: &[u8]) -> Parsed<'_, String> {
    let (rest, name) = prefixed(input, 1)?;
    Ok((bytes(rest, 1)?.0, String::from_utf8_lossy(name).into_owned()))
}

/// `code` is the server's `enum_field_types`.
fn storage(code: u8, metadata: &mut &[u8]) -> Decoded<Storage> {
    use Storage::*;
    let invalid = || Malformed::because(format!("a column of type {code} has impossible metadata"));
    let mut byte_in = |range: std::ops::RangeInclusive<u8>| {
        next(metadata, le_u8).and_then(|byte| if range.contains(&byte) { Ok(byte) } else { Err(invalid()) })
    };
    Ok(match code {
        1 => Integer { bytes: 1 },
        2 => Integer { bytes: 2 },
        9 => Integer { bytes: 3 },
        3 => Integer { bytes: 4 },
        8 => Integer { bytes: 8 },
        4 => byte_in(4..=4).map(|_| Float)?,
        5 => byte_in(8..=8).map(|_| Double)?,
        13 => Year,
        10 | 14 => Date,
        11 => OldTime,
        12 => OldDateTime,
        7 => OldTimestamp,
        17 => Timestamp { digits: byte_in(0..=6)? },
        18 => DateTime { digits: byte_in(0..=6)? },
        19 => Time { digits: byte_in(0..=6)? },
        246 => {
            let precision = byte_in(1..=65)?;
            Decimal { precision, scale: byte_in(0..=precision)? }
        }
        16 => {
            let spare_bits = byte_in(0..=7)?;
            Bit { bits: 8 * byte_in(0..=8 - u8::from(spare_bits > 0))? + spare_bits }
        }
        15 | 141 => VarChar { max_bytes: next(metadata, le_u16)?, compressed: code == 141 },
        252 | 140 => Blob { prefix: byte_in(1..=4)?, compressed: code == 140 },
        255 => Geometry { prefix: byte_in(1..=4)? },
        245 => BinaryJson { prefix: byte_in(1..=4)? },
        242 => Vector { prefix: byte_in(1..=4)? },
        254 => match byte_in(0..=255)? {
            247 => Enum { bytes: byte_in(1..=2)? },
            248 => Set { bytes: byte_in(1..=8)? },
            // Two more bits of the length hide, inverted, in the type byte.
            real => Char { max_bytes: u16::from(byte_in(0..=255)?) + (u16::from(real & 0x30 ^ 0x30) << 4) },
        },
        _ => return Err(Malformed::because(format!("the column type {code} is not supported"))),
    })
}
