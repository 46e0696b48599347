//! The command line: a file or folder for each command, and the settings that they share.

mod archive;
mod arguments;
mod dead_letters;
mod entry;
mod finish;
mod health;
mod help;
mod inspect;
mod logging;
mod maxwell_bootstrap;
pub mod poll;
mod read;
mod restore;
mod rewind;
mod snapshot;
mod state;
mod status;
pub mod verify;

pub use entry::run_command_line;
