//! `PRODUCER_HOST` as the user gave it.

use url::Url;

use super::Pairs;
use super::url::parse_url;
use crate::base::error::{Error, Result};

/// `S` are the settings that all destinations of its kind share.
pub struct DestinationUrl<'a, S> {
    /// It can hold a password, so it is never shown.
    pub text: &'a str,
    pub settings: &'a S,
    pub pairs: &'a Pairs,
}

pub const EXPECTED_DESTINATION: &str = "expected stdout, or a URL such as amqp://user:password@host:5672/, \
     kafka://host:9092, https://host/path or file:///path";

/// In lower case; empty if there is none.
pub fn scheme_of(text: &str) -> String {
    text.trim().split_once("://").map(|(scheme, _)| scheme.to_lowercase()).unwrap_or_default()
}

impl<S> DestinationUrl<'_, S> {
    /// What follows `scheme://`.
    pub fn after_scheme(&self) -> &str {
        self.text.split_once("://").map_or(self.text, |(_, rest)| rest)
    }

    pub fn url(&self) -> Result<Url> {
        parse_url(self.text).map_err(|problem| self.invalid(format!("{problem}; {EXPECTED_DESTINATION}")))
    }

    pub fn invalid(&self, problem: impl std::fmt::Display) -> Error {
        self.pairs.invalid("PRODUCER_HOST", problem)
    }
}
