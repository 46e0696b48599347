//! The servers that can hold a copy. Each kind keeps the contract of [`Target`].

mod condition;
mod config;
pub mod contract;
mod failure;
mod lock_wait;
pub mod mysql;
pub mod postgres;
mod refill;
mod silence;
mod sqlite;
pub mod successor;

pub use condition::{MOST_TUPLES, any_of};
pub use config::{Cast, CopySettings, CopyTables, ServerAddress, TargetConfig, TargetKind, TargetUrl};
pub use contract::{Additions, Attempt, Failure, FoundColumn, HIDDEN_PREFIX, Replacement, Spelling, Target};

pub const TARGETS: &[TargetKind] = &[
    TargetKind { schemes: &["mysql", "mariadb"], configure: mysql::configure },
    TargetKind { schemes: &["postgres", "postgresql"], configure: postgres::configure },
    TargetKind { schemes: &["sqlite"], configure: sqlite::configure },
];
