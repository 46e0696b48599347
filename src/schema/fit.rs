//! Holds a definition against what a table map shows.

use super::sql::ddl::DataType;
use super::sql::same_name;
use super::{ColumnDef, TableDef};
use crate::binlog::charset::Charset;
use crate::binlog::table_map::{MappedColumn, Storage, TableMap};

/// Whether the definition has the table map's column count and types, and its names if it has any.
pub fn fits(definition: &TableDef, map: &TableMap) -> bool {
    let Some((shown, hidden)) = map.columns.split_at_checked(definition.columns.len()) else { return false };
    let Some((period, hashes)) = hidden.split_at_checked(if definition.has_implicit_period() { 2 } else { 0 }) else {
        return false;
    };
    let agrees = |(column, mapped): (&ColumnDef, &MappedColumn)| {
        stores(&column.data_type, mapped.storage)
            && mapped.name.as_ref().is_none_or(|name| same_name(name, &column.name))
    };
    definition.columns.iter().zip(shown).all(agrees)
        && period.iter().all(|column| stores(&DataType::Timestamp { digits: 6 }, column.storage))
        && hashes.iter().all(|column| column.storage == Storage::Integer { bytes: 8 })
        && hashes.iter().all(|column| column.name.as_ref().is_none_or(|name| name.starts_with("DB_ROW_HASH_")))
        && (hashes.is_empty() || hashes.len() <= definition.most_hash_columns())
}

pub(super) fn stores(data_type: &DataType, storage: Storage) -> bool {
    use {DataType as T, Storage as S};
    match (data_type, storage) {
        (&T::Integer { bytes: defined, .. }, S::Integer { bytes: stored })
        | (&T::Time { digits: defined }, S::Time { digits: stored })
        | (&T::DateTime { digits: defined }, S::DateTime { digits: stored })
        | (&T::Timestamp { digits: defined }, S::Timestamp { digits: stored }) => defined == stored,
        (T::Float, S::Float)
        | (T::Double, S::Double)
        | (T::Decimal, S::Decimal { .. })
        | (T::Bit, S::Bit { .. })
        | (T::Year { .. }, S::Year)
        | (T::Date, S::Date)
        | (T::Time { .. }, S::OldTime)
        | (T::DateTime { .. }, S::OldDateTime)
        | (T::Timestamp { .. }, S::OldTimestamp)
        | (T::Char { .. }, S::Char { .. })
        // The server makes a VARCHAR that is too long a TEXT.
        | (T::VarChar { .. }, S::VarChar { .. } | S::Blob { .. })
        | (T::Text { .. } | T::Json, S::Blob { .. })
        | (T::Json, S::BinaryJson { .. })
        | (T::Enum(_), S::Enum { .. })
        | (T::Set(_), S::Set { .. })
        | (T::Geometry(_), S::Geometry { .. })
        | (T::Uuid | T::Inet6, S::Char { max_bytes: 16 })
        | (T::Inet4, S::Char { max_bytes: 4 })
        | (T::Vector, S::VarChar { .. } | S::Vector { .. }) => true,
        _ => false,
    }
}

/// Whether the column's size in bytes fits its charset; `None` if the size says nothing.
fn size_fits_charset(column: &ColumnDef, mapped: &MappedColumn) -> Option<bool> {
    let (DataType::Char { length: length @ 1.. } | DataType::VarChar { length: length @ 1.. }) = column.data_type
    else {
        return None;
    };
    let (Storage::Char { max_bytes } | Storage::VarChar { max_bytes, compressed: false }) = mapped.storage else {
        return None;
    };
    let fits = |charset: Charset| u64::from(length) * u64::from(charset.max_char_len()) == u64::from(max_bytes);
    column.charset.map(|charset| fits(charset) || charset == Charset::Utf8 && fits(Charset::Utf8mb4))
}

/// The charsets that the columns' sizes rule out, as when a definition has inherited the wrong one.
pub(super) fn refuted_charsets(definition: &TableDef, map: &TableMap) -> Vec<Charset> {
    let columns = definition.columns.iter().zip(&map.columns);
    let misfits = columns.filter(|(column, mapped)| size_fits_charset(column, mapped) == Some(false));
    misfits.filter_map(|(column, _)| column.charset).collect()
}

/// Few charsets have UTF-8's size, and text in those does not pass for UTF-8.
pub(super) fn proves_assumed_charset(definition: &TableDef, map: &TableMap) -> bool {
    definition.columns.iter().zip(&map.columns).any(|(column, mapped)| {
        column.assumed_charset
            && column.charset.is_some_and(Charset::is_utf8)
            && size_fits_charset(column, mapped) == Some(true)
    })
}
