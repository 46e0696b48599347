//! The sequential step: follows the schema through the log, and cuts committed transactions into chunks.

pub mod chunk;
mod copies;
mod options;
mod scanner;
pub mod splitter;

pub use chunk::{Chunk, Sizing};
pub use options::ReadOptions;
pub use scanner::{Item, Scanner, is_past};
