//! RabbitMQ, by either of its protocols, and what the two share.

mod amqp;
mod header;
mod nodes;
mod queue;
pub mod remedy;
pub mod stream;

pub use amqp::AmqpConfig;
pub use stream::StreamConfig;
