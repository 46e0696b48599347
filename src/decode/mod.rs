//! A worker's job: verifies a chunk's events and turns them into changes for an emitter.

mod chunk;
mod context;
mod decoder;
mod loaded;
mod plan;
mod query;
mod row_reader;
mod rows;
mod tables;

pub use decoder::Decoder;

pub use loaded::emit_loaded;
