//! The layout of rows that SELECT or a dump has printed.

use std::sync::Arc;

use super::layout::{ColumnLayout, RowLayout};
use super::sql::ddl::DataType;
use super::{ColumnDef, TableDef, sql_type};
use crate::binlog::charset::Charset;
use crate::binlog::value::{Codec, Printed};

/// What printed the rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Printer {
    /// Text is in its column's charset, and a BIT is a number.
    Select,
    /// Text is in this charset, or in its column's if that is `binary`. A BIT is bytes.
    Dump(Charset),
}

impl RowLayout {
    pub fn of_printed(definition: &Arc<TableDef>, printer: Printer) -> Self {
        let column_layout = |(index, column): (usize, &ColumnDef)| ColumnLayout {
            name: column.name.clone(),
            sql_type: Some(sql_type::name_of_defined(&column.data_type, column.charset).to_owned()),
            is_nullable: definition.is_nullable(index) != Some(false),
            storage: None,
            codec: printed_codec(column, printer),
            generated: column.generated,
            auto_updated: column.auto_updated,
            uncertainty: None,
        };
        let mut primary_key = definition.primary_key();
        primary_key.retain(|&index| !definition.columns[index].row_end);
        Self {
            columns: definition.columns.iter().enumerate().map(column_layout).collect(),
            definition: Some(definition.clone()),
            widths: Vec::new(),
            primary_key,
            row_end: None,
            sequence: definition.sequence,
            uncertainty: None,
            may_hide_generated: false,
            assumes_versioning: false,
            assumes_no_fractions: false,
        }
    }
}

fn printed_codec(column: &ColumnDef, printer: Printer) -> Codec {
    let charset = match (column.charset, printer) {
        (Some(Charset::Binary), _) => Charset::Binary,
        (_, Printer::Dump(charset)) if charset != Charset::Binary => charset,
        (charset, _) => charset.unwrap_or(Charset::Utf8mb4),
    };
    // SELECT is asked for labels in UTF-8.
    let label_charset =
        if printer == Printer::Select || charset == Charset::Binary { Charset::Utf8mb4 } else { charset };
    match &column.data_type {
        DataType::Integer { unsigned: false, .. } => Codec::Printed(Printed::Signed),
        DataType::Bit if printer != Printer::Select => Codec::Bit,
        DataType::Integer { .. } | DataType::Year { .. } | DataType::Bit => Codec::Printed(Printed::Unsigned),
        DataType::Float => Codec::Printed(Printed::Float),
        DataType::Double => Codec::Printed(Printed::Double),
        DataType::Decimal => Codec::Printed(Printed::Decimal),
        DataType::Date | DataType::Time { .. } | DataType::DateTime { .. } | DataType::Timestamp { .. } => {
            Codec::Printed(Printed::Temporal)
        }
        DataType::Enum(labels) => Codec::Printed(Printed::Enum {
            charset: label_charset,
            has_empty_label: labels.iter().any(String::is_empty),
        }),
        DataType::Set(_) => Codec::Printed(Printed::Set(label_charset)),
        DataType::Geometry(_) => Codec::Geometry,
        DataType::Uuid | DataType::Inet4 | DataType::Inet6 => Codec::Text(Some(Charset::Utf8mb4)),
        DataType::Vector => Codec::Bytes { padded_to: 0 },
        _ if charset == Charset::Binary => Codec::Bytes { padded_to: 0 },
        DataType::Json => Codec::JsonText(charset),
        DataType::Char { .. } | DataType::VarChar { .. } | DataType::Text { .. } => Codec::Text(Some(charset)),
    }
}
