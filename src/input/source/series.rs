//! The choice of one series among the files of a folder.

use std::collections::BTreeMap;

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::INNODB_REFUSAL;
use crate::binlog::position::BinlogName;

const CHOOSE_SERIES: Remedy = Remedy::new("Set BINLOG_BASENAME to the one to read");

/// Why a file that has an InnoDB-based binlog's name is not read.
pub fn innodb_refusal(name: &str) -> Error {
    Error::lasting(format!("{name} {INNODB_REFUSAL}"))
}

pub fn is_innodb_log(file_name: &str) -> bool {
    file_name.ends_with(".ibb")
}

pub struct Chosen {
    /// In the order of their numbers.
    pub members: Vec<Member>,
    /// The last file of each other series that the server may have gone on in.
    pub others: Vec<BinlogName>,
}

/// A log and the name of its file.
pub type Member = (BinlogName, String);

pub struct SeriesChoice<'a> {
    pub folder: &'a str,
    pub basename: Option<&'a str>,
    pub saved: Option<&'a BinlogName>,
}

impl SeriesChoice<'_> {
    /// The series in order. Files are opened, by `is_binlog`, only if neither the setting nor the saved position
    /// says which series it is.
    pub fn among(&self, file_names: Vec<String>, is_binlog: impl FnMut(&str) -> Result<bool>) -> Result<Chosen> {
        let innodb_log = file_names.iter().filter(|name| is_innodb_log(name)).max().cloned();
        let mut all: BTreeMap<String, Vec<Member>> = BTreeMap::new();
        for (log, file) in file_names.into_iter().filter_map(|file| Some((BinlogName::parse(&file)?, file))) {
            all.entry(log.stem().to_owned()).or_default().push((log, file));
        }
        for members in all.values_mut() {
            // While a file is being archived both are there, and the plain one, with the shorter name, is whole.
            members.sort_by_key(|(log, file)| (log.number, !log.is_readable_as(file), file.len()));
            members.dedup_by_key(|(log, _)| log.number);
        }
        let wanted = self.basename.or(self.saved.map(BinlogName::stem));
        if let Some(members) = wanted.and_then(|stem| all.remove(stem)) {
            // A base name that was given rules out the other series, but not a change of the kind of log.
            let last_files = all.into_values().filter_map(|mut members| members.pop()).map(|(log, _)| log);
            let mut others: Vec<_> = last_files.filter(|_| self.basename.is_none()).collect();
            others.extend(innodb_log.map(|name| BinlogName { name, number: 0 }));
            return Ok(Chosen { members, others });
        }
        if let Some(name) = innodb_log {
            return Err(innodb_refusal(&format!("{}/{name}", self.folder)));
        }
        Ok(Chosen { members: self.by_content(all, is_binlog)?, others: Vec::new() })
    }

    fn by_content(
        &self,
        all: BTreeMap<String, Vec<Member>>,
        mut is_binlog: impl FnMut(&str) -> Result<bool>,
    ) -> Result<Vec<Member>> {
        let folder = self.folder;
        let mut found = Vec::new();
        let mut unreadable = None;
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
            (None, several, _) => {
                let message = format!("{folder} holds several series of logs ({})", several.join(", "));
                Err(Error::usage(message).with_remedy(CHOOSE_SERIES))
            }
            (Some(wanted), others, _) => {
                let message = format!(
                    "the base name {wanted} is given, but the logs in {folder} are named {}",
                    others.join(", ")
                );
                Err(Error::usage(message).with_remedy(CHOOSE_SERIES))
            }
        }
    }
}
