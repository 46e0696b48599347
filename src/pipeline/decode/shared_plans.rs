//! The plans of known tables that all workers share. They grow with the schema, and not with the number of workers.
//!
//! A worker's first plans are its own. Those of another lie in cache lines that it writes to, so they are slower to read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::plan::{Plan, PlanCore};
use crate::schema::Schema;

pub struct SharedPlans<P> {
    by_description: Mutex<FxHashMap<Arc<[u8]>, PlanCore<P>>>,
}

impl<P> Default for SharedPlans<P> {
    fn default() -> Self {
        Self { by_description: Mutex::default() }
    }
}

/// Whether most of this many plans must be of tables that were altered or dropped.
pub(super) fn are_mostly_stale(count: usize, schema: &Schema) -> bool {
    count > 2 * schema.table_count() + 512
}

impl<P> SharedPlans<P> {
    /// It may have been made under another schema.
    pub(super) fn find(&self, description: &[u8]) -> Option<PlanCore<P>> {
        self.lock().get(description).cloned()
    }

    pub(super) fn offer(&self, plan: &Plan<P>, schema: &Schema) {
        if plan.is_shared {
            let mut plans = self.lock();
            if are_mostly_stale(plans.len(), schema) {
                plans.clear();
            }
            plans.insert(plan.core.description.clone(), plan.core.clone());
        }
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<Arc<[u8]>, PlanCore<P>>> {
        self.by_description.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
