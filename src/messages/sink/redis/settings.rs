//! The settings of the Redis sink.

use std::fmt;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::base::settings::url::parse_url;
use crate::base::settings::value::{Choice, choice, flag, list, number, secret, text};
use crate::base::settings::{Secret, secretly};

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Settings {
    /// Or `rpush`, `lpush` or `pubsub`. Default: `xadd`.
    #[serde(rename = "redis_type", deserialize_with = "choice")]
    pub command: Command,
    /// The field of a stream's entries. Default: `message`.
    #[serde(rename = "redis_stream_json_key", deserialize_with = "text")]
    pub field: String,
    /// Trim each stream or list to this many entries. Default: no limit.
    #[serde(rename = "redis_max_length", deserialize_with = "number::<1, { i64::MAX as usize }, _, _>")]
    pub max_length: Option<usize>,
    /// With `false`, no script is run and no ledger kept. Default: `true`.
    #[serde(rename = "redis_exactly_once", deserialize_with = "flag")]
    pub is_exactly_once: bool,
    /// How many replicas must have a change before it counts as delivered. Default: `0`.
    #[serde(rename = "redis_wait_replicas", deserialize_with = "number::<0, 100, _, _>")]
    pub replicas: usize,
    /// Sentinels, as `host:port,…`.
    #[serde(rename = "redis_sentinels", deserialize_with = "sentinels")]
    pub sentinels: Vec<Address>,
    /// Their name for the primary.
    #[serde(rename = "redis_sentinel_master_name", deserialize_with = "text")]
    pub primary_name: Option<String>,
    /// Their own password.
    #[serde(rename = "redis_sentinel_password", deserialize_with = "secret")]
    pub sentinel_password: Option<Secret>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            command: Command::Xadd,
            field: "message".into(),
            max_length: None,
            is_exactly_once: true,
            replicas: 0,
            sentinels: Vec::new(),
            primary_name: None,
            sentinel_password: None,
        }
    }
}

impl Settings {
    /// What is published is not kept, so a ledger could not say who has it.
    pub fn keeps_ledger(&self) -> bool {
        self.is_exactly_once && self.command != Command::Publish
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Xadd,
    Rpush,
    Lpush,
    Publish,
}

impl Choice for Command {
    const WORDS: &[(&str, Self)] =
        &[("xadd", Self::Xadd), ("rpush", Self::Rpush), ("lpush", Self::Lpush), ("pubsub", Self::Publish)];
}

impl Command {
    pub fn name(self) -> &'static str {
        match self {
            Self::Xadd => "XADD",
            Self::Rpush => "RPUSH",
            Self::Lpush => "LPUSH",
            Self::Publish => "PUBLISH",
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn of(url: &Url, default_port: u16) -> Option<Self> {
        let host = url.host_str()?.trim_matches(['[', ']']).to_owned();
        Some(Self { host, port: url.port().unwrap_or(default_port) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn sentinels<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Address>, D::Error> {
    list(secretly(input)?, |text| {
        let url = parse_url(&format!("redis://{text}")).ok().filter(|url| url.path().is_empty() && !text.contains('@'));
        url.and_then(|url| Address::of(&url, 26379))
            .ok_or("expected host:port,host:port; a password goes in REDIS_SENTINEL_PASSWORD")
    })
}
