//! The binlog's byte layouts: framing, events and values. Nothing here does I/O, and no input can make it panic.

mod buffer;
pub mod charset;
pub mod cipher;
pub mod compress;
pub mod event;
mod fields;
pub mod format;
pub mod gtid;
pub mod key_file;
mod malformed;
pub mod position;
pub mod query;
pub mod rows;
pub mod settings;
pub mod table_map;
pub mod value;

pub use buffer::{KEPT_BUFFER_BYTES, shrink_buffer};
pub use fields::{big_endian, bit, little_endian, packed, packed_bytes};
use fields::{bytes, next, prefixed, uint};
pub use malformed::{Decoded, Malformed, Parsed};
