//! Definitions from outside the log: a dump and the live server. Each holds as of one moment, and is good for an
//! earlier row only if no DDL on that table lies between.

mod live_server;
mod lookahead;
mod need;
mod schema_file;
mod schema_resolver;
mod timeline;

pub use schema_file::SchemaFile;
pub use schema_resolver::{ResolverProgress, SchemaResolver};
