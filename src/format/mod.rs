//! From changes to bytes that are ready to send.

mod batch;
mod dumont;
mod encoder;
mod escape;
pub mod maxwell;
mod query_text;
pub mod routing;
mod shorten;
pub mod sql;

pub use batch::{Batch, Envelope};
pub use encoder::{CutQuery, Encoder, Part};
use routing::Routing;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Dumont,
    Maxwell,
}

/// How messages are written. The flags are named after Maxwell's `output_*` options.
#[derive(Debug, Clone)]
pub struct Options {
    pub style: Style,
    pub raw_query_max_bytes: usize,
    pub position: bool,
    pub gtid: bool,
    pub id: bool,
    pub maxwell: maxwell::Options,
    pub routing: Routing,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            style: Style::Dumont,
            raw_query_max_bytes: 1024,
            position: false,
            gtid: false,
            id: false,
            maxwell: maxwell::Options::default(),
            routing: Routing::None,
        }
    }
}

#[inline]
fn write_number(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
