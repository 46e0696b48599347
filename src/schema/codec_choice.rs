//! Chooses how to read a column, from its table map and its definition.

use super::ColumnDef;
use super::sql::ddl::DataType;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::table_map::{MappedColumn, Storage};
use crate::binlog::value::{Codec, LOST_CHARACTER, Labels, SureText, Temporal, Width, decimal};

fn has_lost_label(labels: &[String]) -> bool {
    labels.iter().any(|label| label.contains(LOST_CHARACTER))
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

/// What is known of a column's charset.
#[derive(Clone, Copy)]
pub(super) struct KnownCharset {
    pub charset: Option<Charset>,
    /// Set if the charset is in doubt, and the table has names.
    pub sure_text: Option<SureText>,
}

/// The labels of a definition, with a mark in the place of each that the server may hold otherwise.
fn defined_labels(column: &ColumnDef, KnownCharset { sure_text, .. }: KnownCharset) -> Option<Labels> {
    let is_sure = |label: &str| sure_text == Some(SureText::Utf8) || !column.may_have_altered(label);
    let marked = |label: &String| if is_sure(label) { label.clone() } else { LOST_CHARACTER.into() };
    Some(column.data_type.labels()?.iter().map(marked).collect())
}

/// The table map's own metadata wins; the definition adds what it cannot say.
pub(super) fn codec_and_width(
    mapped: &MappedColumn,
    defined: Option<&ColumnDef>,
    known: KnownCharset,
    default_digits: u8,
    flavour: Flavour,
) -> (Codec, Width) {
    let data_type = defined.map(|column| &column.data_type);
    let charset = known.charset;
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
            (Some(DataType::Vector), _) => Codec::Bytes { padded_to },
            _ if let Some(sure) = known.sure_text => {
                Codec::UnsureText { sure, is_json: data_type == Some(&DataType::Json) }
            }
            (_, Some(Charset::Binary)) => Codec::Bytes { padded_to },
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
        logged.or_else(|| defined_labels(defined?, known))
    };
    let labelled = |codec: fn(Labels) -> Codec| match labels() {
        None => Codec::Unsigned,
        Some(labels) if has_lost_label(&labels) => Codec::PartlyLabelled(Box::new(codec(labels))),
        Some(labels) => codec(labels),
    };
    match mapped.storage {
        Storage::Integer { bytes } => {
            let is_declared_unsigned = |declared| matches!(declared, &DataType::Integer { unsigned: true, .. });
            let codec = match mapped.unsigned.or(data_type.map(is_declared_unsigned)) {
                Some(true) => Codec::Unsigned,
                Some(false) => Codec::Signed,
                None => Codec::EitherSign,
            };
            (codec, Width::Fixed(bytes))
        }
        Storage::Float => (Codec::Float, Width::Fixed(4)),
        Storage::Double => (Codec::Double, Width::Fixed(8)),
        Storage::Decimal { precision, scale } => {
            (Codec::Decimal { precision, scale }, Width::Fixed(decimal::size(precision, scale)))
        }
        Storage::Bit { bits } => (Codec::Bit, Width::Fixed(bits.div_ceil(8))),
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
