//! Where a first start begins: at a given place, or where another tool stopped.

mod choice;
mod debezium;
mod maxwell;

pub use choice::StartChoice;
