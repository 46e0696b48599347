//! Which columns a statement copies into which: CREATE ... SELECT, CREATE VIEW, INSERT, REPLACE and UPDATE, also in the
//! body of a trigger or a routine.

mod program;
mod query;
mod relation;
mod shortcut;
mod statement;

pub use program::copies_in_program;
pub use relation::{Catalog, Column, SourceColumn};
pub use shortcut::copies_nothing;
pub use statement::{Copy, copies_in};
