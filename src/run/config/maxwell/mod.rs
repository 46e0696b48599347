//! Maxwell's `config.properties`, as settings. Each option works, is accepted with a note, or is refused by name.

mod filter;
mod java_properties;
mod options;
mod producer;
mod sources;
mod translation;

pub use sources::options_from_json;
pub use translation::read;
