//! Which columns a statement copies into which: CREATE ... SELECT, CREATE VIEW, INSERT, REPLACE and UPDATE.

mod query;
mod relation;
mod shortcut;
mod statement;

pub use relation::{Catalog, Column};
pub use shortcut::copies_nothing;
pub use statement::{Copy, copies_in};
