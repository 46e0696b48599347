//! A copy in an SQLite file.

mod config;
mod definitions;
mod file;
mod rebuild;
mod target;
mod values;

pub use config::configure;
