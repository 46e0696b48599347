//! Fills batches with the messages of a format, and gives each its envelope.

mod address;
mod encoder;
mod framer;
mod keyed;
mod outbox;
mod sequencer;

pub use encoder::{BatchOutput, EncodedBatch, Encoder};
pub use framer::Framer;
pub use sequencer::Sequencer;
