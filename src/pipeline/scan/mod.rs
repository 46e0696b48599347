//! The sequential step: follows the schema through the log, and cuts committed transactions into chunks.

pub mod chunk;
mod harmless_statements;
mod lineage_tracer;
mod load_tracker;
pub mod mask_spreader;
mod plain_transactions;
mod scanner;
mod sizer;
mod splitter;
mod start_check;
mod xa;

pub use chunk::{Chunk, EmitScanItem, ScanItem};
pub use scanner::{ScanEnd, ScanRequest, scan};
pub use sizer::ChunkSizer;
