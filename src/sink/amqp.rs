//! RabbitMQ: persistent, mandatory messages on one channel, with a window of publisher confirms.

use std::time::Duration;

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::tcp::OwnedTLSConfig;
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ExchangeKind, PublisherConfirm};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Ack, BatchSlice, Common, Limits, Sink, Task, fill_template, within};
use crate::change::ChangeId;
use crate::error::{Error, Result};

/// The protocol's limit for a queue name or a routing key.
pub const MAX_NAME_BYTES: usize = 255;
const CURE: &str = "check that it runs, and the host and port in PRODUCER_HOST";

#[derive(Clone)]
pub struct Settings {
    pub uri: AMQPUri,
    /// Certificates in PEM to trust beside the system's.
    pub ca: Option<String>,
    pub exchange: Option<Exchange>,
    pub persistent: bool,
}

#[derive(Clone)]
pub struct Exchange {
    pub name: String,
    pub kind: String,
    pub declare: bool,
    pub durable: bool,
    pub auto_delete: bool,
    /// With `%db%` and `%table%`.
    pub routing_key: String,
    /// Whether a message that no queue is bound for may be dropped.
    pub drops_unroutable: bool,
}

pub struct Amqp {
    settings: Settings,
    common: Common,
    runtime: Handle,
    link: Option<Link>,
    /// Learnt from the broker's refusal, since the protocol does not announce it.
    broker_limit: usize,
}

struct Link {
    connection: Connection,
    parcels: mpsc::UnboundedSender<BatchSlice>,
    confirms: mpsc::UnboundedReceiver<lapin::Result<PublisherConfirm>>,
    awaited: Option<PublisherConfirm>,
    _publisher: Task,
}

impl Amqp {
    pub fn new(settings: Settings, common: Common, runtime: Handle) -> Self {
        Self { settings, common, runtime, link: None, broker_limit: usize::MAX }
    }

    async fn connect(&self) -> lapin::Result<Link> {
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.settings.ca.clone() };
        let properties = ConnectionProperties::default().with_connection_name("binferry".into());
        let connection = Connection::connect_uri_with_config(
            self.settings.uri.clone(),
            properties,
            tls,
            lapin::runtime::default_runtime()?,
        )
        .await?;
        // What exists is used as it is. Asking about what does not exist closes the channel.
        let mut channel = connection.create_channel().await?;
        if let Err(error) = self.declare(&channel, true).await {
            let declares = self.settings.exchange.as_ref().is_none_or(|exchange| exchange.declare);
            if !declares || protocol_error(&error) != Some(AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND)) {
                return Err(error);
            }
            channel = connection.create_channel().await?;
            self.declare(&channel, false).await?;
        }
        channel.confirm_select(ConfirmSelectOptions::default()).await?;

        let ((parcels, mut inbox), (outbox, confirms)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (settings, common) = (self.settings.clone(), self.common.clone());
        let publisher = tokio::spawn(async move {
            while let Some(parcel) = inbox.recv().await {
                let _ = outbox.send(publish(&channel, &parcel, &settings, &common).await);
            }
        });
        Ok(Link { connection, parcels, confirms, awaited: None, _publisher: Task(publisher) })
    }

    async fn declare(&self, channel: &Channel, passive: bool) -> lapin::Result<()> {
        let Some(exchange) = &self.settings.exchange else {
            let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
            return channel
                .queue_declare(self.common.queue.as_str().into(), options, FieldTable::default())
                .await
                .map(drop);
        };
        let options = ExchangeDeclareOptions {
            passive,
            durable: exchange.durable,
            auto_delete: exchange.auto_delete,
            ..Default::default()
        };
        channel
            .exchange_declare(
                exchange.name.as_str().into(),
                ExchangeKind::Custom(exchange.kind.clone()),
                options,
                FieldTable::default(),
            )
            .await
    }

    fn failure(&mut self, error: &lapin::Error) -> Error {
        let (broker, reason) = (self.describe(), error.to_string().trim_end_matches('.').to_owned());
        if let Some(limit) = reason
            .split_once("max size ")
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
        {
            self.broker_limit = limit;
        }
        match protocol_error(error) {
            // The one code stands for a missing right and for a full broker, so only its words tell them apart.
            Some(AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED)) if reason.contains("limit") => {
                Error::unavailable(format!("{broker} takes no more connections for now: {reason}"))
            }
            Some(
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED)
                | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED | AMQPHardError::COMMANDINVALID),
            ) => Error::usage(format!(
                "{broker} refused: {reason}; check the user, the password and the vhost in PRODUCER_HOST, and the user's permissions"
            )),
            Some(AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED)) if !reason.contains("max size ") => {
                Error::lasting(format!("{broker} refused: {reason}"))
            }
            _ if reason.contains("certificate verify failed") => Error::usage(format!(
                "the certificate of {broker} is not trusted: {reason}; check the host in PRODUCER_HOST, or set PRODUCER_CA_FILE"
            )),
            _ if reason.contains("wrong version number") => Error::unavailable(format!(
                "{broker} does not speak TLS on that port; set PRODUCER_HOST to its TLS port, usually 5671, or to amqp://"
            )),
            _ if reason.contains("invalid channel state") || reason.contains("invalid connection state") => {
                Error::unavailable(format!("{broker} is not available: the connection was closed"))
            }
            _ => Error::unavailable(format!("{broker} is not available: {reason}; {CURE}")),
        }
    }
}

