//! Which folders below a storage's root are looked into.

use crate::base::error::Result;
use crate::binlog::position::BinlogName;

/// Ends the name of the folder that holds an open log's parts.
pub const PARTS_SUFFIX: &str = ".parts";
const HISTORY_PREFIX: &str = "history-";
const MOST_LEVELS: usize = 8;

/// What the files at the root say about its folders.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The root is a server's data folder, whose folders are databases.
    RootOnly,
    /// The root has logs, so only a folder that is named as a part of an archive belongs to them.
    Archives,
    All,
}

impl Scope {
    pub fn of<'a>(root_files: impl Iterator<Item = &'a str> + Clone) -> Self {
        if root_files.clone().any(|name| name == "ibdata1") {
            Self::RootOnly
        } else if root_files.clone().any(|name| BinlogName::parse(name).is_some()) {
            Self::Archives
        } else {
            Self::All
        }
    }

    /// For a folder at the root.
    pub fn takes(self, folder: &str) -> bool {
        match self {
            Self::RootOnly => false,
            Self::Archives => is_dated(folder) || folder.ends_with(PARTS_SUFFIX) || history_of(folder).is_some(),
            Self::All => true,
        }
    }
}

/// As `2026/01/31` or `20260131-2330`.
pub fn is_dated(folder: &str) -> bool {
    folder.starts_with(|first: char| first.is_ascii_digit())
        && folder.bytes().all(|byte| byte.is_ascii_digit() || b"-_/.:TZ".contains(&byte))
}

/// The first history of an archive lies at its root.
pub fn folder_of_history(number: u32) -> String {
    if number == 1 { String::new() } else { format!("{HISTORY_PREFIX}{number}") }
}

pub fn history_of(folder: &str) -> Option<u32> {
    folder.rsplit('/').next()?.strip_prefix(HISTORY_PREFIX)?.parse().ok()
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The folder and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Leaves of a whole listing what a walk would have found.
#[cfg(feature = "s3")]
pub(super) fn prune(paths: &mut Vec<String>) {
    let scope = Scope::of(paths.iter().map(String::as_str).filter(|path| !path.contains('/')));
    paths.retain(|path| path.split_once('/').is_none_or(|(folder, _)| scope.takes(folder)));
}

/// The names in one folder.
#[derive(Default)]
pub(super) struct Names {
    pub files: Vec<String>,
    pub folders: Vec<String>,
}

/// `read` gives nothing for a folder below the root that has gone.
pub(super) fn walk(folder: &str, read: &mut dyn FnMut(&str) -> Result<Names>) -> Result<Vec<String>> {
    let Names { mut files, mut folders } = read(folder)?;
    let scope = if folder.is_empty() { Scope::of(files.iter().map(String::as_str)) } else { Scope::All };
    let is_deep = folder.split('/').count() >= MOST_LEVELS;
    folders.retain(|name| !is_deep && !name.starts_with('.') && name != "lost+found" && scope.takes(name));
    let mut paths = Vec::new();
    for name in &folders {
        paths.extend(walk(&join(folder, name), read)?);
    }
    // An archiver may have put the whole log in the place of its parts meanwhile.
    if folders.iter().any(|name| name.ends_with(PARTS_SUFFIX)) {
        files = read(folder)?.files;
    }
    paths.extend(files.iter().map(|name| join(folder, name)));
    Ok(paths)
}
