//! Where messages go. Each sink is a type that keeps the contract of [`Sink`], and a line in [`SINKS`].

mod config;
mod contract;
mod file;
mod fingerprint;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod kinesis;
mod lanes;
mod positioned;
mod profiler;
pub mod rabbitmq;
mod redis;
mod stdout;
mod task;

pub use config::{Carriage, SinkConfig, SinkContext, SinkKind, SinkSettings, SinkUrl, address_in};
pub use contract::{Limits, Reply, Sink};
pub use positioned::PositionedSink;
pub use profiler::ProfilerConfig;
pub use stdout::{Stdout, StdoutConfig};

pub const SINKS: &[SinkKind] = &[
    SinkKind::of::<rabbitmq::AmqpConfig>(&["amqp", "amqps"]),
    SinkKind::of::<rabbitmq::StreamConfig>(&["rabbitmq-stream", "rabbitmq-stream+tls"]),
    SinkKind::of::<file::FileConfig>(&["file"]),
    SinkKind::of::<http::HttpConfig>(&["http", "https"]),
    SinkKind::of::<redis::RedisConfig>(&["redis", "rediss"]),
    SinkKind::of::<kinesis::KinesisConfig>(&["kinesis"]),
    #[cfg(feature = "kafka")]
    SinkKind::of::<kafka::KafkaConfig>(&["kafka"]),
];
