//! What a pipeline has done so far, for its log lines and for monitoring.

mod label;
mod samples;
mod tally;
mod totals;
mod trend;

pub use label::PipelineLabel;
pub use samples::{Distribution, Samples};
pub use tally::Tally;
pub use totals::Notice;
pub use totals::{LoadStatus, Metrics, Role, SharedMetrics, unix_now};
pub use trend::Trend;
