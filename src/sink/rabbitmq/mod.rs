//! RabbitMQ, by either of its protocols, and what the two share.

mod amqp;
mod header;
mod nodes;
mod queue;
mod stream;
mod tls_failure;

pub use amqp::AmqpConfig;
pub use stream::StreamConfig;
