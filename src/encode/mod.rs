//! Fills batches with the messages of a format, and gives each its envelope.

mod encoder;
mod sequencer;

pub use encoder::{BatchOutput, EncodedBatch, Encoder};
pub use sequencer::Sequencer;
