//! What the text of a logged INSERT, UPDATE or DELETE says for certain.

mod assignment;
mod condition;
mod detail;
mod literal;
mod parser;
mod targets;

pub use detail::{Detail, Pairs, Tuples};
pub use literal::{Literal, Term};
pub use parser::{Dml, ListedRows, Verb};
pub use targets::Target;