fn protocol_error(error: &lapin::Error) -> Option<AMQPErrorKind> {
    match error.kind() {
        lapin::ErrorKind::ProtocolError(error) => Some(error.kind().clone()),
        _ => None,
    }
}

async fn publish(
    channel: &Channel,
    parcel: &BatchSlice,
    settings: &Settings,
    common: &Common,
) -> lapin::Result<PublisherConfirm> {
    let as_lines = common.batch_rows > 1;
    let mut headers = FieldTable::default();
    for (name, value) in [("gtid", parcel.gtid()), ("ids", as_lines.then(|| parcel.ids()))] {
        if let Some(value) = value {
            headers.insert(name.into(), AMQPValue::LongString(value.into()));
        }
    }
    let properties = BasicProperties::default()
        .with_delivery_mode(if settings.persistent { 2 } else { 1 })
        .with_content_type(if as_lines { "application/x-ndjson" } else { "application/json" }.into())
        .with_message_id(parcel.first_id().into())
        .with_headers(headers);
    let (exchange, mut key, mandatory) = match &settings.exchange {
        None => ("", common.queue.clone(), true),
        Some(exchange) => {
            let name = parcel.batch.table(parcel.range.start);
            let key = fill_template(&exchange.routing_key, &[("%db%", &name.database), ("%table%", &name.table)]);
            (exchange.name.as_str(), key, !exchange.drops_unroutable)
        }
    };
    key.truncate(key.floor_char_boundary(MAX_NAME_BYTES));
    let options = BasicPublishOptions { mandatory, immediate: false };
    channel.basic_publish(exchange.into(), key.into(), options, parcel.payload(as_lines), properties).await
}

impl Sink for Amqp {
    fn open(&mut self) -> Result<()> {
        self.close();
        match self.runtime.block_on(async { tokio::time::timeout(self.common.timeout, self.connect()).await }) {
            Ok(Ok(link)) => self.link = Some(link),
            Ok(Err(error)) => return Err(self.failure(&error)),
            Err(_) => return Err(Error::unavailable(format!("{} does not answer; {CURE}", self.describe()))),
        }
        Ok(())
    }

    fn limits(&self) -> Limits {
        /// More than a message's other properties take.
        const PROPERTIES_BYTES: usize = 512;
        let frame_bytes = self.link.as_ref().map_or(0, |link| link.connection.configuration().frame_max() as usize);
        // All properties travel in one frame, and the ids of a batch are among them.
        let ids_per_frame =
            frame_bytes.checked_sub(PROPERTIES_BYTES).map_or(usize::MAX, |room| room / (ChangeId::TEXT_LEN + 1));
        let newline = usize::from(self.common.batch_rows > 1);
        Limits {
            window: self.common.window,
            window_rows: self.common.window.max(64 * self.common.batch_rows) as u64,
            parcel_rows: self.common.batch_rows.min(ids_per_frame),
            parcel_bytes: self.common.batch_bytes.min(self.broker_limit),
            message_bytes: self.broker_limit.saturating_sub(newline),
            has_own_timeouts: false,
        }
    }

    fn joins(&self, parcel: &BatchSlice, next: usize) -> bool {
        self.settings.exchange.is_none() || parcel.batch.table(parcel.range.start) == parcel.batch.table(next)
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        let sent = self.link.as_ref().and_then(|link| link.parcels.send(parcel).ok());
        sent.ok_or_else(|| Error::unavailable(format!("{} is not connected", self.describe())))
    }

    fn next_verdict(&mut self, patience: Duration) -> Result<Option<Ack>> {
        let Some(Link { confirms, awaited, .. }) = &mut self.link else { return Ok(None) };
        let confirmation = within(&self.runtime, patience, async {
            let confirm = match awaited.take() {
                Some(confirm) => confirm,
                None => confirms
                    .recv()
                    .await
                    .unwrap_or_else(|| Err(std::io::Error::other("the publisher has ended").into()))?,
            };
            let confirmation = awaited.insert(confirm).await;
            *awaited = None;
            confirmation
        });
        let problem = match confirmation {
            None => return Ok(None),
            Some(Ok(Confirmation::Ack(None))) => return Ok(Some(Ack::Confirmed)),
            Some(Err(error)) => return Err(self.failure(&error)),
            Some(Ok(Confirmation::Ack(Some(_)))) if self.settings.exchange.is_some() => {
                "has no queue bound for a message; bind one, or set RABBITMQ_UNROUTABLE=drop"
            }
            Some(Ok(Confirmation::Ack(Some(_)))) => "returned a message because the queue is gone",
            Some(Ok(_)) => "did not take a message (nack); the queue may be full",
        };
        Err(Error::unavailable(format!("{} {problem}", self.describe())))
    }

    fn describe(&self) -> String {
        let authority = &self.settings.uri.authority;
        let destination = self
            .settings
            .exchange
            .as_ref()
            .map_or(format!("queue {}", self.common.queue), |to| format!("exchange {}", to.name));
        format!("RabbitMQ at {}:{} ({destination})", authority.host, authority.port)
    }

    fn is_connected(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.connection.status().connected())
    }

    fn obstacle(&self) -> Option<String> {
        let status = self.link.as_ref()?.connection.status();
        (status.blocked() && status.connected())
            .then(|| format!("{} blocks publishers because of a memory or disk alarm", self.describe()))
    }

    fn close(&mut self) {
        if let Some(Link { connection, _publisher: publisher, .. }) = self.link.take() {
            drop(publisher);
            within(&self.runtime, Duration::from_millis(500), connection.close(200, "done".into()));
        }
    }
}
