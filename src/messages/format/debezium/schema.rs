//! The schema block: Kafka Connect's description of a key or a message.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::field::{FieldType, TimeType};
use super::settings::{BinaryMode, TimeMode};
use super::source::connector;
use crate::binlog::format::Flavour;

/// Its keys are in the converter's order.
#[derive(Clone, Default, Serialize)]
pub struct Schema {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<Schema>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    items: Option<Box<Schema>>,
    optional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    doc: Option<&'static str>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    parameters: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
}

/// A field that always has a value.
pub fn required(name: &str, kind: &'static str) -> Schema {
    Schema::plain(kind).field(name)
}

pub fn optional(name: &str, kind: &'static str) -> Schema {
    required(name, kind).optional_if(true)
}

impl Schema {
    pub fn plain(kind: &'static str) -> Self {
        Self { r#type: kind, ..Self::default() }
    }

    pub fn structure(fields: Vec<Self>) -> Self {
        Self { fields: Some(fields), ..Self::plain("struct") }
    }

    pub fn array(items: Self) -> Self {
        Self { items: Some(Box::new(items)), ..Self::plain("array") }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    /// Named, and of version 1.
    pub fn logical(self, name: &str) -> Self {
        Self { version: Some(1), ..self.named(name) }
    }

    pub fn optional_if(self, optional: bool) -> Self {
        Self { optional, ..self }
    }

    pub fn field(self, name: &str) -> Self {
        Self { field: Some(name.to_owned()), ..self }
    }

    fn parameter(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.insert(name.to_owned(), value.to_string().into());
        self
    }

    /// All that stands before a payload. One more brace follows that.
    pub fn opening(&self) -> Vec<u8> {
        format!("{{\"schema\":{},\"payload\":", json!(self)).into_bytes()
    }

    pub fn of(field: &FieldType) -> Self {
        let data = |schema: Self, name: &str| schema.logical(&format!("io.debezium.data.{name}"));
        let string = Self::plain("string");
        let srid = optional("srid", "int32");
        match field {
            FieldType::Integer { bits: 16 } => Self::plain("int16"),
            FieldType::Integer { bits: 32 } => Self::plain("int32"),
            FieldType::Integer { .. } => Self::plain("int64"),
            FieldType::Boolean => Self::plain("boolean"),
            FieldType::Decimal { precision, scale } => Self::plain("bytes")
                .logical("org.apache.kafka.connect.data.Decimal")
                .parameter("scale", scale)
                .parameter("connect.decimal.precision", precision),
            FieldType::Float => Self::plain("float"),
            FieldType::Double => Self::plain("double"),
            FieldType::Bits(bits) => data(Self::plain("bytes"), "Bits").parameter("length", bits),
            FieldType::Bytes(BinaryMode::Bytes) => Self::plain("bytes"),
            FieldType::Text | FieldType::DecimalText | FieldType::Bytes(_) => string,
            FieldType::Json => data(string, "Json"),
            FieldType::Uuid => data(string, "Uuid"),
            FieldType::Enum(labels) => data(string, "Enum").parameter("allowed", labels),
            FieldType::Set(labels) => data(string, "EnumSet").parameter("allowed", labels),
            FieldType::Year { .. } => Self::plain("int32").logical("io.debezium.time.Year"),
            FieldType::Time(time) => Self::of_time(*time),
            FieldType::Point => {
                let fields = vec![required("x", "double"), required("y", "double"), optional("wkb", "bytes"), srid];
                Self { doc: Some("Geometry (POINT)"), ..data(Self::structure(fields), "geometry.Point") }
            }
            FieldType::Geometry => {
                let fields = vec![required("wkb", "bytes"), srid];
                Self { doc: Some("Geometry"), ..data(Self::structure(fields), "geometry.Geometry") }
            }
            FieldType::Vector => data(Self::array(Self::plain("float")), "FloatVector"),
        }
    }

    fn of_time(time: TimeType) -> Self {
        let own = |kind, name: &str| Self::plain(kind).logical(&format!("io.debezium.time.{name}"));
        let of_kafka = |kind, name: &str| Self::plain(kind).logical(&format!("org.apache.kafka.connect.data.{name}"));
        match time {
            TimeType::Date(TimeMode::Connect) => of_kafka("int32", "Date"),
            TimeType::Date(TimeMode::IsoString) => own("string", "IsoDate"),
            TimeType::Date(_) => own("int32", "Date"),
            TimeType::Time(TimeMode::Connect) => of_kafka("int32", "Time"),
            TimeType::Time(TimeMode::IsoString) => own("string", "IsoTime"),
            TimeType::Time(TimeMode::Nanoseconds) => own("int64", "NanoTime"),
            TimeType::Time(_) => own("int64", "MicroTime"),
            TimeType::DateTime(TimeMode::Connect) => of_kafka("int64", "Timestamp"),
            TimeType::DateTime(TimeMode::IsoString) => own("string", "IsoTimestamp"),
            TimeType::DateTime(TimeMode::Nanoseconds) => own("int64", "NanoTimestamp"),
            TimeType::DateTime(_) => own("int64", "MicroTimestamp"),
            TimeType::Milliseconds => own("int64", "Timestamp"),
            TimeType::Zoned => own("string", "ZonedTimestamp"),
        }
    }
}

/// `name` is the prefix, the database and the table.
pub fn envelope(name: &str, columns: Vec<Schema>, flavour: Flavour) -> Schema {
    let row = Schema::structure(columns).optional_if(true).named(&format!("{name}.Value"));
    let order =
        vec![required("id", "string"), required("total_order", "int64"), required("data_collection_order", "int64")];
    let fields = vec![
        row.clone().field("before"),
        row.field("after"),
        source(flavour),
        Schema::structure(order).optional_if(true).logical("event.block").field("transaction"),
        required("op", "string"),
        optional("ts_ms", "int64"),
        optional("ts_us", "int64"),
        optional("ts_ns", "int64"),
    ];
    Schema { version: Some(2), ..Schema::structure(fields).named(&format!("{name}.Envelope")) }
}

pub fn source(flavour: Flavour) -> Schema {
    const SNAPSHOT_WORDS: &str = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental";
    let snapshot = Schema::of(&FieldType::Enum(SNAPSHOT_WORDS.into())).optional_if(true).field("snapshot");
    let fields = vec![
        required("version", "string"),
        required("connector", "string"),
        required("name", "string"),
        required("ts_ms", "int64"),
        Schema { default: Some("false"), ..snapshot },
        required("db", "string"),
        optional("sequence", "string"),
        optional("ts_us", "int64"),
        optional("ts_ns", "int64"),
        optional("table", "string"),
        required("server_id", "int64"),
        optional("gtid", "string"),
        required("file", "string"),
        required("pos", "int64"),
        required("row", "int32"),
        optional("thread", "int64"),
        optional("query", "string"),
    ];
    Schema::structure(fields).logical(&format!("io.debezium.connector.{}.Source", connector(flavour))).field("source")
}

/// Writes a payload, with its schema around it if there is one.
pub fn write_with(schema: Option<Schema>, payload: &impl serde::Serialize, out: &mut Vec<u8>) {
    out.extend(schema.iter().flat_map(Schema::opening));
    serde_json::to_writer(&mut *out, payload).expect("its keys are text");
    out.extend(schema.map(|_| b'}'));
}
