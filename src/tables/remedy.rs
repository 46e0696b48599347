//! The advice that several parts of a copy give.

use crate::base::error::Remedy;

pub const REPAIR_COPY: Remedy = Remedy::new("`binferry verify --repair` finds and mends the differences");
pub const EXCLUDE_FROM_COPY: Remedy =
    Remedy::new("Leave a table out with EXCLUDE_TABLES, or a column with EXCLUDE_COLUMNS");
