//! Settings as text, and the errors that name them.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};

pub const KAFKA_PREFIX: &str = "KAFKA_PROPERTY_";

/// AWS's own variables. Their values are never shown, and those that end in `_FILE` are AWS's to read.
pub const AWS_PREFIX: &str = "AWS_";

const SECRETS: &[&str] = &[
    "PRODUCER_HOST",
    "STATE_URL",
    "BINLOG_SOURCE",
    "DATABASE_PASSWORD",
    "BOOTSTRAP_PASSWORD",
    "SSH_PASSWORD",
    "SSH_KEY_PASSPHRASE",
    "BINLOG_KEY_PASSWORD",
    "PRODUCER_KEY_PASSWORD",
    "HASH_KEY",
    "HTTP_HEADERS",
    "REDIS_SENTINELS",
    "REDIS_SENTINEL_PASSWORD",
    "SCHEMA_PASSWORD",
    "METRICS_DATADOG_APIKEY",
];

/// No message shows a secret's value, and it may also come from `NAME_FILE`.
pub fn is_secret(name: &str) -> bool {
    SECRETS.contains(&name) || name.starts_with(KAFKA_PREFIX)
}

/// The names of a group of settings, in lower case.
pub fn names_of<T: DeserializeOwned>() -> &'static [&'static str] {
    serde_aux::serde_introspection::serde_introspect::<T>()
}

/// Names in upper case, with their values. An empty value counts as not set.
#[derive(Clone, Default)]
pub struct Pairs(BTreeMap<String, String>);

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(given: I) -> Self {
        let mut pairs = BTreeMap::new();
        for (name, value) in given {
            let name = name.into();
            let value = value.into();
            // A password may be nothing but spaces.
            let is_set = if is_secret(&name) { !value.is_empty() } else { !value.trim().is_empty() };
            if is_set {
                pairs.insert(name, value);
            }
        }
        Self(pairs)
    }
}

impl Pairs {
    /// Reads one group. Every field of `T` must have a default. Pairs of other groups are not looked at.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        envy::from_iter(self.0.clone()).map_err(|error| {
            // envy does not say which pair a parser refused, so each is tried alone.
            let culprit = self.0.iter().find_map(|(name, value)| {
                let problem = envy::from_iter::<_, T>([(name.clone(), value.clone())]).err()?;
                Some(self.invalid(name, problem))
            });
            culprit.unwrap_or_else(|| Error::usage(format!("the settings cannot be read: {error}")))
        })
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0.clone()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The pairs whose names start with the prefix, without it.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    /// The error for a setting that is wrong or missing.
    pub fn invalid(&self, name: &str, problem: impl Display) -> Error {
        match self.0.get(name) {
            Some(value) if !is_secret(name) && !name.starts_with(AWS_PREFIX) => {
                Error::usage(format!("{name} is {value:?}: {problem}"))
            }
            _ => Error::usage(format!("{name}: {problem}")),
        }
    }
}
