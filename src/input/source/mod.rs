//! Where binlogs come from. Every source hands out mapped local bytes at the source's own offsets.

pub mod archive;
mod backlog;
mod contract;
mod file_error;
mod file_header;
mod folder;
mod location;
mod mapping;
mod pages;
mod segment;
mod series;
pub mod server;
pub mod sftp;
pub mod shared;
mod spool;

pub use backlog::{Backlog, SizedLog};
pub use contract::{CHECK_START, Damage, Fetched, Listing, ServerGtids, Source};
pub use file_header::{FileHeader, cipher_for, load_keys};
pub use location::{Location, SourceSettings};
pub use mapping::Mapping;
pub use pages::{PageCursor, ReleasingReader};
pub use segment::{FileCipher, Segment, SegmentRange, damage};
pub use series::{innodb_refusal, is_innodb_log};
pub use spool::SpoolSettings;
