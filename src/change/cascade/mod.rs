//! The rows that foreign keys change, which the server does not log.
//!
//! They are told as a row of the child that has only the key's columns, and stands for all rows with those values.

mod links;
mod rows;

pub use links::Link;
pub use rows::each_cascade;
