//! The name of a binlog file, which gives its series and its place in it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::coordinates::Coordinates;

const ARCHIVE_SUFFIXES: [&str; 2] = [".gz", ".zst"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinlogName {
    /// As the server names the file, so without the suffix of an archive.
    pub name: String,
    pub number: u64,
}

impl BinlogName {
    pub fn parse(file_name: &str) -> Option<Self> {
        let name = ARCHIVE_SUFFIXES.iter().find_map(|suffix| file_name.strip_suffix(suffix)).unwrap_or(file_name);
        let (_, digits) = name.rsplit_once('.')?;
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self { name: name.to_owned(), number: digits.parse::<u32>().ok()?.into() })
    }

    /// The base name, which all files of a series share.
    pub fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(stem, _)| stem)
    }

    pub fn at(&self, offset: u64) -> Coordinates {
        Coordinates::new(self.number, offset)
    }

    /// Another file of the same series.
    pub fn numbered(&self, number: u64) -> Self {
        Self { name: format!("{}.{number:06}", self.stem()), number }
    }
}

impl fmt::Display for BinlogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
