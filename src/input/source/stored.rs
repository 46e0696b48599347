//! How a log lies in a storage: as one file, or as the parts that an archiver has made of it so far.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::binlog::position::BinlogName;
use crate::input::storage::tree::{self, PARTS_SUFFIX};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredLog {
    pub log: BinlogName,
    /// That of its file, or of the folder of its parts.
    pub path: String,
    /// The offsets that each part holds. They follow each other from 0 on. It is empty for a whole file.
    pub parts: Vec<Range<u64>>,
}

impl StoredLog {
    /// A file whose name is not that of a log gets the number 0.
    pub fn of_file(path: &str) -> Self {
        let name = tree::split(path).1;
        let log = BinlogName::parse(name).or_else(|| Some(of_percona(name)?.1));
        Self {
            log: log.unwrap_or_else(|| BinlogName { name: name.to_owned(), number: 0 }),
            path: path.to_owned(),
            parts: Vec::new(),
        }
    }

    pub fn folder(&self) -> &str {
        tree::split(&self.path).0
    }

    pub fn file_name(&self) -> &str {
        tree::split(&self.path).1
    }

    /// Whether its name says that it is neither compressed nor in parts.
    pub fn is_plain(&self) -> bool {
        self.file_name() == self.log.name
    }

    /// Its path with no suffix. The paths of all that belongs to it begin so.
    pub fn bare_path(&self) -> String {
        let name = if self.file_name().starts_with(&self.log.name) { &self.log.name } else { self.file_name() };
        tree::join(self.folder(), name)
    }

    pub fn index_path(&self) -> String {
        format!("{}.index.json", self.bare_path())
    }

    /// The names sort in the parts' order, so that `cat` can join them.
    pub fn part_path(&self, part: &Range<u64>) -> String {
        format!("{}{PARTS_SUFFIX}/{:013}-{:013}.zst", self.bare_path(), part.start, part.end)
    }

    /// Of the forms that one folder has of a log, the least is read, unless a later one is fuller. While a file is being
    /// compressed both are there, and the plain one, with the shorter name, is whole.
    fn rank(&self) -> impl Ord {
        (!self.log.is_readable_as(self.file_name()), !self.parts.is_empty(), self.path.len())
    }
}

/// The logs among a storage's files. They are in the order of their folders, then of their series, then of their age.
pub fn logs_among(paths: &[String]) -> Vec<StoredLog> {
    let mut parts: BTreeMap<&str, Vec<Range<u64>>> = BTreeMap::new();
    let mut logs = Vec::new();
    for path in paths {
        let (folder, name) = tree::split(path);
        if let Some(part) = part_in(path) {
            parts.entry(folder).or_default().push(part);
        } else if let Some((time, log)) = BinlogName::parse(name).map(|log| (0, log)).or_else(|| of_percona(name)) {
            logs.push((time, StoredLog { log, path: path.clone(), parts: Vec::new() }));
        }
    }
    for (path, parts) in parts {
        let name = tree::split(path).1.strip_suffix(PARTS_SUFFIX).and_then(BinlogName::parse);
        let stored = name.map(|log| StoredLog { log, path: path.to_owned(), parts: chain(parts) });
        logs.extend(stored.filter(|stored| !stored.parts.is_empty()).map(|stored| (0, stored)));
    }
    fn place((time, stored): &(u32, StoredLog)) -> (&str, &str, u32, u64) {
        (stored.folder(), stored.log.stem(), *time, stored.log.number)
    }
    logs.sort_by(|a, b| place(a).cmp(&place(b)).then_with(|| a.1.rank().cmp(&b.1.rank())));
    logs.dedup_by(|later, kept| {
        let may_be_fuller = later.1.parts.is_empty() && later.1.log.is_readable_as(later.1.file_name());
        place(later) == place(kept) && later.1.bare_path() == kept.1.bare_path() && !may_be_fuller
    });
    logs.into_iter().map(|(_, stored)| stored).collect()
}

/// The offsets of a part with this path.
pub fn part_in(path: &str) -> Option<Range<u64>> {
    let (folder, name) = tree::split(path);
    let (start, end) = name.strip_suffix(".zst").filter(|_| folder.ends_with(PARTS_SUFFIX))?.split_once('-')?;
    Some(start.parse().ok()?..end.parse().ok()?).filter(|part| !part.is_empty())
}

/// A part that joins others lies beside them for a moment. One behind a hole is kept, so that reading reports the hole.
fn chain(mut parts: Vec<Range<u64>>) -> Vec<Range<u64>> {
    parts.sort_by_key(|part| (part.start, std::cmp::Reverse(part.end)));
    parts.dedup_by(|later, kept| later.end <= kept.end);
    parts
}

/// Percona's operator calls a log `binlog_SECONDS_NUMBER_MD5`.
fn of_percona(name: &str) -> Option<(u32, BinlogName)> {
    let [seconds, number, hash] = name.strip_prefix("binlog_")?.split('_').collect::<Vec<_>>()[..] else { return None };
    let log = BinlogName::parse(&format!("binlog.{:06}", number.parse::<u32>().ok()?))?;
    (hash.len() == 32 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some((seconds.parse().ok()?, log))
}
