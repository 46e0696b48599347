//! Maxwell's messages.

mod ddl;
mod geometry;
pub mod key;
mod message;
mod settings;
pub mod value;

pub use message::Maxwell;
