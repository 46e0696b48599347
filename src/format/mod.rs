//! The message formats. Each is a type that keeps the contract of [`Format`], and a line in [`FORMATS`].

mod contract;
mod debezium;
pub mod dumont;
pub mod escape;
mod framing;
mod json;
mod keyed;
pub mod maxwell;
mod origin_keys;
mod registration;
mod statement_text;
mod writer;

pub use contract::{Format, TransactionPosition};
pub use framing::{Framing, TableCount};
pub use json::close;
pub use keyed::{KeyedFormat, RowPart};
pub use registration::{AnyFormat, FormatKind};
pub use statement_text::StatementText;
pub use writer::MessageWriter;

/// The first is the default.
pub const FORMATS: &[FormatKind] = &[
    FormatKind::of::<dumont::Dumont>("dumont"),
    // The names are the values of OUTPUT_FORMAT.
    FormatKind::of::<maxwell::Maxwell>("maxwell"),
    FormatKind::of::<debezium::Debezium>("debezium"),
];
