//! Applies a copy's messages in one session on the target. [`Applier`] has a file for each kind of work.

mod applier;
mod cascades;
mod ddl;
mod foreign_keys;
mod load_order;
mod loads;
mod log_place;
mod net_changes;
mod ownership;
mod parking;
mod position;
mod restored;
mod rows;
mod rules;
mod setback;
mod spelling;
mod spelling_proofs;
mod tables;
mod watched;

pub use applier::Applier;
pub use load_order::LoadPlanner;
pub use net_changes::{NetChanges, TableWriter, as_dumped};
pub use position::Identity;
pub use rows::RESTORE_BUFFER_BYTES;
pub use setback::{Outcome, Rejection, Setback};
pub use tables::Followed;
