//! The name of a binlog file, which gives its series and its place in it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::coordinates::Coordinates;

const READABLE_SUFFIXES: &[&str] = &["gz", "gzip", "zst", "zstd", "xz", "lzma", "bz2", "bzip2", "lz4", "br"];

/// A file with one of these is still a part of its series, so that it is refused by name and not overlooked.
const OTHER_SUFFIXES: &[&str] = &[
    "bz", "lz", "lzo", "sz", "z", "zip", "7z", "rar", "tar", "tgz", "txz", "tbz2", "qp", "gpg", "age", "enc", "xbcrypt",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BinlogName {
    /// As the server names the file, so without the suffix of an archive.
    pub name: String,
    pub number: u64,
}

impl BinlogName {
    pub fn parse(file_name: &str) -> Option<Self> {
        let mut name = file_name;
        while let Some((start, suffix)) = name.rsplit_once('.')
            && READABLE_SUFFIXES.iter().chain(OTHER_SUFFIXES).any(|known| known.eq_ignore_ascii_case(suffix))
        {
            name = start;
        }
        // logrotate's `dateext` adds a date or a time, in any of its formats.
        let (stem, end) = name.rsplit_once('.')?;
        if let Some((digits, date)) = end.split_once(['-', '_'])
            && date.len() >= 8
            && date.bytes().all(|byte| byte.is_ascii_digit() || b"-_:T".contains(&byte))
        {
            name = &name[..stem.len() + 1 + digits.len()];
        }
        let (_, digits) = name.rsplit_once('.')?;
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self { name: name.to_owned(), number: digits.parse::<u32>().ok()?.into() })
    }

    /// Whether a file of this name holds this log in a form that can be read.
    pub fn is_readable_as(&self, file_name: &str) -> bool {
        let suffix = file_name.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('.'));
        suffix.is_none_or(|suffix| READABLE_SUFFIXES.contains(&suffix))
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
