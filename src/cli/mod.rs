//! The command line: a file or folder for each command, and the settings that they share.

mod arguments;
mod check;
mod config;
mod entry;
mod health;
mod inspect;
mod logging;
mod maxwell_bootstrap;
mod outcomes;
mod output;
mod progress;
mod read;
mod remedy;
mod rewind;
mod run;
mod runtime;
mod snapshot;
mod status;

pub use entry::run_command_line;
