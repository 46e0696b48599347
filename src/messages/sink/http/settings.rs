//! The settings of the HTTP sink.

use std::time::Duration;

use documented::DocumentedFieldsOpt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Deserializer};

use crate::base::settings::secretly;
use crate::base::settings::value::{Choice, choice, duration, list, number, with};
use crate::messages::format::maxwell::key::KeyFormat;
use crate::messages::sink::lanes::Distribution;

#[derive(Clone, Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Settings {
    /// Or `dmux` or `foxtrot`. Default: `json`.
    #[serde(deserialize_with = "choice")]
    pub http_style: Style,
    /// Or `2`. Default: `1`.
    #[serde(deserialize_with = "choice")]
    pub http_dmux_version: DmuxVersion,
    /// Or `PUT`. Default: `POST`.
    #[serde(deserialize_with = "choice")]
    pub http_method: Method,
    /// `Name: value`, with `|` or a line break between several.
    #[serde(deserialize_with = "headers")]
    pub http_headers: HeaderMap,
    /// Parallel requests. Default: `8`.
    #[serde(deserialize_with = "number::<1, 1024, _, _>")]
    pub http_lanes: Option<usize>,
    /// `round_robin` keeps no order. Default: `hash`.
    #[serde(deserialize_with = "choice")]
    pub http_distribution: Distribution,
    /// A fixed pause between tries. Default: back-off.
    // `None` for pauses that double.
    #[serde(deserialize_with = "duration")]
    pub http_retry_interval: Option<Duration>,
    /// Status codes that make a dead letter.
    #[serde(deserialize_with = "statuses")]
    pub http_dead_letter_statuses: Vec<u16>,
    /// Or `array`. go-dmux's keys follow it too. Default: `hash`.
    // go-dmux passes on the keys that Maxwell gave Kafka.
    #[serde(deserialize_with = "choice")]
    pub kafka_key_format: KeyFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Json,
    Dmux,
    Foxtrot,
}

impl Choice for Style {
    const WORDS: &[(&str, Self)] = &[("json", Self::Json), ("dmux", Self::Dmux), ("foxtrot", Self::Foxtrot)];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DmuxVersion {
    #[default]
    One,
    Two,
}

impl Choice for DmuxVersion {
    const WORDS: &[(&str, Self)] = &[("1", Self::One), ("2", Self::Two)];
}

#[derive(Debug, Clone, Copy, Default)]
pub enum Method {
    #[default]
    Post,
    Put,
}

impl Choice for Method {
    const WORDS: &[(&str, Self)] = &[("POST", Self::Post), ("PUT", Self::Put)];
}

fn statuses<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u16>, D::Error> {
    list(input, |text| match text.parse() {
        Ok(code @ 300..600) => Ok(code),
        _ => Err("expected status codes such as 400,422"),
    })
}

fn headers<'de, D: Deserializer<'de>>(input: D) -> Result<HeaderMap, D::Error> {
    with(secretly(input)?, |text| {
        let lines = text.split(['\n', '|']).filter(|line| !line.trim().is_empty());
        let headers: Option<HeaderMap> = lines.map(header).collect();
        headers.ok_or("expected `Name: value`, with | or a line break between several")
    })
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}
