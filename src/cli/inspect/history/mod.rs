//! `binferry history`: each change of the rows that have had one key.

mod command;
mod entry;
mod finder;
mod key;
mod moves;

pub use command::history;
