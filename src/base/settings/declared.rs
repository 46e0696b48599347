//! What the struct of a group of settings declares about them.

use serde::de::value::StringDeserializer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

/// No variable can have this value. A secret's parser answers it with the same, and so makes itself known.
const PROBE: &str = "\0secret";

pub struct Setting {
    /// In upper case.
    pub name: String,
    /// No message shows its value, and it may also come from `NAME_FILE`.
    pub is_secret: bool,
}

pub fn settings_of<T: DeserializeOwned>() -> Vec<Setting> {
    let setting = |name: &&str| {
        let answer = envy::from_iter::<_, T>([(name.to_string(), PROBE.to_owned())]).err();
        Setting { name: name.to_uppercase(), is_secret: answer == Some(envy::Error::Custom(PROBE.into())) }
    };
    serde_aux::serde_introspection::serde_introspect::<T>().iter().map(setting).collect()
}

/// A parser that takes its input through this declares its setting a secret.
pub fn secretly<'de, D: Deserializer<'de>>(input: D) -> Result<StringDeserializer<D::Error>, D::Error> {
    match String::deserialize(input)? {
        text if text == PROBE => Err(D::Error::custom(PROBE)),
        text => Ok(StringDeserializer::new(text)),
    }
}
