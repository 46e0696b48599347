//! The plans of the table maps that a decoder has seen. A plan is kept until its own table changes.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::plan::Plan;
use super::shared_plans::are_mostly_stale;
use crate::schema::Schema;

pub struct Tables<P> {
    pub plans: Vec<Plan<P>>,
    /// A server gives a table a new id whenever it opens it, so only the description tells which table a map is of.
    by_description: FxHashMap<Arc<[u8]>, usize>,
    /// The tables of the statement under way.
    pub mapped: Vec<MappedTable>,
    shared_count: usize,
    bytes: usize,
    most_bytes: usize,
}

pub struct MappedTable {
    pub id: u64,
    /// The index of its plan.
    pub plan: usize,
}

impl<P> Tables<P> {
    pub fn new(most_bytes: usize) -> Self {
        Self {
            plans: Vec::new(),
            by_description: FxHashMap::default(),
            mapped: Vec::new(),
            shared_count: 0,
            bytes: 0,
            most_bytes,
        }
    }

    #[inline]
    pub fn find(&self, description: &[u8]) -> Option<usize> {
        self.by_description.get(description).copied()
    }

    pub fn is_crowded(&self) -> bool {
        self.bytes > self.most_bytes / 8
    }

    /// Takes the place of a plan with the same description. Returns its index.
    pub fn insert(&mut self, plan: Plan<P>, schema: &Schema) -> usize {
        if self.mapped.is_empty() && are_mostly_stale(self.shared_count, schema) {
            *self = Self::new(self.most_bytes);
        }
        self.bytes += plan.bytes();
        self.shared_count += usize::from(plan.is_shared);
        if let Some(index) = self.find(&plan.core.description) {
            let replaced = std::mem::replace(&mut self.plans[index], plan);
            self.count_out(&replaced);
            return index;
        }
        // Indexes must stay as they are while a statement uses them.
        while self.bytes > self.most_bytes && self.mapped.is_empty() && !self.plans.is_empty() {
            // Dropping the oldest would never keep one of more tables than fit, if they are used by turns.
            self.remove(FxBuildHasher.hash_one(&plan.core.description) as usize % self.plans.len());
        }
        self.by_description.insert(plan.core.description.clone(), self.plans.len());
        self.plans.push(plan);
        self.plans.len() - 1
    }

    fn count_out(&mut self, plan: &Plan<P>) {
        self.bytes -= plan.bytes();
        self.shared_count -= usize::from(plan.is_shared);
    }

    fn remove(&mut self, index: usize) {
        let removed = self.plans.swap_remove(index);
        self.count_out(&removed);
        self.by_description.remove(&removed.core.description);
        if let Some(moved) = self.plans.get(index) {
            self.by_description.insert(moved.core.description.clone(), index);
        }
    }

    #[inline]
    pub fn end_statement(&mut self) {
        self.mapped.clear();
    }
}
