//! Applies a copy's messages in one session on the target. [`Applier`] has a file for each kind of work.

mod applier;
mod cascades;
mod ddl;
mod foreign_keys;
mod load_order;
mod loads;
mod net_changes;
mod ownership;
mod parking;
mod position;
mod rows;
mod rules;
mod setback;
mod spelling;
mod spelling_proofs;
mod tables;
mod watched;

pub use applier::Applier;
pub use load_order::LoadPlanner;
pub use position::Identity;
pub use setback::{Outcome, Rejection, Setback};
