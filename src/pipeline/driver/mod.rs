//! Reads a log through the scan, for the poller, the commands and the library alike.

mod arrivals;
mod histories;
mod log_driver;
mod log_range;
mod overlap;
mod rule_check;
mod start;

pub use log_driver::Driver;
pub use log_range::{LogRange, Remainder};
pub use start::{Beginning, Start};
