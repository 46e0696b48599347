//! The decoder's state, which it keeps from chunk to chunk. Its work starts in `chunk`.

use std::sync::Arc;

use super::plans::Tables;
use crate::change::variables::Variables;
use crate::change::{Emitter, Policy, Warnings};
use crate::decode::row_reader::Buffers;
use crate::read_options::ReadOptions;
use crate::schema::Schema;

pub struct Decoder<E: Emitter> {
    pub(super) policy: Arc<Policy>,
    pub(super) warnings: Arc<Warnings>,
    pub(super) schema: Arc<Schema>,
    pub(super) tables: Tables<E::Prepared>,
    pub(super) buffers: Buffers,
    pub(super) variables: Variables,
    pub(super) inflated: Vec<u8>,
    /// The bytes decoded since the last event that can hold changes.
    pub(super) leading_bytes: u64,
}

impl<E: Emitter> Decoder<E> {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            policy: options.policy.clone(),
            warnings: options.warnings.clone(),
            schema: Arc::default(),
            tables: Tables::default(),
            buffers: Buffers::default(),
            variables: Variables::default(),
            inflated: Vec::new(),
            leading_bytes: 0,
        }
    }
}
