//! PostgreSQL as a target. `docs/copying.md` has the table of types.

mod client;
mod config;
mod definitions;
mod names;
mod server;
mod values;

pub use config::configure;
