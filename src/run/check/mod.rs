//! `binferry check`: it meets what a run would meet, and sends and saves nothing.

mod command;
mod loads;
mod tables;

pub use command::{check, check_all};
