//! The choice of one series among the files of a folder.

use std::collections::BTreeMap;

use super::stored::StoredLog;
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
    pub members: Vec<StoredLog>,
    /// The last file of each other series that the server may have gone on in.
    pub others: Vec<StoredLog>,
}

pub struct SeriesChoice<'a> {
    pub folder: &'a str,
    pub basename: Option<&'a str>,
    pub saved: Option<&'a BinlogName>,
}

type BySeries = BTreeMap<String, Vec<StoredLog>>;

fn by_series(logs: Vec<StoredLog>) -> BySeries {
    let mut all = BySeries::new();
    for stored in logs {
        all.entry(stored.log.stem().to_owned()).or_default().push(stored);
    }
    all
}

impl SeriesChoice<'_> {
    /// For the logs of one folder. Files are opened, by `is_binlog`, only if neither the setting nor the saved position
    /// says which series it is. `innodb_log` is the newest InnoDB-based log beside them.
    pub fn among(
        &self,
        logs: Vec<StoredLog>,
        innodb_log: Option<&String>,
        is_binlog: impl FnMut(&StoredLog) -> Result<bool>,
    ) -> Result<Chosen> {
        let mut all = by_series(logs);
        let wanted = self.basename.or(self.saved.map(BinlogName::stem));
        if let Some(members) = wanted.and_then(|stem| all.remove(stem)) {
            // A base name that was given rules out the other series, but not a change of the kind of log.
            let last_files = all.into_values().filter_map(|mut members| members.pop());
            let mut others: Vec<_> = last_files.filter(|_| self.basename.is_none()).collect();
            others.extend(innodb_log.map(|name| StoredLog::of_file(name)));
            return Ok(Chosen { members, others });
        }
        if let Some(name) = innodb_log {
            return Err(innodb_refusal(&format!("{}/{name}", self.folder)));
        }
        Ok(Chosen { members: self.by_content(all, is_binlog)?, others: Vec::new() })
    }

    /// For a tree of folders, in which several series are those of several servers. It keeps the order of the logs.
    pub fn all_servers(
        &self,
        logs: &mut Vec<StoredLog>,
        mut is_binlog: impl FnMut(&StoredLog) -> Result<bool>,
    ) -> Result<()> {
        let mut all = by_series(logs.clone());
        let mut stems = Vec::new();
        for (stem, members) in &all {
            // A relay log repeats another server's changes under other positions.
            let is_wanted = self.basename.map_or(all.len() == 1 || !stem.contains("relay"), |wanted| wanted == stem);
            if is_wanted && (all.len() == 1 || has_binlogs_name(stem) || is_binlog(&members[0])?) {
                stems.push(stem.clone());
            }
        }
        if stems.is_empty() {
            all.retain(|stem, _| Some(stem.as_str()) != self.basename);
            stems.extend(self.by_content(all, is_binlog)?.first().map(|stored| stored.log.stem().to_owned()));
        }
        logs.retain(|stored| stems.iter().any(|stem| stem == stored.log.stem()));
        Ok(())
    }

    fn by_content(
        &self,
        all: BySeries,
        mut is_binlog: impl FnMut(&StoredLog) -> Result<bool>,
    ) -> Result<Vec<StoredLog>> {
        let folder = self.folder;
        let mut found = Vec::new();
        let mut unreadable = None;
        for (stem, members) in &all {
            match members.iter().take(3).map(&mut is_binlog).find(|answer| !matches!(answer, Ok(false))) {
                Some(Err(error)) if unreadable.is_none() || stem.contains("bin") => unreadable = Some(error),
                Some(Ok(_)) => found.push(stem.as_str()),
                _ => {}
            }
        }
        match (self.basename, found.as_slice(), unreadable) {
            (_, [], Some(error)) => Err(error),
            // A file with a binlog's name and no magic number is to be refused by name, not overlooked.
            (None, [], None) => Ok(all.into_iter().find(|(stem, _)| has_binlogs_name(stem)).unwrap_or_default().1),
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

fn has_binlogs_name(stem: &str) -> bool {
    stem.ends_with("bin") || stem.ends_with("binlog")
}
