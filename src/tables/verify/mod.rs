//! Compares a copy with its source by the two servers' SELECTs, at one position in the log.
//!
//! It takes a table's columns from the source, and no value from the log or from the code that writes the copy.

mod canonical;
mod difference;
mod digest;
mod sides;
mod verifier;

pub use difference::Difference;
pub use verifier::{RepairEnd, Verdict, Verifier};
