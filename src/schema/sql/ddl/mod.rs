//! CREATE, ALTER, RENAME and DROP, reduced to what they do to columns, keys, charsets and names.

mod action;
mod alter;
mod charset;
mod column;
mod constraint;
mod create;
mod data_type;
mod default;
mod index;
mod kind;
mod labels;
mod parser;
mod trigger;

pub use action::Action;
pub use alter::{Alter, Alteration};
pub use charset::{CharsetChoice, DefaultCharset};
pub use column::{ColumnSpec, Placement};
pub use constraint::{Cascade, ForeignKey, ForeignKeyEdits, Period, Reference, ReferentialAction};
pub use create::{ColumnSource, Create, Selected, TableOptions};
pub use data_type::DataType;
pub use default::ColumnDefault;
pub use index::{Index, IndexKind, KeyPart};
pub use kind::{DdlKind, DdlObject, DdlVerb};
pub use parser::{Ddl, Program};
pub use trigger::{Trigger, TriggerDdl};
