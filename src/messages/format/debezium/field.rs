//! Which of Debezium's types a column has.

use super::settings::{BinaryMode, DecimalMode, Settings, TimeMode, UnsignedMode};
use crate::binlog::table_map::Storage;
use crate::binlog::value::Codec;
use crate::change::TablePlan;
use crate::schema::ColumnDef;
use crate::schema::layout::ColumnLayout;
use crate::schema::sql::ddl::DataType;

#[derive(Clone, PartialEq, Eq)]
pub enum FieldType {
    Integer {
        bits: u8,
    },
    Boolean,
    /// As two's complement.
    Decimal {
        precision: u8,
        scale: u8,
    },
    DecimalText,
    Float,
    Double,
    Bits(u8),
    Text,
    Json,
    Uuid,
    /// Each has its labels, joined by commas.
    Enum(String),
    Set(String),
    Bytes(BinaryMode),
    Year {
        has_century: bool,
    },
    Time(TimeType),
    Point,
    Geometry,
    Vector,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeType {
    Date(TimeMode),
    Time(TimeMode),
    /// Its mode is never the adaptive one.
    DateTime(TimeMode),
    /// A DATETIME of at most three digits in the adaptive mode.
    Milliseconds,
    Zoned,
}

impl FieldType {
    pub fn of(table: &TablePlan, index: usize, settings: &Settings) -> Self {
        // What stands in for a value is text.
        if table.masks[index].is_some() {
            return Self::Text;
        }
        let column = &table.layout.columns[index];
        let defined = table.layout.definition.as_ref().map(|definition| &definition.columns[index]);
        let facts = Facts { column, defined };
        let is_unsigned = facts.is_unsigned();
        match column.sql_type.as_deref().unwrap_or_default() {
            "tinyint" if settings.has_booleans && facts.declared_length() == Some(1) => Self::Boolean,
            "tinyint" => Self::Integer { bits: 16 },
            "smallint" => Self::Integer { bits: if is_unsigned { 32 } else { 16 } },
            "mediumint" => Self::Integer { bits: 32 },
            "int" => Self::Integer { bits: if is_unsigned { 64 } else { 32 } },
            "bigint" if is_unsigned && settings.unsigned_bigints == UnsignedMode::Precise => {
                Self::Decimal { precision: 20, scale: 0 }
            }
            "bigint" => Self::Integer { bits: 64 },
            "decimal" => match settings.decimals {
                DecimalMode::Precise => facts.decimal(),
                DecimalMode::Double => Self::Double,
                DecimalMode::String => Self::DecimalText,
            },
            "float" if defined.is_none_or(|defined| defined.scale.is_none()) => Self::Float,
            "float" | "double" => Self::Double,
            "bit" if facts.bits() == 1 => Self::Boolean,
            "bit" => Self::Bits(facts.bits()),
            "year" => Self::Year { has_century: facts.data_type() != Some(&DataType::Year { two_digits: true }) },
            "date" => Self::Time(TimeType::Date(settings.times)),
            "time" => Self::Time(TimeType::Time(settings.times)),
            "datetime" => Self::Time(match settings.times {
                TimeMode::Adaptive if facts.digits() <= 3 => TimeType::Milliseconds,
                TimeMode::Adaptive => TimeType::DateTime(TimeMode::Microseconds),
                mode => TimeType::DateTime(mode),
            }),
            "timestamp" => Self::Time(TimeType::Zoned),
            "enum" => Self::Enum(facts.labels()),
            "set" => Self::Set(facts.labels()),
            "json" => Self::Json,
            "uuid" => Self::Uuid,
            "vector" => Self::Vector,
            "point" => Self::Point,
            _ => match facts.codec() {
                Codec::Geometry => Self::Geometry,
                Codec::Bytes { .. } => Self::Bytes(settings.binaries),
                _ => Self::Text,
            },
        }
    }
}

/// A row in the log has its table map, which wins. A loaded row has a definition that is fresh from its source.
struct Facts<'a> {
    column: &'a ColumnLayout,
    defined: Option<&'a ColumnDef>,
}

impl Facts<'_> {
    fn data_type(&self) -> Option<&DataType> {
        self.defined.map(|defined| &defined.data_type)
    }

    fn declared_length(&self) -> Option<u8> {
        self.defined?.length
    }

    fn codec(&self) -> &Codec {
        match &self.column.codec {
            Codec::Compressed(inner) | Codec::PartlyLabelled(inner) => inner,
            codec => codec,
        }
    }

    fn is_unsigned(&self) -> bool {
        match self.column.storage {
            Some(_) => matches!(self.column.codec, Codec::Unsigned),
            None => matches!(self.data_type(), Some(DataType::Integer { unsigned: true, .. })),
        }
    }

    fn decimal(&self) -> FieldType {
        if let Some(Storage::Decimal { precision, scale }) = self.column.storage {
            return FieldType::Decimal { precision, scale };
        }
        let scale = self.defined.and_then(|defined| defined.scale);
        FieldType::Decimal { precision: self.declared_length().unwrap_or(10), scale: scale.unwrap_or(0) }
    }

    fn bits(&self) -> u8 {
        match self.column.storage {
            Some(Storage::Bit { bits }) => bits,
            _ => self.declared_length().unwrap_or(1),
        }
    }

    fn digits(&self) -> u8 {
        match (self.column.storage, self.data_type()) {
            (Some(Storage::DateTime { digits }), _) | (_, Some(&DataType::DateTime { digits })) => digits,
            _ => 0,
        }
    }

    /// A comma inside a label has a backslash before it.
    fn labels(&self) -> String {
        let labels = match self.codec() {
            Codec::Enum(labels) | Codec::Set(labels) => labels,
            _ => self.data_type().and_then(DataType::labels).unwrap_or_default(),
        };
        labels.iter().map(|label| label.replace(',', "\\,")).collect::<Vec<_>>().join(",")
    }
}
