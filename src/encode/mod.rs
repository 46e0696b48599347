//! Fills batches with the messages of a format, and gives each its envelope.

mod encoder;
mod sequencer;

pub use encoder::{EncodedBatch, Encoder};
pub use sequencer::Sequencer;
