//! What the workers tell a copy. It is a format like the others, but its messages never leave the process.

mod format;
mod instruction;
mod message;

pub use format::{CopyFormat, Layouts};
pub use instruction::{Alteration, Change, Instruction, TableEffect};
pub use message::{RowFlags, RowMessage, fingerprint};
