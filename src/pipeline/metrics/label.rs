//! Which pipeline a thread works for, so that its log lines and warnings go under that name.

use std::cell::RefCell;

use super::totals::SharedMetrics;

/// The default is that of a thread which works for none, or for the only one.
#[derive(Clone, Default)]
pub struct PipelineLabel {
    pub name: Option<String>,
    pub metrics: Option<SharedMetrics>,
}

thread_local! {
    static CURRENT: RefCell<PipelineLabel> = RefCell::default();
}

impl PipelineLabel {
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Makes it the label of the calling thread.
    pub fn apply(&self) {
        CURRENT.set(self.clone());
    }
}
