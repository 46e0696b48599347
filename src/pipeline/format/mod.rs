//! How a worker turns a change into bytes: the contract of every format.

mod contract;
mod framing;
mod keyed;
mod registration;
mod statement_text;
mod writer;

pub use contract::{Format, TransactionPosition};
pub use framing::{Framing, TableCount};
pub use keyed::{KeyedFormat, RowPart};
pub use registration::{AnyFormat, FormatKind};
pub use statement_text::{Limit, StatementText};
pub use writer::MessageWriter;
