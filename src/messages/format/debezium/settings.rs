//! Debezium's options, in its spelling and with its defaults.

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use crate::base::settings::value::{Choice, choice, choose, flag, list, with};
use crate::change::{Operation, UnfitValues};

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Settings {
    /// The start of each topic, and `source.name`. Default: `binferry`.
    #[serde(rename = "debezium_topic_prefix", deserialize_with = "topic_prefix")]
    pub prefix: String,
    /// Or `string` or `double`. Default: `precise`.
    #[serde(rename = "debezium_decimal_handling_mode", deserialize_with = "choice")]
    pub decimals: DecimalMode,
    /// Or `precise`. Default: `long`.
    #[serde(rename = "debezium_bigint_unsigned_handling_mode", deserialize_with = "choice")]
    pub unsigned_bigints: UnsignedMode,
    /// Or `connect`, `isostring`, `microseconds` or `nanoseconds`. Default: `adaptive_time_microseconds`.
    #[serde(rename = "debezium_time_precision_mode", deserialize_with = "choice")]
    pub times: TimeMode,
    /// Or `base64`, `base64-url-safe` or `hex`. Default: `bytes`.
    #[serde(rename = "debezium_binary_handling_mode", deserialize_with = "choice")]
    pub binaries: BinaryMode,
    /// Write `TINYINT(1)` as a boolean. Default: `false`.
    #[serde(rename = "debezium_tinyint_one_as_boolean", deserialize_with = "flag")]
    pub has_booleans: bool,
    /// Of `c`, `u`, `d` and `t`. Default: `none`.
    #[serde(rename = "debezium_skipped_operations", deserialize_with = "operations")]
    pub skipped: Vec<Operation>,
    /// In Kafka, follow a delete with a record that has only its key. Default: `true`.
    #[serde(rename = "debezium_tombstones_on_delete", deserialize_with = "flag")]
    pub has_tombstones: bool,
    /// Publish each transaction's start and end, and number its rows. Default: `false`.
    #[serde(rename = "debezium_provide_transaction_metadata", deserialize_with = "flag")]
    pub has_transactions: bool,
    /// Publish DDL. Default: `true`.
    #[serde(rename = "debezium_include_schema_changes", deserialize_with = "flag")]
    pub has_schema_changes: bool,
    /// Put the statement's text in `source.query`. Default: `false`.
    #[serde(rename = "debezium_include_query", deserialize_with = "flag")]
    pub has_query: bool,
    #[serde(deserialize_with = "choice")]
    pub unfit_values: UnfitValues,
    /// Wrap keys and messages in Kafka Connect's schema block. Default: `false`.
    #[serde(rename = "debezium_schemas_enable", deserialize_with = "flag")]
    has_schemas: bool,
    /// The same for keys alone. Default: as for both.
    #[serde(rename = "debezium_key_converter_schemas_enable", deserialize_with = "flag")]
    key_schemas: Option<bool>,
    /// The same for messages alone. Default: as for both.
    #[serde(rename = "debezium_value_converter_schemas_enable", deserialize_with = "flag")]
    value_schemas: Option<bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            prefix: "binferry".into(),
            decimals: DecimalMode::Precise,
            unsigned_bigints: UnsignedMode::Long,
            times: TimeMode::Adaptive,
            binaries: BinaryMode::Bytes,
            has_booleans: false,
            skipped: Vec::new(),
            has_tombstones: true,
            has_transactions: false,
            has_schema_changes: true,
            has_query: false,
            unfit_values: UnfitValues::Stop,
            has_schemas: false,
            key_schemas: None,
            value_schemas: None,
        }
    }
}

impl Settings {
    pub fn has_key_schemas(&self) -> bool {
        self.key_schemas.unwrap_or(self.has_schemas)
    }

    pub fn has_value_schemas(&self) -> bool {
        self.value_schemas.unwrap_or(self.has_schemas)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecimalMode {
    Precise,
    Double,
    String,
}

impl Choice for DecimalMode {
    const WORDS: &[(&str, Self)] = &[("precise", Self::Precise), ("double", Self::Double), ("string", Self::String)];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnsignedMode {
    Long,
    Precise,
}

impl Choice for UnsignedMode {
    const WORDS: &[(&str, Self)] = &[("long", Self::Long), ("precise", Self::Precise)];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeMode {
    Adaptive,
    Connect,
    IsoString,
    Microseconds,
    Nanoseconds,
}

impl Choice for TimeMode {
    const WORDS: &[(&str, Self)] = &[
        ("adaptive_time_microseconds", Self::Adaptive),
        ("connect", Self::Connect),
        ("isostring", Self::IsoString),
        ("microseconds", Self::Microseconds),
        ("nanoseconds", Self::Nanoseconds),
    ];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryMode {
    Bytes,
    Base64,
    Base64UrlSafe,
    Hex,
}

impl Choice for BinaryMode {
    const WORDS: &[(&str, Self)] = &[
        ("bytes", Self::Bytes),
        ("base64", Self::Base64),
        ("base64_url_safe", Self::Base64UrlSafe),
        ("hex", Self::Hex),
    ];
}

fn topic_prefix<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    with(input, |text| {
        let is_plain = text.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
        if is_plain { Ok(text.to_owned()) } else { Err("expected letters, digits, dots, dashes and underscores") }
    })
}

fn operations<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Operation>, D::Error> {
    const WORDS: &[(&str, Option<Operation>)] = &[
        ("c", Some(Operation::Insert)),
        ("u", Some(Operation::Update)),
        ("d", Some(Operation::Delete)),
        ("t", Some(Operation::Truncate)),
        ("none", None),
    ];
    Ok(list(input, |word| choose(word, WORDS))?.into_iter().flatten().collect())
}
