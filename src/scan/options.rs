//! The options of a read.

use std::sync::Arc;

use crate::change::{Policy, Warnings};
use crate::reader::ReaderOptions;
use crate::resolver::SchemaSources;
use crate::wait::Stop;

/// All that decides which changes a log gives, whoever takes them.
#[derive(Clone, Default)]
pub struct ReadOptions {
    pub rules: ReaderOptions,
    pub policy: Arc<Policy>,
    pub warnings: Arc<Warnings>,
    pub schema: SchemaSources,
    pub stop: Stop,
}
