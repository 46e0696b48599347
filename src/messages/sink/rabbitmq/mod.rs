//! RabbitMQ, by either of its protocols, and what the two share.

mod amqp;
mod header;
mod nodes;
mod queue;
mod stream;

pub use amqp::AmqpConfig;
pub use stream::StreamConfig;
