//! A change as the decoder hands it to a format, and the policy that decides which changes and columns go out.

mod emitter;
pub mod filter;
mod former_names;
mod id;
pub mod interpreter;
mod load;
pub mod mask;
pub mod masks;
mod operation;
mod origin;
pub mod pattern;
mod plain_text;
mod plan;
mod policy;
mod row;
pub mod statement;
mod statement_plan;
pub mod variables;
mod warnings;

pub use emitter::{DdlChange, EmitError, EmitResult, Emitter};
pub use id::ChangeId;
pub use load::{LoadMarker, MarkerKind, PrintedRows};
pub use operation::{Operation, OperationCounts};
pub use origin::{LoadOrigin, Origin, SqlText, Transaction};
pub use plain_text::{plain_bytes, plain_text};
pub use plan::{KeyColumns, TablePlan};
pub use policy::{FormatNeeds, Policy, Statements};
pub use row::{Image, RowChange};
pub use statement::StatementChange;
pub use statement_plan::StatementPlan;
pub use warnings::Warnings;
