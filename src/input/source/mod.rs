//! Where binlogs come from. Every source hands out local bytes at the source's own offsets.

mod archived;
mod backlog;
mod contract;
mod file_header;
mod files;
pub mod index;
mod layout;
mod location;
mod mapping;
mod notices;
mod pages;
mod repository;
mod segment;
mod series;
pub mod server;
pub mod shared;
mod sized_log;
mod spool;
pub mod stored;
mod stream;
mod windows;

pub use backlog::Backlog;
pub use contract::{CHECK_START, Fetched, History, HistoryId, Listing, ServerGtids, Source};
pub use file_header::{FileHeader, cipher_for, load_keys};
pub use files::Files;
pub use location::{Location, SourceSettings};
pub use mapping::Mapping;
pub use pages::{PageCursor, ReleasingReader};
pub use repository::{Birth, Repository};
pub use segment::{FileCipher, Segment, SegmentRange, damage};
pub use series::{innodb_refusal, is_innodb_log};
pub use sized_log::SizedLog;
pub use spool::SpoolSettings;
