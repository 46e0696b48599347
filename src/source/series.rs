//! Binlog names, and the choice of one series among the files of a folder.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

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
        let (_, digits) =
            name.rsplit_once('.').filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
        Some(Self { name: name.to_owned(), number: digits.parse::<u32>().ok()?.into() })
    }

    pub fn stem(&self) -> &str {
        self.name.rsplit_once('.').map_or(&self.name, |(stem, _)| stem)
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

/// A log and the name of its file.
pub type Member = (BinlogName, String);

pub struct Choice<'a> {
    pub folder: &'a str,
    pub basename: Option<&'a str>,
    pub saved: Option<&'a BinlogName>,
}

impl Choice<'_> {
    /// The series in order. Files are opened, by `is_binlog`, only if neither the setting nor the saved position
    /// says which series it is.
    pub fn among(
        &self,
        file_names: Vec<String>,
        mut is_binlog: impl FnMut(&str) -> Result<bool>,
    ) -> Result<Vec<Member>> {
        let folder = self.folder;
        if let Some(name) = file_names.iter().find(|name| name.ends_with(".ibb") && self.basename.is_none()) {
            return Err(Error::lasting(format!("{folder}/{name} {}", crate::binlog::format::INNODB_REFUSAL)));
        }
        let mut all: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        for (log, file) in file_names.into_iter().filter_map(|file| Some((BinlogName::parse(&file)?, file))) {
            all.entry(log.stem().to_owned()).or_default().push((log, file));
        }
        for members in all.values_mut() {
            // While a file is being archived both are there, and the plain one, with the shorter name, is whole.
            members.sort_by_key(|(log, file)| (log.number, file.len()));
            members.dedup_by_key(|(log, _)| log.number);
        }
        if let Some(members) = self.basename.or(self.saved.map(BinlogName::stem)).and_then(|stem| all.remove(stem)) {
            return Ok(members);
        }

        let (mut found, mut unreadable) = (Vec::new(), None);
        for (stem, members) in &all {
            match members.iter().take(3).map(|(_, file)| is_binlog(file)).find(|answer| !matches!(answer, Ok(false))) {
                Some(Err(error)) if unreadable.is_none() || stem.contains("bin") => unreadable = Some(error),
                Some(Ok(_)) => found.push(stem.as_str()),
                _ => {}
            }
        }
        match (self.basename, found.as_slice(), unreadable) {
            (_, [], Some(error)) => Err(error),
            // A file with a binlog's name and no magic number is to be refused by name, not overlooked.
            (None, [], None) => Ok(all
                .into_iter()
                .find(|(stem, _)| stem.ends_with("bin") || stem.ends_with("binlog"))
                .unwrap_or_default()
                .1),
            (Some(_), [], None) => Ok(Vec::new()),
            (None, [only], _) => Ok(all[*only].clone()),
            (None, several, _) => Err(Error::usage(format!(
                "{folder} holds several series of logs ({}); set BINLOG_BASENAME to the one to read",
                several.join(", ")
            ))),
            (Some(wanted), others, _) => Err(Error::usage(format!(
                "BINLOG_BASENAME is {wanted}, but the logs in {folder} are named {}",
                others.join(", ")
            ))),
        }
    }
}
