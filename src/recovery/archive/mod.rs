//! `binferry archive`: keeps a source's logs in a storage, as files that `zstd` alone can read.

mod archiver;
mod audit;
mod indexer;
mod packer;
mod retention;
mod tail;

pub use archiver::Archiver;
pub use audit::{check, reindex};
