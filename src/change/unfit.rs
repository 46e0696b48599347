//! What becomes of a value that a format cannot hold.

use crate::base::settings::value::Choice;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum UnfitValues {
    #[default]
    Stop,
    /// Another value goes out in its place, with one warning for each column.
    Substitute,
}

impl Choice for UnfitValues {
    const WORDS: &[(&str, Self)] = &[("stop", Self::Stop), ("substitute", Self::Substitute)];
}
