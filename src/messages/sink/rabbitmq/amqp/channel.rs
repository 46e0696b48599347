//! The calls to the broker: connect, declare and publish.

use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties, ExchangeKind, PublisherConfirm};

use super::failure::reply_code;
use super::settings::{Broker, Unroutable};
use crate::change::addressing::header_name;
use crate::messages::sink::SinkSettings;
use crate::messages::sink::rabbitmq::header;
use crate::messages::sink::rabbitmq::queue::{Argument, Declaration};
use crate::pipeline::message::BatchSlice;

pub const REPLY_SUCCESS: u16 = 200;
const TRANSIENT: u8 = 1;
const PERSISTENT: u8 = 2;

pub async fn connect(uri: &AMQPUri, broker: &Broker) -> lapin::Result<Connection> {
    let identity =
        broker.tls.identity.clone().map(|identity| OwnedIdentity::PKCS8 { pem: identity.chain, key: identity.key });
    let tls = OwnedTLSConfig { identity, cert_chain: broker.tls.authority.clone() };
    let properties = ConnectionProperties::default().with_connection_name("binferry".into());
    Connection::connect_uri_with_config(uri.clone(), properties, tls, lapin::runtime::default_runtime()?).await
}

/// A channel in confirm mode.
pub async fn open_channel(connection: &Connection, broker: &Broker, queue: &str) -> lapin::Result<Channel> {
    if broker.has_one_queue || broker.exchange.is_some() {
        ensure_declared(connection, broker, queue).await?;
    }
    let channel = connection.create_channel().await?;
    channel.confirm_select(ConfirmSelectOptions::default()).await?;
    Ok(channel)
}

/// A queue or exchange that exists is used as it is, and one that does not is made.
pub async fn ensure_declared(connection: &Connection, broker: &Broker, queue: &str) -> lapin::Result<()> {
    if !broker.declaration.is_allowed {
        return Ok(());
    }
    let mut channel = connection.create_channel().await?;
    if let Err(error) = declare(&channel, broker, queue, true).await {
        let may_declare = broker.exchange.as_ref().is_none_or(|exchange| exchange.declare);
        if !may_declare || reply_code(&error) != Some(&AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND)) {
            return Err(error);
        }
        // Asking about what does not exist has closed the channel.
        channel = connection.create_channel().await?;
        declare(&channel, broker, queue, false).await?;
    }
    channel.close(REPLY_SUCCESS, "done".into()).await
}

async fn declare(channel: &Channel, broker: &Broker, queue: &str, passive: bool) -> lapin::Result<()> {
    let Some(exchange) = &broker.exchange else {
        let options = QueueDeclareOptions { passive, durable: true, ..Default::default() };
        let arguments = if passive { FieldTable::default() } else { queue_arguments(&broker.declaration) };
        channel.queue_declare(queue.into(), options, arguments).await?;
        return Ok(());
    };
    let options = ExchangeDeclareOptions {
        passive,
        durable: exchange.durable,
        auto_delete: exchange.auto_delete,
        ..Default::default()
    };
    let kind = ExchangeKind::Custom(exchange.kind.clone());
    channel.exchange_declare(exchange.name.as_str().into(), kind, options, FieldTable::default()).await
}

fn queue_arguments(declaration: &Declaration) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, argument) in &declaration.arguments {
        let value = match argument {
            Argument::Flag(flag) => AMQPValue::Boolean(*flag),
            Argument::Number(number) => AMQPValue::LongLongInt(*number),
            Argument::Text(text) => AMQPValue::LongString(text.as_str().into()),
        };
        table.insert(name.as_str().into(), value);
    }
    table
}

pub async fn publish(
    channel: &Channel,
    slice: &BatchSlice,
    broker: &Broker,
    settings: &SinkSettings,
) -> lapin::Result<PublisherConfirm> {
    let as_lines = settings.batch_rows > 1;
    let payload = if as_lines { slice.lines() } else { slice.first_body() };
    let properties = properties(slice, broker, as_lines);
    let address = short_text(&slice.first_address(&settings.queue));
    let (exchange, mandatory) = broker
        .exchange
        .as_ref()
        .map_or(("", true), |exchange| (&exchange.name, exchange.unroutable == Unroutable::Wait));
    channel
        .basic_publish(
            exchange.into(),
            address.into(),
            BasicPublishOptions { mandatory, immediate: false },
            payload,
            properties,
        )
        .await
}

/// Cut to the protocol's limit.
pub fn short_text(text: &str) -> String {
    text[..text.floor_char_boundary(255)].into()
}

fn properties(slice: &BatchSlice, broker: &Broker, as_lines: bool) -> BasicProperties {
    let mut headers = FieldTable::default();
    if let Some(gtid) = slice.first_gtid() {
        headers.insert(header::GTID.into(), AMQPValue::LongString(gtid.into()));
    }
    if as_lines {
        let mut ids = Vec::new();
        for envelope in slice.envelopes() {
            envelope.id.write(&mut ids);
            ids.push(b',');
        }
        ids.pop();
        headers.insert(header::IDS.into(), AMQPValue::LongString(ids.into()));
    } else if let Some(columns) = slice.batch.key_columns(slice.range.start) {
        headers.insert(header::PRIMARY_KEY.into(), AMQPValue::LongString(columns.to_json().into()));
    }
    for header in slice.first_headers().filter(|header| !as_lines && *header.name != *header_name::CONTENT_TYPE) {
        headers.insert((*header.name).into(), AMQPValue::LongString(header.value.clone().into()));
    }
    let last = slice.batch.envelope(slice.range.end - 1);
    headers.insert(header::COMMIT.into(), AMQPValue::Boolean(last.ends_transaction));
    let encoding = slice.batch.encoding();
    let content_type = if as_lines { encoding.lines_media_type } else { encoding.media_type };
    let own_id = slice.first_header(header_name::ID);
    let properties = BasicProperties::default()
        .with_delivery_mode(if broker.is_persistent { PERSISTENT } else { TRANSIENT })
        .with_content_type(slice.first_header(header_name::CONTENT_TYPE).as_deref().unwrap_or(content_type).into())
        .with_message_id(own_id.as_deref().map_or_else(|| slice.first().id.to_string(), short_text).into())
        .with_headers(headers);
    match own_id.and(slice.first_header(header_name::TYPE)) {
        Some(kind) => properties.with_type(short_text(&kind).into()),
        None => properties,
    }
}
