//! From an `amqp://` URL to the sink.

use lapin::uri::AMQPUri;

use super::publisher::Publisher;
use super::settings::{Broker, Exchange, MessageSettings};
use crate::error::Result;
use crate::settings::names_of;
use crate::sink::{Destination, Sink, SinkConfig, SinkContext};

pub struct AmqpConfig(Broker);

impl SinkConfig for AmqpConfig {
    fn new(destination: &Destination) -> Result<Self> {
        let url = destination.url()?;
        let has_host = url.host_str().is_some_and(|host| !host.is_empty());
        let mut uri = match url.as_str().parse::<AMQPUri>() {
            Ok(uri) if has_host => uri,
            _ => return Err(destination.invalid(Destination::EXPECTED)),
        };
        // By the standard, a trailing slash names the vhost with no name. People mean the default one by it.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        let pairs = destination.pairs;
        let exchange = if pairs.is_set("RABBITMQ_EXCHANGE") { Some(pairs.parse()?) } else { None };
        let is_persistent = pairs.parse::<MessageSettings>()?.rabbitmq_message_persistent.unwrap_or(true);
        Ok(Self(Broker { uri, authority: destination.authority()?, is_persistent, exchange }))
    }

    fn setting_names() -> Vec<&'static str> {
        [names_of::<MessageSettings>(), names_of::<Exchange>()].concat()
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Publisher::new(self.0.clone(), context)))
    }
}
