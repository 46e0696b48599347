//! The files of a dump that is a folder, and the pieces of the script that they make.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use super::delimited::Delimited;
use super::flaw::{flaw, in_file};
use crate::input::storage::compression::decompressing;
use crate::schema::sql::quote_identifier;

pub enum Piece {
    Text(Vec<u8>),
    Script(PathBuf),
    Rows(PathBuf, Delimited),
}

impl Piece {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into().into_bytes())
    }

    pub fn using(database: &str) -> Self {
        Self::text(format!("USE {};", quote_identifier(database)))
    }

    /// It says that the table before it has all its rows, which follow in this charset.
    pub fn before_rows(charset: &str) -> Self {
        Self::text(format!(
            "-- Dumping data for table\nSET NAMES {charset};\nSET SQL_MODE='NO_AUTO_VALUE_ON_ZERO', FOREIGN_KEY_CHECKS=0;"
        ))
    }

    /// As the lines that a dump has for them. Either may be empty.
    pub fn place(log: &str, offset: &str, gtids: &str) -> Self {
        let gtids: String = gtids.replace("\\n", "").split_whitespace().collect();
        let variable = if gtids.contains(':') { "@@GLOBAL.GTID_PURGED" } else { "GLOBAL gtid_slave_pos" };
        Self::text(format!(
            "-- CHANGE MASTER TO MASTER_LOG_FILE='{log}', MASTER_LOG_POS={offset};\n-- SET {variable}='{gtids}';"
        ))
    }

    pub fn in_utc() -> Self {
        Self::text("SET TIME_ZONE='+00:00';")
    }
}

pub fn open_file(path: &Path) -> io::Result<Box<dyn BufRead>> {
    File::open(path).and_then(decompressing).map_err(|error| in_file(path, error))
}

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_file(path)?.read_to_end(&mut bytes).map_err(|error| in_file(path, error))?;
    Ok(bytes)
}

pub struct Folder {
    /// By their names without the ending of a compression.
    pub files: BTreeMap<String, PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Folder {
    pub fn list(path: &Path) -> io::Result<Self> {
        let mut folder = Self { files: BTreeMap::new(), folders: Vec::new() };
        for entry in path.read_dir()? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if path.is_dir() {
                folder.folders.push(path);
            } else if !name.starts_with("._") {
                let plain = [".gz", ".zst", ".xz", ".bz2", ".lz4"].iter().find_map(|ending| name.strip_suffix(ending));
                folder.files.insert(plain.unwrap_or(&name).to_owned(), path);
            }
        }
        folder.folders.sort();
        Ok(folder)
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_file(self.files.get(name).ok_or_else(|| flaw(format!("its file {name} is missing")))?)
    }

    /// The files whose names start so, each with the rest of its name.
    pub fn starting<'a>(&'a self, start: &'a str) -> impl Iterator<Item = (&'a str, &'a PathBuf)> {
        self.files.range(start.to_owned()..).map_while(move |(name, path)| Some((name.strip_prefix(start)?, path)))
    }

    /// The names of the files that end so, without that.
    pub fn ending<'a>(&'a self, end: &'a str) -> impl Iterator<Item = &'a str> {
        self.files.keys().filter_map(move |name| name.strip_suffix(end))
    }
}
