//! Which broker, and which of its queues or exchanges.

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use crate::base::settings::value::{Choice, choice, flag, short_text, text};
use crate::base::tls::Tls;
use crate::messages::sink::rabbitmq::queue::Declaration;

#[derive(Clone)]
pub struct Broker {
    pub tls: Tls,
    pub declaration: Declaration,
    pub is_persistent: bool,
    /// `None` publishes straight to the queue.
    pub exchange: Option<Exchange>,
    pub has_one_queue: bool,
}

#[derive(Deserialize, DocumentedFieldsOpt, Default)]
#[serde(default)]
pub struct MessageSettings {
    /// With `false`, a broker's restart loses messages. Default: `true`.
    #[serde(deserialize_with = "flag")]
    pub rabbitmq_message_persistent: Option<bool>,
}

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Exchange {
    /// Publish to this exchange, and declare no queue.
    #[serde(rename = "rabbitmq_exchange", deserialize_with = "short_text")]
    pub name: String,
    /// Its type. Default: `fanout`.
    #[serde(rename = "rabbitmq_exchange_type", deserialize_with = "short_text")]
    pub kind: String,
    /// Declare it if it is not there. Default: `true`.
    #[serde(rename = "rabbitmq_declare_exchange", deserialize_with = "flag")]
    pub declare: bool,
    /// Whether it outlasts a restart. Default: `true`.
    #[serde(rename = "rabbitmq_exchange_durable", deserialize_with = "flag")]
    pub durable: bool,
    /// Whether it goes with its last binding. Default: `false`.
    #[serde(rename = "rabbitmq_exchange_autodelete", deserialize_with = "flag")]
    pub auto_delete: bool,
    /// Its routing key. Default: `%{database}.%{table}`.
    // It is read as a template.
    #[serde(rename = "rabbitmq_routing_key_template", deserialize_with = "text")]
    _routing_key: Option<String>,
    /// `drop` gives up a message for which no queue is bound. Default: `wait`.
    #[serde(rename = "rabbitmq_unroutable", deserialize_with = "choice")]
    pub unroutable: Unroutable,
}

impl Default for Exchange {
    fn default() -> Self {
        Self {
            name: String::new(),
            kind: "fanout".into(),
            declare: true,
            durable: true,
            auto_delete: false,
            _routing_key: None,
            unroutable: Unroutable::Wait,
        }
    }
}

/// What becomes of a message that no queue is bound for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unroutable {
    Wait,
    Drop,
}

impl Choice for Unroutable {
    const WORDS: &[(&str, Self)] = &[("wait", Self::Wait), ("drop", Self::Drop)];
}
