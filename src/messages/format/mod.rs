//! The message formats. Each is a type that keeps the contract of [`Format`](crate::pipeline::format::Format), and a line in [`FORMATS`].

use crate::pipeline::format::FormatKind;

mod debezium;
pub mod dumont;
mod json;
pub mod maxwell;
mod origin_keys;

pub use json::close;

/// The first is the default.
pub const FORMATS: &[FormatKind] = &[
    FormatKind::of::<dumont::Dumont>("dumont"),
    // The names are the values of OUTPUT_FORMAT.
    FormatKind::of::<maxwell::Maxwell>("maxwell"),
    FormatKind::of::<debezium::Debezium>("debezium"),
];
