//! The database server itself: as a source of binlogs, and of table definitions.

mod catalog;
mod condition;
mod connection;
mod coverage;
mod dump;
mod listing;
mod login;
mod packets;
mod proof;
mod schema_host;
mod settings;
mod source;
mod tls;
mod transfer;

pub use catalog::{Catalog, LogEnd};
pub use condition::Condition;
pub use connection::{Answer, Refusal, Rows, nullable_values};
pub use schema_host::{connect_to_schema_host, read_level_with_log};
pub use settings::{Settings, SslMode};
pub use source::ServerSource;
