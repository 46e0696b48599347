//! The name of a column's type, as `DATA_TYPE` in `information_schema.COLUMNS` has it.

use super::sql::ddl::DataType;
use crate::binlog::charset::Charset;
use crate::binlog::table_map::Storage;

/// MariaDB's JSON, which that view calls `longtext`, is `json` here.
pub fn name_of_defined(data_type: &DataType, charset: Option<Charset>) -> &str {
    let is_binary = charset == Some(Charset::Binary);
    match data_type {
        DataType::Integer { bytes, .. } => integer(*bytes),
        DataType::Float => "float",
        DataType::Double => "double",
        DataType::Decimal => "decimal",
        DataType::Bit => "bit",
        DataType::Year { .. } => "year",
        DataType::Date => "date",
        DataType::Time { .. } => "time",
        DataType::DateTime { .. } => "datetime",
        DataType::Timestamp { .. } => "timestamp",
        DataType::Char { .. } if is_binary => "binary",
        DataType::Char { .. } => "char",
        DataType::VarChar { .. } if is_binary => "varbinary",
        DataType::VarChar { .. } => "varchar",
        DataType::Text { size } => text_or_blob(*size, is_binary),
        DataType::Json => "json",
        DataType::Enum(_) => "enum",
        DataType::Set(_) => "set",
        DataType::Geometry(name) => name,
        DataType::Uuid => "uuid",
        DataType::Inet4 => "inet4",
        DataType::Inet6 => "inet6",
        DataType::Vector => "vector",
    }
}

/// `data_type` is that of the column's definition, if there is one. `None` where several types are stored alike and
/// nothing tells them apart.
pub fn name_of_mapped(storage: Storage, data_type: Option<&DataType>, charset: Option<Charset>) -> Option<&str> {
    let is_binary = charset.map(|charset| charset == Charset::Binary);
    Some(match (storage, data_type) {
        // The server chooses the size of a TEXT by its charset too, so the table map knows it best.
        (Storage::Blob { prefix, .. }, None | Some(DataType::Text { .. } | DataType::VarChar { .. })) => {
            text_or_blob(prefix, is_binary?)
        }
        (Storage::Char { .. } | Storage::VarChar { .. }, Some(DataType::Char { .. } | DataType::VarChar { .. }))
            if charset.is_none() =>
        {
            return None;
        }
        (_, Some(data_type)) => name_of_defined(data_type, charset),
        (Storage::Integer { bytes }, None) => integer(bytes),
        (Storage::Float, None) => "float",
        (Storage::Double, None) => "double",
        (Storage::Decimal { .. }, None) => "decimal",
        (Storage::Bit { .. }, None) => "bit",
        (Storage::Year, None) => "year",
        (Storage::Date, None) => "date",
        (Storage::Time { .. } | Storage::OldTime, None) => "time",
        (Storage::DateTime { .. } | Storage::OldDateTime, None) => "datetime",
        (Storage::Timestamp { .. } | Storage::OldTimestamp, None) => "timestamp",
        (Storage::Char { .. }, None) if !is_binary? => "char",
        (Storage::VarChar { .. }, None) if !is_binary? => "varchar",
        // Binary strings may be UUIDs, addresses or vectors, and the kind of a geometry is not read.
        (Storage::Char { .. } | Storage::VarChar { .. } | Storage::Geometry { .. }, None) => return None,
        (Storage::Enum { .. }, None) => "enum",
        (Storage::Set { .. }, None) => "set",
        (Storage::BinaryJson { .. }, None) => "json",
        (Storage::Vector { .. }, None) => "vector",
    })
}

fn integer(bytes: u8) -> &'static str {
    match bytes {
        1 => "tinyint",
        2 => "smallint",
        3 => "mediumint",
        4 => "int",
        _ => "bigint",
    }
}

/// `size` is the number of bytes in a value's length.
fn text_or_blob(size: u8, is_binary: bool) -> &'static str {
    match (size, is_binary) {
        (..=1, false) => "tinytext",
        (..=1, true) => "tinyblob",
        (2, false) => "text",
        (2, true) => "blob",
        (3, false) => "mediumtext",
        (3, true) => "mediumblob",
        (_, false) => "longtext",
        (_, true) => "longblob",
    }
}
