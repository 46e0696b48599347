//! The file for messages that cannot be delivered, so that the rest can flow on.

mod letters;
mod wrapping;
mod writer;

pub use letters::{Letter, each_waiting, note_resent};
pub use writer::put_aside;
