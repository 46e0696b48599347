//! What the struct of a group of settings declares about them.

use documented::DocumentedFieldsOpt;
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
    /// `None` where a second group reads a setting that another one describes.
    pub description: Option<Description>,
}

/// A field's doc comment, which ends in `Default: VALUE.` if there is a default.
pub struct Description {
    pub meaning: String,
    pub default: Option<String>,
}

/// A struct of settings. Any fields that are no settings come last.
pub trait SettingGroup: DeserializeOwned + DocumentedFieldsOpt {}

impl<T: DeserializeOwned + DocumentedFieldsOpt> SettingGroup for T {}

impl Description {
    fn of(comment: &str) -> Self {
        let text = comment.replace('\n', " ");
        match text.rsplit_once(" Default: ") {
            Some((meaning, default)) => {
                Self { meaning: meaning.to_owned(), default: Some(default.trim_end_matches('.').to_owned()) }
            }
            None => Self { meaning: text, default: None },
        }
    }
}

pub fn settings_of<T: SettingGroup>() -> Vec<Setting> {
    let setting = |(name, comment): (&&str, &Option<&str>)| {
        let answer = envy::from_iter::<_, T>([(name.to_string(), PROBE.to_owned())]).err();
        Setting {
            name: name.to_uppercase(),
            is_secret: answer == Some(envy::Error::Custom(PROBE.into())),
            description: comment.map(Description::of),
        }
    };
    serde_aux::serde_introspection::serde_introspect::<T>().iter().zip(T::FIELD_DOCS).map(setting).collect()
}

/// A parser that takes its input through this declares its setting a secret.
pub fn secretly<'de, D: Deserializer<'de>>(input: D) -> Result<StringDeserializer<D::Error>, D::Error> {
    match String::deserialize(input)? {
        text if text == PROBE => Err(D::Error::custom(PROBE)),
        text => Ok(StringDeserializer::new(text)),
    }
}
