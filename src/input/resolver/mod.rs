//! Definitions from outside the log: a dump, the live server and a state's past. Each holds as of one moment, and is
//! good for an earlier row only if no DDL on that table lies between.

mod live_server;
mod lookahead;
mod need;
mod past;
mod schema_file;
mod schema_resolver;
mod timeline;

pub use schema_file::SchemaFile;
pub use schema_resolver::{ResolverProgress, SchemaResolver};
