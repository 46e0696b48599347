//! `binferry check`: tries each thing that a run needs, and sends and saves nothing.

mod command;
mod files;
mod producer;
mod tables;

pub use command::check;
