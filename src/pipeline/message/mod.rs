//! Encoded messages with their envelopes. This is all that delivery and the sinks see of a change.

mod batch;
mod encoding;
mod envelope;
mod shorten;
mod slice;

pub use batch::{Batch, Header};
pub use encoding::Encoding;
pub use envelope::{Envelope, Route, Span, Spans};
pub use shorten::ELLIPSIS;
pub use slice::BatchSlice;
