//! Settings as text, and the errors that name them.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};

pub const KAFKA_PREFIX: &str = "KAFKA_PROPERTY_";

/// AWS's own variables. Their values are never shown, and those that end in `_FILE` are AWS's to read.
pub const AWS_PREFIX: &str = "AWS_";

/// Names in upper case, with their values. An empty value counts as not set.
#[derive(Clone)]
pub struct Pairs {
    values: BTreeMap<String, String>,
    is_secret: fn(&str) -> bool,
}

impl Default for Pairs {
    fn default() -> Self {
        Self { values: BTreeMap::new(), is_secret: |_| true }
    }
}

impl Pairs {
    pub fn new<T: Into<String>>(given: impl IntoIterator<Item = (T, T)>, is_secret: fn(&str) -> bool) -> Self {
        let pairs = given.into_iter().map(|(name, value)| (name.into(), value.into()));
        // A password may be nothing but spaces.
        let is_set =
            |(name, value): &(String, String)| !(if is_secret(name) { value } else { value.trim() }).is_empty();
        Self { values: pairs.filter(is_set).collect(), is_secret }
    }

    /// Reads one group. Every field of `T` must have a default. Pairs of other groups are not looked at.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        envy::from_iter(self.values.clone()).map_err(|error| {
            // envy does not say which pair a parser refused, so each is tried alone.
            let culprit = self.values.iter().find_map(|(name, value)| {
                let problem = envy::from_iter::<_, T>([(name.clone(), value.clone())]).err()?;
                Some(self.invalid(name, problem))
            });
            culprit.unwrap_or_else(|| Error::usage(format!("the settings cannot be read: {error}")))
        })
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.values.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.values.clone()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// The pairs whose names start with the prefix, without it.
    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    /// The error for a setting that is wrong or missing.
    pub fn invalid(&self, name: &str, problem: impl Display) -> Error {
        match self.values.get(name) {
            Some(value) if !(self.is_secret)(name) && !name.starts_with(AWS_PREFIX) => {
                Error::usage(format!("{name} is {value:?}: {problem}"))
            }
            _ => Error::usage(format!("{name}: {problem}")),
        }
    }
}
