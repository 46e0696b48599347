//! The decoder's state, which it keeps from chunk to chunk. Its work starts in `chunk`.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::recipes::Recipes;
use super::row_reader::Buffers;
use super::shared_plans::SharedPlans;
use super::tables::Tables;
use crate::base::memory;
use crate::binlog::query::LastSession;
use crate::change::variables::Variables;
use crate::change::{EmitResult, Emitter, Policy, StatementPlan, TextScreen, Warnings};
use crate::input::options::ReadOptions;
use crate::schema::Schema;
use crate::schema::sql::TableName;

/// What all workers may take for their own plans, and for their recipes.
const PLAN_BUDGET: u64 = 24 << 20;
const RECIPE_BUDGET: u64 = 8 << 20;
/// An event or a row of this size needs room of its own. Smaller ones fit the batch that every worker has.
const LARGE_BYTES: u64 = 128 << 10;

#[inline]
pub(super) fn make_room(emitter: &mut impl Emitter, input_bytes: u64) -> EmitResult {
    if input_bytes >= LARGE_BYTES {
        emitter.make_room(input_bytes)?;
    }
    Ok(())
}

pub struct Decoder<E: Emitter> {
    pub(super) policy: Arc<Policy>,
    /// Whether the policy has a rule that can hold a statement's text back.
    pub(super) screens_texts: bool,
    pub(super) warnings: Arc<Warnings>,
    pub(super) schema: Arc<Schema>,
    /// Counts the changes of the schema.
    pub(super) schema_number: u64,
    /// How many cascading parents the filter had then.
    parent_count: usize,
    pub(super) tables: Tables<E::Prepared>,
    /// Under the present schema, by names as statements write them.
    statement_plans: RefCell<FxHashMap<TableName, Arc<StatementPlan>>>,
    pub(super) shared_plans: Arc<SharedPlans<E::Prepared>>,
    pub(super) recipes: Recipes,
    pub(super) buffers: Buffers,
    pub(super) variables: Variables,
    pub(super) last_session: LastSession,
    pub(super) inflated: Vec<u8>,
    /// The bytes decoded since the last event that can hold changes.
    pub(super) leading_bytes: u64,
}

impl<E: Emitter> Decoder<E> {
    pub fn new(options: &ReadOptions) -> Self {
        Self::one_of(1, Arc::default(), options)
    }

    /// It shares the memory for plans with the other workers.
    pub fn one_of(workers: usize, shared_plans: Arc<SharedPlans<E::Prepared>>, options: &ReadOptions) -> Self {
        Self {
            policy: options.policy.clone(),
            screens_texts: TextScreen { policy: &options.policy, schema: &Schema::default() }.is_needed(),
            warnings: options.warnings.clone(),
            schema: Arc::default(),
            schema_number: 0,
            parent_count: 0,
            tables: Tables::new(memory::share(PLAN_BUDGET) as usize / workers),
            statement_plans: RefCell::default(),
            shared_plans,
            recipes: Recipes::new(memory::share(RECIPE_BUDGET) as usize / workers),
            buffers: Buffers::default(),
            variables: Variables::default(),
            last_session: LastSession::default(),
            inflated: Vec::new(),
            leading_bytes: 0,
        }
    }

    pub(super) fn use_schema(&mut self, schema: &Arc<Schema>) {
        let parent_count = self.policy.filter.cascading_parents.count();
        if std::mem::replace(&mut self.parent_count, parent_count) != parent_count || !Arc::ptr_eq(&self.schema, schema)
        {
            self.schema = schema.clone();
            self.schema_number += 1;
            self.recipes.clear();
            *self.statement_plans.get_mut() = FxHashMap::default();
        }
    }

    pub(super) fn text_screen(&self) -> TextScreen<'_> {
        TextScreen { policy: &self.policy, schema: &self.schema }
    }

    pub(super) fn statement_plan(&self, name: &TableName) -> Arc<StatementPlan> {
        const MOST_PLANS: usize = 2048;
        let mut plans = self.statement_plans.borrow_mut();
        if let Some(plan) = plans.get(name) {
            return plan.clone();
        }
        if plans.len() >= MOST_PLANS {
            plans.clear();
        }
        let plan = Arc::new(StatementPlan::new(name, &self.policy, &self.schema));
        plans.insert(name.clone(), plan.clone());
        plan
    }
}
