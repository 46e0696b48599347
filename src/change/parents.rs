//! The tables that the filters leave out, and whose changes cascade into a copy.

use std::collections::HashSet;
use std::sync::{Arc, PoisonError, RwLock};

use crate::schema::sql::TableName;

/// Their changes are decoded, and none of their rows passes. Clones share the set, which only grows.
#[derive(Debug, Clone, Default)]
pub struct CascadingParents(Arc<RwLock<HashSet<TableName>>>);

impl CascadingParents {
    /// Returns whether it is new. Chunks that are under way may still leave it out.
    pub fn add(&self, name: &TableName) -> bool {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(name.clone())
    }

    pub fn has(&self, name: &TableName) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).contains(name)
    }

    pub fn count(&self) -> usize {
        self.0.read().unwrap_or_else(PoisonError::into_inner).len()
    }
}
