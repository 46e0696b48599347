//! A copy's rows and tables, whatever kind of server holds them. Nothing here does I/O.

mod column;
mod default_value;
mod expression;
mod migration;
mod renames;
mod shape;
mod tuple;

pub use column::{Column, MaskKind};
pub use default_value::added_value;
pub use migration::{Migration, Provenance};
pub use renames::Renames;
pub use shape::{Details, Index, Layout, ROWS_INDEX, Shape};
pub use tuple::{Cell, Tuple, groups, write_value};
