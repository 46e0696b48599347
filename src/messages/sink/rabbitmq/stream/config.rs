//! From a `rabbitmq-stream://` URL to the sink.

use std::collections::BTreeMap;

use url::Url;

use super::publisher::StreamPublisher;
use super::sessions::Sessions;
use super::settings::{Address, Login, Stream};
use crate::base::error::Result;
use crate::base::settings::url::unescaped;
use crate::base::settings::{Pairs, Secret, Setting, settings_of};
use crate::base::tls::{Tls, TlsSettings};
use crate::change::addressing::Addressing;
use crate::messages::sink::rabbitmq::nodes::{Nodes, logs_in_by_certificate, node_urls};
use crate::messages::sink::rabbitmq::queue::{Declaration, QueueSettings, QueueType, TYPE_ARGUMENT, filter_header};
use crate::messages::sink::{Carriage, Sink, SinkConfig, SinkContext, SinkSettings, SinkUrl, address_in};
use crate::pipeline::routing::{PartitionSettings, Routing};

const PLAIN_PORT: u16 = 5552;
const TLS_PORT: u16 = 5551;
const LONGEST_LOGIN_BYTES: usize = 16 << 10;

/// The broker passes over any other argument in silence.
const ARGUMENTS: &[&str] = &[
    "x-max-age",
    "x-max-length-bytes",
    "x-stream-max-segment-size-bytes",
    "x-stream-filter-size-bytes",
    "x-initial-cluster-size",
    "x-queue-leader-locator",
];

pub struct StreamConfig {
    nodes: Nodes<Address>,
    stream: Stream,
    routing: Routing,
    addressing: Addressing,
}

impl SinkConfig for StreamConfig {
    fn new(destination: &SinkUrl) -> Result<Self> {
        let pairs = destination.pairs;
        refuse_settings_of_queues(destination)?;
        let name = address_in("PRODUCER_QUEUE_NAME", pairs)?.filter(|name| !name.is_constant());
        let urls = node_urls(destination)?;
        let url = &urls[0];
        if url.query().is_some() || url.fragment().is_some() || url.as_str().len() > LONGEST_LOGIN_BYTES {
            return Err(destination.invalid("expected rabbitmq-stream://user:password@host:5552/vhost, and no more"));
        }
        let tls = Tls::load(pairs)?;
        let uses_tls = url.scheme().ends_with("+tls");
        if tls.identity.is_some() && !uses_tls {
            return Err(destination.invalid("PRODUCER_CERT_FILE needs rabbitmq-stream+tls://"));
        }
        let vhost = unescaped(url.path().strip_prefix('/').unwrap_or_default());
        let stream = Stream {
            name: destination.settings.queue.clone(),
            label: destination.settings.queue.clone(),
            partitions: pairs.parse::<QueueSettings>()?.rabbitmq_stream_partitions,
            vhost: if vhost.is_empty() { "/".into() } else { vhost },
            login: login(url, &tls),
            tls: if uses_tls { Some(tls.connector()?.into()) } else { None },
            arguments: arguments(pairs)?,
            timeout: destination.settings.timeout,
        };
        let address = |url: &Url| Address {
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(if uses_tls { TLS_PORT } else { PLAIN_PORT }),
        };
        let routing = match stream.partitions {
            Some(_) => Routing::PartitionKeys(PartitionSettings::read(pairs)?.by_table_unless_stated()),
            None => Routing::None,
        };
        let addressing =
            Addressing { address: name, headers: filter_header(pairs)?.into_iter().collect(), ..Addressing::default() };
        Ok(Self { nodes: Nodes::new(urls.iter().map(address).collect()), stream, routing, addressing })
    }

    fn settings() -> Vec<Setting> {
        [settings_of::<PartitionSettings>(), settings_of::<QueueSettings>(), settings_of::<TlsSettings>()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn routing(&self) -> Routing {
        self.routing.clone()
    }

    fn addressing(&self) -> Addressing {
        self.addressing.clone()
    }

    fn makes_addresses(&self) -> bool {
        true
    }

    fn carriage(&self, _common: &SinkSettings) -> Carriage {
        Carriage::BodiesAndHeaders
    }

    fn build(&self, context: &SinkContext) -> Result<Box<dyn Sink>> {
        let stream = Stream { timeout: context.settings.timeout, ..self.stream.clone() };
        let sessions = Sessions::new(self.nodes.clone(), stream, !self.addressing.headers.is_empty(), context);
        Ok(Box::new(StreamPublisher::new(sessions, self.addressing.address.is_none(), context)))
    }
}

/// Consumers would get something else than these settings ask for.
fn refuse_settings_of_queues(destination: &SinkUrl) -> Result<()> {
    let pairs = destination.pairs;
    if pairs.is_set("RABBITMQ_EXCHANGE") {
        let problem = "the stream protocol has no exchanges; unset it, or use amqp://";
        return Err(pairs.invalid("RABBITMQ_EXCHANGE", problem));
    }
    if destination.settings.batch_rows > 1 {
        let problem = "a stream gets one message for each change, and needs no batches to be fast; unset it";
        return Err(pairs.invalid("PRODUCER_BATCH_ROWS", problem));
    }
    Ok(())
}

/// A URL with no user means the broker's default account, as it does in AMQP.
fn login(url: &Url, tls: &Tls) -> Login {
    const GUEST: &str = "guest";
    if logs_in_by_certificate(url, tls) {
        return Login::Certificate;
    }
    let user = if url.username().is_empty() { GUEST } else { url.username() };
    Login::Password { user: unescaped(user), password: Secret::new(unescaped(url.password().unwrap_or(GUEST))) }
}

/// The stream protocol has AMQP's arguments as text, and without their `x-`.
fn arguments(pairs: &Pairs) -> Result<Option<BTreeMap<String, String>>> {
    let mut declaration = Declaration::new(pairs, QueueType::Stream)?;
    if !declaration.is_stream() {
        return Err(pairs.invalid("RABBITMQ_QUEUE_TYPE", "the stream protocol reaches only streams; use amqp://"));
    }
    declaration.arguments.remove(TYPE_ARGUMENT);
    let mut arguments = BTreeMap::new();
    for (name, value) in declaration.arguments {
        let value = value.to_string();
        if !ARGUMENTS.contains(&name.as_str()) || value.len() > 255 {
            let problem = format!("a stream cannot take this {name}; its arguments are {}", ARGUMENTS.join(", "));
            return Err(pairs.invalid("RABBITMQ_QUEUE_ARGUMENTS", problem));
        }
        arguments.insert(name["x-".len()..].to_owned(), value);
    }
    Ok(declaration.is_allowed.then_some(arguments))
}
