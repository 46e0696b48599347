//! Ends a migration: gives the target what an application needs, and what a copy leaves out.

mod blueprint;
mod handover;

pub use handover::Handover;
