//! The kinds of value that settings have, as parsers for `#[serde(deserialize_with)]`. Each says what is valid.
//!
//! A parser gives any type that converts from its value, so it serves a field of `T` or of `Option<T>` alike.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use fundu::{CustomDurationParser, CustomTimeUnit, TimeUnit};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Secret, secretly};

/// A setting that is one of a few words.
pub trait Choice: Copy + 'static {
    const WORDS: &[(&str, Self)];
}

/// Builds a parser from a function of the value's trimmed text.
pub fn with<'de, D: Deserializer<'de>, V, E: Display, T: From<V>>(
    input: D,
    parse: impl FnOnce(&str) -> Result<V, E>,
) -> Result<T, D::Error> {
    let text = String::deserialize(input)?;
    parse(text.trim()).map(T::from).map_err(D::Error::custom)
}

pub fn text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<T, D::Error> {
    with(input, String::from_str)
}

/// Text of at most 255 bytes, which is AMQP's limit for a name.
pub fn short_text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<T, D::Error> {
    with(input, |text| if text.len() <= 255 { Ok(text.to_owned()) } else { Err("expected at most 255 bytes") })
}

/// Keeps the spaces around it.
pub fn secret<'de, D: Deserializer<'de>, T: From<Secret>>(input: D) -> Result<T, D::Error> {
    String::deserialize(secretly(input)?).map(Secret::new).map(T::from)
}

/// It is secret, as it may have a password.
pub fn url_text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<T, D::Error> {
    text(secretly(input)?)
}

pub fn parsed<'de, D: Deserializer<'de>, V: FromStr<Err: Display>>(input: D) -> Result<Option<V>, D::Error> {
    with(input, V::from_str)
}

pub fn path<'de, D: Deserializer<'de>, T: From<PathBuf>>(input: D) -> Result<T, D::Error> {
    text(input).map(|text: String| expand_home(&text).into())
}

pub fn flag<'de, D: Deserializer<'de>, T: From<bool>>(input: D) -> Result<T, D::Error> {
    with(input, |text| parse_flag(text).ok_or("expected true or false"))
}

pub fn choice<'de, D: Deserializer<'de>, T: Choice>(input: D) -> Result<T, D::Error> {
    with(input, |text| choose(text, T::WORDS))
}

pub fn number<'de, const MIN: usize, const MAX: usize, D: Deserializer<'de>, T: From<usize>>(
    input: D,
) -> Result<T, D::Error> {
    with(input, |text| match text.parse() {
        Ok(number) if (MIN..=MAX).contains(&number) => Ok(number),
        _ => Err(format!("expected a whole number from {MIN} to {MAX}")),
    })
}

pub fn duration<'de, D: Deserializer<'de>, T: From<Duration>>(input: D) -> Result<T, D::Error> {
    with(input, |text| parse_duration(text).ok_or("expected a time above 0, such as 3, 0.5, 3s, 200ms or 5m"))
}

/// In bytes. K, M and G are powers of 1024, however they are spelled.
pub fn size<'de, const MIN: usize, D: Deserializer<'de>, T: From<usize>>(input: D) -> Result<T, D::Error> {
    with(input, |text| match parse_size(text) {
        Some(bytes) if bytes >= MIN => Ok(bytes),
        _ => Err(format!("expected a size of at least {MIN} bytes, such as 4096, 512K or 16M")),
    })
}

/// Builds a parser of items that are joined by commas.
pub fn list<'de, D: Deserializer<'de>, T, E: Display>(
    input: D,
    parse_item: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, D::Error> {
    with(input, |text| {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(parse_item).collect::<Result<Vec<T>, E>>()
    })
}

/// No shell has expanded the `~` of a value from a file.
pub fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(path),
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Case does not count, and a dash may stand for an underscore.
pub fn choose<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let wanted = text.replace('-', "_");
    if let Some((_, value)) = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(&wanted)) {
        return Ok(*value);
    }
    let valid: Vec<_> = words.iter().map(|(word, _)| *word).collect();
    Err(format!("expected one of {}", valid.join(", ")))
}

fn parse_size(text: &str) -> Option<usize> {
    const LIMIT: u64 = 10u64.pow(15);
    // The parser wants a digit before the point.
    let zero = if text.starts_with('.') { "0" } else { "" };
    let bytes = parse_size::Config::new().with_binary().parse_size(format!("{zero}{text}")).ok()?;
    usize::try_from(bytes).ok().filter(|_| bytes < LIMIT)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    const VALID: std::ops::RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(1_000_000_000);
    const UNITS: &[CustomTimeUnit] = &[
        CustomTimeUnit::with_default(TimeUnit::MilliSecond, &["ms"]),
        CustomTimeUnit::with_default(TimeUnit::Second, &["s", "sec", "second", "seconds"]),
        CustomTimeUnit::with_default(TimeUnit::Minute, &["m", "min", "minute", "minutes"]),
        CustomTimeUnit::with_default(TimeUnit::Hour, &["h", "hour", "hours"]),
        CustomTimeUnit::with_default(TimeUnit::Day, &["d", "day", "days"]),
        CustomTimeUnit::with_default(TimeUnit::Week, &["w", "week", "weeks"]),
    ];
    let parser = CustomDurationParser::builder().time_units(UNITS).allow_time_unit_delimiter().build();
    let duration = parser.parse(&text.to_ascii_lowercase()).ok()?.try_into().ok()?;
    VALID.contains(&duration).then_some(duration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::settings::Pairs;

    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct Sample {
        #[serde(deserialize_with = "duration")]
        pause: Duration,
        #[serde(deserialize_with = "size::<1, _, _>")]
        room: usize,
        #[serde(deserialize_with = "flag")]
        hash_key: bool,
    }

    fn parse(name: &str, value: &str) -> crate::base::error::Result<Sample> {
        Pairs::new([("OTHER", "x"), (name, value)], |name| name == "HASH_KEY").parse()
    }

    #[test]
    fn times_and_sizes_have_many_spellings() {
        for (text, millis) in [
            ("3", 3000),
            (" 0.5 ", 500),
            (".5", 500),
            ("2.", 2000),
            ("3 S", 3000),
            ("1sec", 1000),
            ("200ms", 200),
            ("1.5m", 90_000),
            ("2 Min", 120_000),
            ("1h", 3_600_000),
            (" ", 0),
        ] {
            assert_eq!(parse("PAUSE", text).unwrap().pause.as_millis(), millis, "{text}");
        }
        for (text, bytes) in [
            ("4096", 4096),
            ("7b", 7),
            ("512K", 512 << 10),
            ("1 kB", 1024),
            ("1.5MiB", 3 << 19),
            (".5k", 512),
            ("2.M", 2 << 20),
            ("2gb", 2 << 30),
        ] {
            assert_eq!(parse("ROOM", text).unwrap().room, bytes, "{text}");
        }
    }

    #[test]
    fn a_wrong_value_is_named_unless_it_is_secret() {
        for (name, value, start) in [
            ("PAUSE", "0", "PAUSE is \"0\": expected a time"),
            ("PAUSE", "-1", "PAUSE is \"-1\": expected a time"),
            ("PAUSE", "inf", "PAUSE is \"inf\": expected a time"),
            ("ROOM", "0", "ROOM is \"0\": expected a size of at least 1"),
            ("ROOM", "1,5K", "ROOM is \"1,5K\": expected a size"),
            ("HASH_KEY", "hunter2", "HASH_KEY: expected true or false"),
        ] {
            let message = parse(name, value).err().unwrap().to_string();
            assert!(message.starts_with(start), "{message}");
        }
    }
}
