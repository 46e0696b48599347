//! Joins a table map with a definition into the way to read and name each column.

use std::sync::Arc;

use super::doubt::Doubt;
use super::{ColumnDef, TableDef};
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::table_map::{MappedColumn, Storage, TableMap};
use crate::binlog::value::LOST_CHARACTER;
use crate::binlog::value::{Codec, Labels, Temporal, Width, decimal};
use crate::sql::ddl::DataType;
use crate::sql::same_name;

pub struct ColumnLayout {
    pub name: String,
    pub codec: Codec,
    pub generated: bool,
    pub doubt: Option<Doubt>,
}

/// Why a table's rows promise less than usual.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Uncertainty {
    /// No source has the table, so its columns are numbered.
    Unknown,
    /// The known definition does not fit the table map, so the columns are numbered.
    Misfit,
    /// Names are known, but not the charset of some text column.
    Charset,
}

pub struct RowLayout {
    /// The columns that SELECT can show; they are the first of the row.
    pub columns: Vec<ColumnLayout>,
    /// One for every column of the row, hidden ones too.
    pub widths: Vec<Width>,
    pub primary_key: Vec<usize>,
    /// The column that tells current rows from history.
    pub row_end: Option<usize>,
    pub sequence: bool,
    pub doubt: Option<Uncertainty>,
    /// With no definition, it is taken for a system-versioned table by its columns' names.
    pub assumes_versioning: bool,
    /// Old temporal columns were taken to have no fraction, so rows must be proved to fit before they are used.
    pub assumes_no_fractions: bool,
}

impl RowLayout {
    pub fn new(map: &TableMap, known: Option<&Arc<TableDef>>, flavour: Flavour) -> Self {
        let definition = known.map(Arc::as_ref).filter(|definition| fits(definition, map));
        let named = map.columns.iter().all(|column| column.name.is_some());
        let lacks_definition = definition.is_none() && flavour == Flavour::MariaDb;
        let assumes_versioning = lacks_definition && has_period_names(map);
        let shown = match definition {
            Some(definition) => definition.columns.len(),
            None => shown_by_name(map) - if assumes_versioning { 2 } else { 0 },
        };
        let has_period = assumes_versioning || definition.is_some_and(TableDef::has_implicit_period);
        let period = has_period.then_some(shown..shown + 2);
        let is_assumption_proved = definition.is_some_and(|definition| proves_assumed_charset(definition, map));

        let refuted = definition.map(|definition| refuted_charsets(definition, map)).unwrap_or_default();
        let (mut columns, mut widths) = (Vec::new(), Vec::new());
        for (at, mapped) in map.columns.iter().enumerate() {
            let defined = definition.and_then(|definition| definition.columns.get(at));
            let in_period = period.as_ref().is_some_and(|period| period.contains(&at));
            let charset = mapped
                .charset
                .or(defined.and_then(|column| column.charset).filter(|charset| !refuted.contains(charset)));
            let (codec, width) = reading(
                mapped,
                defined.map(|column| &column.data_type),
                charset,
                if in_period { 6 } else { 0 },
                flavour,
            );
            widths.push(width);
            if at < shown {
                let name = mapped.name.as_ref().or(defined.map(|column| &column.name));
                columns.push(ColumnLayout {
                    name: name.cloned().unwrap_or_else(|| format!("@{}", at + 1)),
                    doubt: match defined {
                        _ if matches!(codec, Codec::PartlyLabelled(_)) => Some(Doubt::LostLabel),
                        Some(defined) => doubt_of_defined(defined, mapped, charset, is_assumption_proved),
                        None if lacks_definition => doubt_of_undefined(mapped),
                        None => None,
                    },
                    codec,
                    generated: defined.is_some_and(|column| column.generated),
                });
            }
        }

        let explicit_end = definition
            .filter(|table| table.versioned)
            .and_then(|table| table.columns.iter().position(|column| column.row_end));
        let row_end = period.map(|period| period.end - 1).or(explicit_end);
        let mut primary_key =
            definition.map_or_else(|| map.primary_key.clone().unwrap_or_default(), TableDef::primary_key);
        primary_key.retain(|&at| at < shown && Some(at) != row_end);
        let lacks_charset = |column: &ColumnLayout| match &column.codec {
            Codec::Compressed(inner) => matches!(**inner, Codec::Text(None)),
            codec => matches!(codec, Codec::Text(None)),
        };
        let is_old = |column: &MappedColumn| {
            matches!(column.storage, Storage::OldTime | Storage::OldDateTime | Storage::OldTimestamp)
        };
        Self {
            doubt: match (named || definition.is_some(), known) {
                (true, _) => columns.iter().any(lacks_charset).then_some(Uncertainty::Charset),
                (false, Some(_)) => Some(Uncertainty::Misfit),
                (false, None) => Some(Uncertainty::Unknown),
            },
            sequence: known.is_some_and(|table| table.sequence) || has_sequence_names(map),
            assumes_no_fractions: definition.is_none() && flavour == Flavour::MariaDb && map.columns.iter().any(is_old),
            columns,
            widths,
            assumes_versioning,
            primary_key,
            row_end,
        }
    }

