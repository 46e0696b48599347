//! The servers that can hold a copy. Each kind keeps the contract of [`Target`].

mod condition;
mod config;
mod contract;
pub mod mysql;
mod postgres;
mod silence;

pub use condition::{MOST_TUPLES, any_of};
pub use config::{CopySettings, TargetConfig, TargetKind, TargetUrl};
pub use contract::{Attempt, Failure, Spelling, Target};

pub const TARGETS: &[TargetKind] = &[
    TargetKind { schemes: &["mysql", "mariadb"], configure: mysql::configure },
    TargetKind { schemes: &["postgres", "postgresql"], configure: postgres::configure },
];
