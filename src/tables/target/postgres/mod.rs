//! PostgreSQL as a target. `docs/guides/copying.md` has the table of types.

mod catalog;
mod client;
mod config;
mod definitions;
mod expression;
mod finish;
mod names;
mod replace;
mod server;
mod session;
mod uniqueness;
mod values;

pub use client::Client;
pub use config::configure;