    pub fn has_names(&self) -> bool {
        !matches!(self.doubt, Some(Uncertainty::Unknown | Uncertainty::Misfit))
    }
}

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

fn stores(data_type: &DataType, storage: Storage) -> bool {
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
fn refuted_charsets(definition: &TableDef, map: &TableMap) -> Vec<Charset> {
    let columns = definition.columns.iter().zip(&map.columns);
    let misfits = columns.filter(|(column, mapped)| size_fits_charset(column, mapped) == Some(false));
    misfits.filter_map(|(column, _)| column.charset).collect()
}

/// Few charsets have UTF-8's size, and text in those does not pass for UTF-8.
fn proves_assumed_charset(definition: &TableDef, map: &TableMap) -> bool {
    definition.columns.iter().zip(&map.columns).any(|(column, mapped)| {
        column.assumed_charset
            && column.charset.is_some_and(Charset::is_utf8)
            && size_fits_charset(column, mapped) == Some(true)
    })
}

/// `charset` is the one that the column is read in.
fn doubt_of_defined(
    column: &ColumnDef,
    mapped: &MappedColumn,
    charset: Option<Charset>,
    is_assumption_proved: bool,
) -> Option<Doubt> {
    let is_unsure = charset.is_none() || mapped.charset.is_none() && column.assumed_charset && !is_assumption_proved;
    match column.data_type.labels() {
        Some(_) if mapped.labels.is_some() => None,

        Some(labels) => (labels.iter().any(|label| column.may_have_altered(label)) && !is_assumption_proved)
            .then_some(Doubt::AlteredLabel { is_utf8: !is_unsure }),
        None if matches!(mapped.storage, Storage::BinaryJson { .. }) => None,
        None => (column.data_type.has_charset() && is_unsure).then_some(Doubt::Charset),
    }
}

fn doubt_of_undefined(mapped: &MappedColumn) -> Option<Doubt> {
    match mapped.storage {
        Storage::Char { max_bytes: 4 | 16 } if mapped.name.is_some() && mapped.charset == Some(Charset::Binary) => {
            Some(Doubt::Type)
        }
        Storage::Timestamp { digits: 6 } => Some(Doubt::RowEnd),
        _ => None,
    }
}

fn has_lost_label(labels: &[String]) -> bool {
    labels.iter().any(|label| label.contains(LOST_CHARACTER))
}

/// Whether the columns end as those of a system-versioned table with no period of its own do. Its key, if it has one,
/// then holds the row end.
fn has_period_names(map: &TableMap) -> bool {
    let shown = shown_by_name(map);
    let [_, .., start, end] = &map.columns[..shown] else { return false };
    let is = |column: &MappedColumn, name: &str| {
        column.name.as_deref() == Some(name) && stores(&DataType::Timestamp { digits: 6 }, column.storage)
    };
    is(start, "row_start")
        && is(end, "row_end")
        && map.primary_key.as_ref().is_none_or(|key| key.contains(&(shown - 1)))
}

/// Without a definition, only the hash columns give themselves away, by a name that the server reserves in effect.
fn shown_by_name(map: &TableMap) -> usize {
    let is_hash = |column: &&MappedColumn| {
        column.storage == Storage::Integer { bytes: 8 }
            && column.name.as_ref().is_some_and(|name| name.starts_with("DB_ROW_HASH_"))
    };
    map.columns.len() - map.columns.iter().rev().take_while(is_hash).count()
}

fn has_sequence_names(map: &TableMap) -> bool {
    const NAMES: &str =
        "next_not_cached_value minimum_value maximum_value start_value increment cache_size cycle_option cycle_count";
    map.columns.iter().map(|column| column.name.as_deref()).eq(NAMES.split(' ').map(Some))
}

/// CONVERT TO CHARACTER SET can leave a label with bytes that are no text. What SELECT shows is then known only for an
/// ENUM of MariaDB's, where part of a character at the end is a `?`.
fn logged_label(raw: &[u8], charset: Option<Charset>, storage: Storage, flavour: Flavour) -> String {
    let charset = charset.filter(|&charset| charset != Charset::Binary).unwrap_or(Charset::Utf8mb4);
    let (whole, part) = raw.split_at(raw.len() - raw.len() % charset.min_char_len());
    match charset.decode(whole, &mut String::new()) {
        Some(text) if part.is_empty() => text.to_owned(),
        Some(text) if flavour == Flavour::MariaDb && matches!(storage, Storage::Enum { .. }) => format!("{text}?"),
        _ => LOST_CHARACTER.into(),
    }
}

/// The table map's own metadata wins; the definition adds what it cannot say.
fn reading(
    mapped: &MappedColumn,
    data_type: Option<&DataType>,
    charset: Option<Charset>,
    default_digits: u8,
    flavour: Flavour,
) -> (Codec, Width) {
    let digits = match data_type {
        Some(&(DataType::Time { digits } | DataType::DateTime { digits } | DataType::Timestamp { digits })) => {
            digits.min(6)
        }
        _ => default_digits,
    };
    let temporal = |temporal: Temporal| (Codec::Temporal(temporal), Width::Fixed(temporal.size()));
    let prefix_for = |max_bytes: u16| Width::Prefixed(if max_bytes > 255 { 2 } else { 1 });
    let string = |padded_to: u16, compressed: bool| {
        let codec = match (data_type, charset) {
            (Some(DataType::Uuid), _) => Codec::Uuid,
            (Some(DataType::Inet4), _) => Codec::Inet4,
            (Some(DataType::Inet6), _) => Codec::Inet6,
            (Some(DataType::Vector), _) | (_, Some(Charset::Binary)) => Codec::Bytes { padded_to },
            (Some(DataType::Json), Some(charset)) => Codec::JsonText(charset),
            _ => Codec::Text(charset),
        };
        if compressed { Codec::Compressed(Box::new(codec)) } else { codec }
    };
    let labels = || -> Option<Labels> {
        let logged = mapped
            .labels
            .as_ref()
            .map(|labels| labels.iter().map(|raw| logged_label(raw, charset, mapped.storage, flavour)).collect());
        logged.or_else(|| data_type.and_then(DataType::labels).map(Arc::from))
    };
    let labelled = |codec: fn(Labels) -> Codec| match labels() {
        None => Codec::Unsigned,
        Some(labels) if has_lost_label(&labels) => Codec::PartlyLabelled(Box::new(codec(labels))),
        Some(labels) => codec(labels),
    };
    match mapped.storage {
        Storage::Integer { bytes } => {
            let unsigned =
                mapped.unsigned.unwrap_or(matches!(data_type, Some(DataType::Integer { unsigned: true, .. })));
            (if unsigned { Codec::Unsigned } else { Codec::Signed }, Width::Fixed(bytes))
        }
        Storage::Float => (Codec::Float, Width::Fixed(4)),
        Storage::Double => (Codec::Double, Width::Fixed(8)),
        Storage::Decimal { precision, scale } => {
            (Codec::Decimal { precision, scale }, Width::Fixed(decimal::size(precision, scale)))
        }
        Storage::Bit { bytes } => (Codec::Bit, Width::Fixed(bytes)),
        Storage::Year => {
            (Codec::Year { two_digits: data_type == Some(&DataType::Year { two_digits: true }) }, Width::Fixed(1))
        }
        Storage::Date => temporal(Temporal::Date),
        Storage::Time { digits } => temporal(Temporal::Time(digits)),
        Storage::DateTime { digits } => temporal(Temporal::DateTime(digits)),
        Storage::Timestamp { digits } => temporal(Temporal::Timestamp(digits)),
        Storage::OldTime => temporal(Temporal::OldTime(digits)),
        Storage::OldDateTime => temporal(Temporal::OldDateTime(digits)),
        Storage::OldTimestamp => temporal(Temporal::OldTimestamp(digits)),
        Storage::Char { max_bytes } => (string(max_bytes, false), prefix_for(max_bytes)),
        Storage::VarChar { max_bytes, compressed } => (string(0, compressed), prefix_for(max_bytes)),
        Storage::Blob { prefix, compressed } => (string(0, compressed), Width::Prefixed(prefix)),
        Storage::Enum { bytes } => (labelled(Codec::Enum), Width::Fixed(bytes)),
        Storage::Set { bytes } => (labelled(Codec::Set), Width::Fixed(bytes)),
        Storage::Geometry { prefix } => (Codec::Geometry, Width::Prefixed(prefix)),
        Storage::BinaryJson { prefix } => (Codec::BinaryJson, Width::Prefixed(prefix)),
        Storage::Vector { prefix } => (Codec::Bytes { padded_to: 0 }, Width::Prefixed(prefix)),
    }
}
