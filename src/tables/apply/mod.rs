//! Applies a copy's messages in one session on the target. [`Applier`] has a file for each kind of work.

mod applier;
mod cascades;
mod ddl;
mod foreign_keys;
mod load_order;
mod loads;
mod net_changes;
mod ownership;
mod position;
mod rows;
mod rules;
mod setback;
mod tables;

pub use applier::Applier;
pub use position::Identity;
pub use setback::{Outcome, Rejection, Setback};
