//! From a source to a sink: one thread scans, workers decode and encode, and the caller's thread delivers in order.

mod chunk;
mod cut;
pub mod decode;
mod delivery;
pub mod engine;
mod excerpt;
mod ledger;
pub mod names;
pub mod poller;
mod reorder;
mod retry;
pub mod scan;
pub mod stats;
mod survey;
pub mod walk;

use std::sync::Arc;

use crate::change::{Notices, Policy};
use crate::wait::Stop;
pub use chunk::{Chunk, Sizing};
pub use delivery::DeliverySettings;
pub use excerpt::Excerpt;
use names::SchemaSources;
use walk::Rules;

/// All that decides which changes a log gives, whoever takes them.
#[derive(Clone, Default)]
pub struct Reading {
    pub rules: Rules,
    pub policy: Arc<Policy>,
    pub notices: Arc<Notices>,
    pub schema: SchemaSources,
    pub stop: Stop,
}
