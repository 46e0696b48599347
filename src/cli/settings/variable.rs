//! One setting, and the kinds of value that settings have. A wrong value is refused by name, with what is valid.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::secret::Secret;

pub struct Variable {
    name: String,
    value: Option<String>,
}

impl Variable {
    pub(super) fn new(name: &str, value: Option<String>) -> Self {
        Self { name: name.to_uppercase(), value: value.filter(|value| !value.is_empty()) }
    }

    pub fn text(&self) -> Option<String> {
        self.value.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub fn secret(&self) -> Option<Secret> {
        self.value.as_ref().map(Secret::new)
    }

    /// No shell has expanded the `~` of a value from a file.
    pub fn path(&self) -> Option<PathBuf> {
        let text = self.text()?;
        Some(
            text.strip_prefix("~/")
                .zip(std::env::home_dir())
                .map_or(PathBuf::from(&text), |(rest, home)| home.join(rest)),
        )
    }

    pub fn wrong(&self, problem: impl std::fmt::Display) -> Error {
        match self.value.as_ref().filter(|_| !super::is_secret(&self.name)) {
            Some(value) => Error::usage(format!("{} is {value:?}: {problem}", self.name)),
            None => Error::usage(format!("{}: {problem}", self.name)),
        }
    }

    pub fn parse<T, E: std::fmt::Display>(&self, parser: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        self.text().map(|text| parser(&text).map_err(|problem| self.wrong(problem))).transpose()
    }

    pub fn choice<T: Copy>(&self, options: &[(&str, T)]) -> Result<Option<T>> {
        self.parse(|text| choose(text, options))
    }

    /// Values joined by commas.
    pub fn list<T>(&self, item: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        Ok(self
            .parse(|text| text.split(',').map(str::trim).filter(|text| !text.is_empty()).map(item).collect())?
            .unwrap_or_default())
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.parse(|text| parse_flag(text).ok_or("expected true or false"))
    }

    pub fn number(&self, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let expected = format!("expected a whole number from {} to {}", range.start(), range.end());
        self.parse(|text| text.parse().ok().filter(|number| range.contains(number)).ok_or(expected))
    }

    pub fn duration(&self) -> Result<Option<Duration>> {
        const UNITS: &[(&str, f64)] =
            &[("", 1.0), ("s", 1.0), ("sec", 1.0), ("ms", 0.001), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
        let seconds = |text: &str| with_unit(text, UNITS).filter(|seconds| (0.001..=1e8).contains(seconds));
        self.parse(|text| {
            seconds(text).map(Duration::from_secs_f64).ok_or("expected a time above 0, such as 3, 0.5, 3s, 200ms or 5m")
        })
    }

    pub fn bytes(&self, least: u64) -> Result<Option<u64>> {
        const K: f64 = 1024.0;
        const UNITS: &[(&str, f64)] = &[
            ("", 1.0),
            ("b", 1.0),
            ("k", K),
            ("kb", K),
            ("kib", K),
            ("m", K * K),
            ("mb", K * K),
            ("mib", K * K),
            ("g", K * K * K),
            ("gb", K * K * K),
            ("gib", K * K * K),
        ];
        let expected = format!("expected a size of at least {least} bytes, such as 4096, 512K or 16M");
        let bytes = |text: &str| with_unit(text, UNITS).filter(|bytes| *bytes < 1e15).map(|bytes| bytes as u64);
        self.parse(|text| bytes(text).filter(|bytes| *bytes >= least).ok_or(expected))
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Some(true),
        "false" | "0" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub fn choose<T: Copy>(text: &str, options: &[(&str, T)]) -> Result<T, String> {
    let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text.replace('-', "_")));
    found.map(|(_, value)| *value).ok_or_else(|| {
        format!("expected one of {}", options.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    })
}

fn with_unit(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text
        .split_at(text.find(|character: char| !character.is_ascii_digit() && character != '.').unwrap_or(text.len()));
    Some(number.parse::<f64>().ok()? * choose(unit.trim(), units).ok()?)
}

/// Parses a URL whose password has not been escaped: whatever lies between the first colon and the last `@`.
pub fn parse_url(text: &str) -> Result<url::Url, String> {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'%');
    let split = text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
    let escaped = split.and_then(|(scheme, (account, place))| {
        let (user, password) = account.split_once(':').filter(|(user, _)| !user.contains('/'))?;
        // In `host:8080/a@b` what follows the colon is a port and a path.
        let is_port =
            password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok()) && scheme.starts_with("http");
        (!is_port).then(|| {
            format!(
                "{scheme}://{}:{}@{place}",
                utf8_percent_encode(user, ESCAPED),
                utf8_percent_encode(password, ESCAPED)
            )
        })
    });
    url::Url::parse(escaped.as_deref().unwrap_or(text)).map_err(|error| format!("it is no valid URL ({error})"))
}

pub fn unescaped(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}
