//! Column types and their many aliases.

use serde::{Deserialize, Serialize};

use super::labels;
use crate::binlog::charset::Charset;
use crate::schema::sql::{Cursor, mode};

/// Binary strings are the text types with the binary charset, as they are inside the server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DataType {
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    Float,
    Double,
    Decimal,
    Bit,
    Year {
        two_digits: bool,
    },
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
    Char {
        length: u32,
    },
    VarChar {
        length: u32,
    },
    /// TEXT or BLOB, from 1 for TINY to 4 for LONG as declared. The server may enlarge it; the table map tells.
    Text {
        size: u8,
    },
    Json,
    Enum(Vec<String>),
    Set(Vec<String>),
    Geometry(String),
    Uuid,
    Inet4,
    Inet6,
    Vector,
}

/// A type as a definition spells it.
pub(super) struct DeclaredType {
    pub data_type: DataType,
    /// The one that its name implies.
    pub charset: Option<Charset>,
    /// The numbers in parentheses.
    pub sizes: Vec<u32>,
}

impl DataType {
    pub fn has_charset(&self) -> bool {
        matches!(
            self,
            Self::Char { .. } | Self::VarChar { .. } | Self::Text { .. } | Self::Json | Self::Enum(_) | Self::Set(_)
        )
    }

    pub fn labels(&self) -> Option<&[String]> {
        match self {
            Self::Enum(labels) | Self::Set(labels) => Some(labels),
            _ => None,
        }
    }

    pub fn labels_mut(&mut self) -> Option<&mut Vec<String>> {
        match self {
            Self::Enum(labels) | Self::Set(labels) => Some(labels),
            _ => None,
        }
    }

    pub(super) fn parse(cursor: &mut Cursor) -> Option<DeclaredType> {
        let dialect = cursor.dialect();
        let (schema, name) = cursor.qualified_name()?;
        let follows = |schema_name: &str, mode| {
            schema.as_ref().map_or(dialect.has(mode), |s| s.eq_ignore_ascii_case(schema_name))
        };
        let mut name = name.to_ascii_uppercase();
        let national = matches!(name.as_str(), "NATIONAL" | "NCHAR" | "NVARCHAR");
        if name == "NATIONAL" {
            name = cursor.name()?.to_ascii_uppercase();
        }
        if matches!(name.as_str(), "CHAR" | "CHARACTER" | "NCHAR")
            && cursor.eat_any(&["VARYING", "VARCHAR", "VARCHARACTER"])
        {
            name = "VARCHAR".into();
        } else if name == "LONG" && cursor.eat("VARBINARY") {
            name = "MEDIUMBLOB".into();
        } else if name == "LONG" {
            cursor.eat_any(&["VARCHAR", "VARCHARACTER"]);
            cursor.eat_all(&["CHAR", "VARYING"]);
            cursor.eat_all(&["CHARACTER", "VARYING"]);
        } else if matches!(name.as_str(), "DOUBLE" | "FLOAT8") {
            cursor.eat("PRECISION");
        } else if name == "ENUM" {
            return Some(DeclaredType {
                data_type: Self::Enum(labels::parse(cursor)?),
                charset: None,
                sizes: Vec::new(),
            });
        } else if name == "SET" {
            return Some(DeclaredType {
                data_type: Self::Set(labels::parse(cursor)?),
                charset: None,
                sizes: Vec::new(),
            });
        }

        let sizes = if name.starts_with("BOOL") { vec![1] } else { sizes(cursor)? };
        let size = sizes.first().copied();
        let digits = size.unwrap_or(0).min(6) as u8;
        let integer = |bytes| Self::Integer { bytes, unsigned: name == "SERIAL" };
        let data_type = match name.as_str() {
            "TINYINT" | "INT1" | "BOOL" | "BOOLEAN" => integer(1),
            "SMALLINT" | "INT2" => integer(2),
            "MEDIUMINT" | "MIDDLEINT" | "INT3" => integer(3),
            "INT" | "INTEGER" | "INT4" => integer(4),
            "BIGINT" | "INT8" | "SERIAL" => integer(8),
            "FLOAT" | "FLOAT4" if sizes.len() == 1 && size > Some(24) => Self::Double,
            "FLOAT" | "FLOAT4" => Self::Float,
            "REAL" if dialect.has(mode::REAL_AS_FLOAT) => Self::Float,
            "DOUBLE" | "FLOAT8" | "REAL" => Self::Double,
            "NUMBER" if size.is_none() => Self::Double,
            "DECIMAL" | "DEC" | "NUMERIC" | "FIXED" | "NUMBER" => Self::Decimal,
            "BIT" => Self::Bit,
            "YEAR" | "SQL_TSI_YEAR" => Self::Year { two_digits: size == Some(2) },
            "DATE" if follows("oracle_schema", mode::ORACLE) => Self::DateTime { digits },
            "DATE" => Self::Date,
            "TIME" => Self::Time { digits },
            "TIMESTAMP" if follows("maxdb_schema", mode::MAXDB) => Self::DateTime { digits },
            "TIMESTAMP" => Self::Timestamp { digits },
            "DATETIME" => Self::DateTime { digits },
            "CHAR" | "CHARACTER" | "NCHAR" | "BINARY" => Self::Char { length: size.unwrap_or(1) },
            "VARCHAR" | "VARCHARACTER" | "NVARCHAR" | "VARCHAR2" | "VARBINARY" | "RAW" => {
                Self::VarChar { length: size? }
            }
            "TINYTEXT" | "TINYBLOB" => Self::Text { size: 1 },
            "TEXT" | "BLOB" => {
                Self::Text { size: size.filter(|&bytes| bytes > 0).map_or(2, |bytes| bytes.ilog2() as u8 / 8 + 1) }
            }
            "MEDIUMTEXT" | "MEDIUMBLOB" | "LONG" => Self::Text { size: 3 },
            "LONGTEXT" | "LONGBLOB" | "CLOB" | "XMLTYPE" => Self::Text { size: 4 },
            "JSON" => Self::Json,
            "GEOMETRY" | "POINT" | "LINESTRING" | "POLYGON" | "MULTIPOINT" | "MULTILINESTRING" | "MULTIPOLYGON"
            | "GEOMETRYCOLLECTION" | "GEOMCOLLECTION" => Self::Geometry(name.to_ascii_lowercase()),
            "UUID" => Self::Uuid,
            "INET4" => Self::Inet4,
            "INET6" => Self::Inet6,
            "VECTOR" => Self::Vector,
            _ => return None,
        };
        let charset = match name.as_str() {
            _ if national => Some(Charset::Utf8mb3),
            "JSON" => Some(Charset::Utf8mb4),
            name if name == "RAW" || name.ends_with("BINARY") || name.ends_with("BLOB") => Some(Charset::Binary),
            _ => None,
        };
        Some(DeclaredType { data_type, charset, sizes })
    }
}

/// The numbers of `(10)` or `(10,2)`, if there are any.
pub(super) fn sizes(cursor: &mut Cursor) -> Option<Vec<u32>> {
    if !cursor.take(b'(') {
        return Some(Vec::new());
    }
    let sizes = cursor.list(|cursor| {
        let size = str::from_utf8(cursor.advance().text).ok()?.parse::<f64>().ok()?;
        cursor.skip_item();
        Some(size as u32)
    })?;
    cursor.expect(b')').map(|()| sizes)
}
