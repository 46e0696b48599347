//! `binferry search`: the changes that have a value, or whose statement has a text.

mod format;
mod needle;

pub use format::{Question, Search};
