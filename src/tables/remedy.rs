//! The advice that several parts of a copy give.

use crate::base::error::Remedy;

pub const REPAIR_COPY: Remedy = Remedy::new("`binferry verify --repair` finds and mends the differences");
