//! The names of the headers that describe a change. The stream protocol calls them application properties.

pub const GTID: &str = "gtid";
/// The names of the key's columns, as the text of a JSON array, since a stream's headers cannot hold lists.
pub const PRIMARY_KEY: &str = "primary_key";
/// Whether the message ends its transaction.
pub const COMMIT: &str = "commit";
/// The ids of a batch's lines, joined by commas.
pub const IDS: &str = "ids";
pub const STREAM_FILTER: &str = "x-stream-filter-value";
