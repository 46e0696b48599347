//! The settings of Maxwell's format, which are named after its own options.

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use crate::base::settings::value::{flag, number, size};

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Settings {
    #[serde(deserialize_with = "flag")]
    pub output_binlog_position: bool,
    #[serde(deserialize_with = "flag")]
    pub output_gtid_position: bool,
    #[serde(deserialize_with = "flag")]
    pub output_id: bool,
    #[serde(deserialize_with = "flag")]
    pub output_commit_info: bool,
    /// Number a transaction's messages. Default: `true`.
    #[serde(deserialize_with = "flag")]
    pub output_xoffset: bool,
    /// Write columns that are NULL. Default: `true`.
    #[serde(deserialize_with = "flag")]
    pub output_nulls: bool,
    /// Write zero dates as null. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_null_zerodates: bool,
    /// Add the server's id. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_server_id: bool,
    /// Add the connection's id. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_thread_id: bool,
    /// Add the statement's text. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_row_query: bool,
    /// Add the time of processing. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_push_timestamp: bool,
    /// Add the key's values. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub output_primary_keys: bool,
    #[serde(deserialize_with = "flag")]
    pub output_primary_key_columns: bool,
    /// The most characters of that text. Default: no limit.
    // 0 for no limit.
    #[serde(deserialize_with = "number::<0, { 1 << 30 }, _, _>")]
    pub row_query_max_length: usize,
    #[serde(deserialize_with = "size::<0, _, _>")]
    pub raw_query_max_bytes: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            output_binlog_position: false,
            output_gtid_position: false,
            output_id: false,
            output_commit_info: true,
            output_xoffset: true,
            output_nulls: true,
            output_null_zerodates: false,
            output_server_id: false,
            output_thread_id: false,
            output_row_query: false,
            output_push_timestamp: false,
            output_primary_keys: false,
            output_primary_key_columns: false,
            row_query_max_length: 0,
            raw_query_max_bytes: None,
        }
    }
}
