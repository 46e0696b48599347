//! The default message, in which every value is an SQL literal inside a JSON string.

mod further_keys;
mod message;
mod value;

pub use message::Dumont;
#[cfg(any(test, fuzzing))]
pub use value::write_literal;
