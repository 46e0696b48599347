//! What a queue or a stream is made with, if it is missing.

use std::collections::BTreeMap;
use std::fmt;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::header;
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{Choice, choice, flag, list, number, parsed, size, with};
use crate::change::addressing::{HeaderRule, Template};

pub const TYPE_ARGUMENT: &str = "x-queue-type";

#[derive(Deserialize, DocumentedFieldsOpt, Default)]
#[serde(default)]
pub struct QueueSettings {
    /// With `false`, no queue, stream or exchange is created. Default: `true`.
    #[serde(deserialize_with = "flag")]
    rabbitmq_declare: Option<bool>,
    /// What a new queue is: `classic`, `quorum` or `stream`. Default: the broker's.
    #[serde(deserialize_with = "choice")]
    rabbitmq_queue_type: QueueType,
    /// Its arguments, as `x-name=value,…`. Put text that looks like a number in double quotes.
    #[serde(deserialize_with = "arguments")]
    rabbitmq_queue_arguments: Vec<(String, Argument)>,
    /// How long a new stream keeps messages, in `Y`, `M` (months), `D`, `h`, `m` or `s`. Default: no limit.
    #[serde(deserialize_with = "age")]
    rabbitmq_stream_max_age: Option<String>,
    /// How much it keeps. Default: no limit.
    #[serde(deserialize_with = "size::<1, _, _>")]
    rabbitmq_stream_max_bytes: Option<usize>,
    /// How much it removes at a time. Default: the broker's.
    #[serde(deserialize_with = "size::<1, _, _>")]
    rabbitmq_stream_segment_bytes: Option<usize>,
    /// Write a super stream of this many.
    #[serde(deserialize_with = "number::<1, 256, _, _>")]
    pub rabbitmq_stream_partitions: Option<usize>,
    /// The filter value of a stream's messages. Default: `%{database}.%{table}`.
    #[serde(deserialize_with = "parsed")]
    rabbitmq_stream_filter: Option<Template>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum QueueType {
    /// The broker chooses.
    #[default]
    Default,
    Classic,
    Quorum,
    Stream,
}

impl Choice for QueueType {
    const WORDS: &[(&str, Self)] =
        &[("default", Self::Default), ("classic", Self::Classic), ("quorum", Self::Quorum), ("stream", Self::Stream)];
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    Flag(bool),
    Number(i64),
    Text(String),
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Declaration {
    /// If false, the broker is not even asked whether the queue or the exchange exists.
    pub is_allowed: bool,
    /// By their names in AMQP, which start with `x-`.
    pub arguments: BTreeMap<String, Argument>,
}

impl Declaration {
    /// `implied_type` holds where the settings name none.
    pub fn new(pairs: &Pairs, implied_type: QueueType) -> Result<Self> {
        let settings: QueueSettings = pairs.parse()?;
        let mut arguments: BTreeMap<_, _> = settings.rabbitmq_queue_arguments.into_iter().collect();
        for queue_type in [settings.rabbitmq_queue_type, implied_type] {
            if let Some((word, _)) = QueueType::WORDS[1..].iter().find(|(_, named)| *named == queue_type) {
                arguments.entry(TYPE_ARGUMENT.into()).or_insert(Argument::Text((*word).into()));
            }
        }
        let mut declaration = Self { is_allowed: settings.rabbitmq_declare.unwrap_or(true), arguments };

        let bytes = |size: Option<usize>| size.map(|size| Argument::Number(size as i64));
        for (setting, name, value) in [
            ("RABBITMQ_STREAM_MAX_AGE", "x-max-age", settings.rabbitmq_stream_max_age.map(Argument::Text)),
            ("RABBITMQ_STREAM_MAX_BYTES", "x-max-length-bytes", bytes(settings.rabbitmq_stream_max_bytes)),
            (
                "RABBITMQ_STREAM_SEGMENT_BYTES",
                "x-stream-max-segment-size-bytes",
                bytes(settings.rabbitmq_stream_segment_bytes),
            ),
        ] {
            let Some(value) = value else { continue };
            if !declaration.is_stream() {
                let problem = "it is for a stream; use a rabbitmq-stream:// URL, or set RABBITMQ_QUEUE_TYPE=stream";
                return Err(pairs.invalid(setting, problem));
            }
            declaration.arguments.insert(name.into(), value);
        }
        Ok(declaration)
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.arguments.get(TYPE_ARGUMENT), Some(Argument::Text(word)) if word == "stream")
    }
}

/// The header by which consumers of a stream can ask for some of its messages, if one is set.
pub fn filter_header(pairs: &Pairs) -> Result<Option<HeaderRule>> {
    let value = pairs.parse::<QueueSettings>()?.rabbitmq_stream_filter;
    Ok(value.map(|value| HeaderRule { name: header::STREAM_FILTER.into(), value, is_route: true }))
}

/// A value is a number or a flag if it reads as one. Double quotes make it text.
fn arguments<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<(String, Argument)>, D::Error> {
    list(input, |item| {
        let pair = item.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let Some((name, value)) = pair.filter(|(name, _)| name.starts_with("x-") && name.len() <= 255) else {
            return Err("expected names that start with x-, each with its value, such as \
                x-max-length=1000,x-overflow=reject-publish");
        };
        Ok((name.to_owned(), serde_json::from_str(value).unwrap_or_else(|_| Argument::Text(value.into()))))
    })
}

/// In the broker's own spelling, where `M` is a month and `m` a minute.
fn age<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    with(input, |text| {
        let age = text.replace('d', "D").replace('y', "Y");
        match age.strip_suffix(['Y', 'M', 'D', 'h', 'm', 's']).map(|count| count.trim_end().parse::<u32>()) {
            Some(Ok(count @ 1..)) => Ok(format!("{count}{}", &age[age.len() - 1..])),
            _ => Err("expected a whole number and one of the units Y, M (months), D, h, m and s, such as 7D"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declare(settings: &str) -> Result<String, String> {
        let pairs = Pairs::new(settings.split(';').filter_map(|pair| pair.split_once('=')), |_| false);
        let declaration = Declaration::new(&pairs, QueueType::Default).map_err(|error| error.to_string())?;
        Ok(format!("{:?}", declaration.arguments).replace('"', ""))
    }

    #[test]
    fn settings_become_typed_arguments() {
        for (settings, expected) in [
            ("", "{}"),
            ("RABBITMQ_QUEUE_TYPE=Quorum", "{x-queue-type: Text(quorum)}"),
            (
                r#"RABBITMQ_QUEUE_ARGUMENTS=x-a=5, x-b = true,x-c="5",x-d=drop-head,x-e="#,
                "{x-a: Number(5), x-b: Flag(true), x-c: Text(5), x-d: Text(drop-head), x-e: Text()}",
            ),
            (
                "RABBITMQ_QUEUE_TYPE=stream;RABBITMQ_STREAM_MAX_AGE=7 d;RABBITMQ_STREAM_MAX_BYTES=1K",
                "{x-max-age: Text(7D), x-max-length-bytes: Number(1024), x-queue-type: Text(stream)}",
            ),
        ] {
            assert_eq!(declare(settings).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_the_broker_would_ignore_or_misread_is_refused() {
        for (settings, phrase) in [
            ("RABBITMQ_QUEUE_ARGUMENTS=max-length=5", "start with x-"),
            (r#"RABBITMQ_QUEUE_ARGUMENTS={"x-max-length": 5}"#, "start with x-"),
            ("RABBITMQ_STREAM_MAX_BYTES=1G", "it is for a stream"),
            ("RABBITMQ_QUEUE_TYPE=stream;RABBITMQ_STREAM_MAX_AGE=7", "units"),
            ("RABBITMQ_QUEUE_TYPE=stream;RABBITMQ_STREAM_MAX_AGE=100ms", "units"),
        ] {
            assert!(declare(settings).unwrap_err().contains(phrase), "{settings}");
        }
    }
}
