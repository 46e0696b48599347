//! From an `amqp://` URL to the sink.

use lapin::uri::{AMQPScheme, AMQPUri, SASLMechanism};
use url::Url;

use super::publisher::Publisher;
use super::settings::{Broker, Exchange, MessageSettings};
use crate::base::error::Result;
use crate::base::settings::destination_url::EXPECTED_DESTINATION;
use crate::base::settings::{Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::change::addressing::{Addressing, Template};
use crate::messages::sink::rabbitmq::nodes::{Nodes, logs_in_by_certificate, node_urls};
use crate::messages::sink::rabbitmq::queue::{Declaration, QueueSettings, QueueType, filter_header};
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl, address_in};

pub struct AmqpConfig {
    nodes: Nodes<AMQPUri>,
    broker: Broker,
    addressing: Addressing,
}

impl SinkConfig for AmqpConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let pairs = destination.pairs;
        let (key, queue) =
            (address_in("RABBITMQ_ROUTING_KEY_TEMPLATE", pairs)?, address_in("PRODUCER_QUEUE_NAME", pairs)?);
        if address_in("RABBITMQ_EXCHANGE", pairs)?.is_some_and(|name| !name.is_constant()) {
            return Err(pairs
                .invalid("RABBITMQ_EXCHANGE", "it takes no placeholder; put that in RABBITMQ_ROUTING_KEY_TEMPLATE"));
        } else if pairs.is_set("RABBITMQ_STREAM_PARTITIONS") {
            return Err(pairs.invalid("RABBITMQ_STREAM_PARTITIONS", "a super stream needs a rabbitmq-stream:// URL"));
        }
        let urls = node_urls(destination)?;
        let tls = Tls::load(pairs)?;
        let uris = urls.iter().map(|url| client_uri(url, &tls, destination)).collect::<Result<_>>()?;
        let exchange = if pairs.is_set("RABBITMQ_EXCHANGE") { Some(pairs.parse()?) } else { None };
        let declaration = Declaration::new(pairs, QueueType::Default)?;
        if exchange.is_some() && !declaration.arguments.is_empty() {
            let problem =
                "no queue is declared with it, so RABBITMQ_QUEUE_TYPE and RABBITMQ_QUEUE_ARGUMENTS cannot be set";
            return Err(pairs.invalid("RABBITMQ_EXCHANGE", problem));
        }
        let is_persistent = pairs.parse::<MessageSettings>()?.rabbitmq_message_persistent.unwrap_or(true);
        let address = match (&exchange, key) {
            (None, _) => queue.filter(|queue| !queue.is_constant()),
            (Some(_), None) if destination.settings.has_topics => Some(Template::of_topic()),
            (Some(_), None) => "%{database}.%{table}".parse().ok(),
            (Some(_), key) => key,
        };
        let has_one_queue = address.is_none();
        Ok(Self {
            nodes: Nodes::new(uris),
            broker: Broker { tls, declaration, is_persistent, exchange, has_one_queue },
            addressing: Addressing {
                address,
                headers: filter_header(pairs)?.into_iter().collect(),
                ..Addressing::default()
            },
        })
    }

    fn settings() -> Vec<Setting> {
        [
            settings_of::<MessageSettings>(),
            settings_of::<Exchange>(),
            settings_of::<QueueSettings>(),
            settings_of::<TlsSettings>(),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn addressing(&self) -> Addressing {
        self.addressing.clone()
    }

    fn makes_addresses(&self) -> bool {
        self.broker.exchange.is_none()
    }

    fn routes_by_headers(&self) -> bool {
        self.broker.exchange.as_ref().is_some_and(|exchange| exchange.kind == "headers")
    }

    fn carriage(&self, common: &SinkSettings) -> Carriage {
        if common.batch_rows > 1 { Carriage::Lines } else { Carriage::BodiesAndHeaders }
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Publisher::new(self.nodes.clone(), self.broker.clone(), context)))
    }
}

fn client_uri(url: &Url, tls: &Tls, destination: &SinkUrl) -> Result<AMQPUri> {
    let mut uri: AMQPUri = url.as_str().parse().map_err(|_| destination.invalid(EXPECTED_DESTINATION))?;
    if tls.identity.is_some() && uri.scheme == AMQPScheme::AMQP {
        return Err(destination.invalid("PRODUCER_CERT_FILE needs amqps://"));
    }
    // By the standard, a trailing slash names the vhost with no name. People mean the default one by it.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    if logs_in_by_certificate(url, tls) {
        uri.query.auth_mechanism.get_or_insert(SASLMechanism::External);
    }
    Ok(uri)
}
