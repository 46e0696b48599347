//! Debezium's envelope, as Kafka Connect's converter writes it in JSON.

mod column;
mod decimal;
mod field;
mod key;
mod message;
mod schema;
mod schema_change;
mod settings;
mod source;
mod table;
mod time;
mod transaction;
mod value;

pub use message::Debezium;
