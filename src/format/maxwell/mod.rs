//! Maxwell's messages.

mod ddl;
mod geometry;
mod message;
mod settings;
pub mod value;

pub use message::Maxwell;
