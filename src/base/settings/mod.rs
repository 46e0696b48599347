//! Turns `NAME=value` pairs into typed structs. Where the pairs come from is the command line's business.
//!
//! A group of settings is a struct that derives `Deserialize` and `DocumentedFieldsOpt`. Its fields are the names in
//! lower case. Each has one of the parsers in [`value`], and a doc comment that is its text in the help and the manual.

mod declared;
pub mod destination_url;
mod pairs;
mod secret;
pub mod url;
pub mod value;

pub use declared::{Setting, SettingGroup, secretly, settings_of};
pub use pairs::{AWS_PREFIX, KAFKA_PREFIX, Pairs};
pub use secret::Secret;
