//! Local files: a folder's series, or files named one by one. Archives are unpacked to a temporary file first.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::archive::{decompressing, is_archive, unpack};
use super::file_error::file_error;
use super::series::SeriesChoice;
use super::{Fetched, FileHeader, Listing, Mapping, Source};
use crate::base::error::{Error, Result};
use crate::binlog::format::has_magic;
use crate::binlog::position::BinlogName;

pub struct Folder {
    /// `None` when the files were given.
    path: Option<PathBuf>,
    files: NamedFiles,
    basename: Option<String>,
    scratch_folder: PathBuf,
}

impl Folder {
    pub fn new(path: Option<PathBuf>, files: NamedFiles, basename: Option<String>, scratch_folder: PathBuf) -> Self {
        Self { path, files, basename, scratch_folder }
    }

    fn path_of(&self, log: &BinlogName) -> PathBuf {
        let found = self.files.binary_search_by_key(&log.number, |(known, _)| known.number).ok();
        let listed =
            found.map(|index| &self.files[index]).filter(|(known, _)| known == log).map(|(_, path)| path.clone());
        listed.unwrap_or_else(|| self.path.clone().unwrap_or_default().join(&log.name))
    }
}

impl Source for Folder {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        let mut others = Vec::new();
        if let Some(folder) = &self.path {
            let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(|error| {
                // A folder that has been listed is no mistyped setting, and a mount can come back.
                if self.files.is_empty() {
                    return file_error(folder, &error);
                }
                Error::unavailable(format!("{} cannot be listed any more: {error}", folder.display()))
            })?;
            let files = entries.into_iter().filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let names = files.filter_map(|entry| entry.file_name().into_string().ok()).collect();
            let choice = SeriesChoice { folder: &folder.to_string_lossy(), basename: self.basename.as_deref(), saved };
            let chosen = choice.among(names, |name| is_binlog(&folder.join(name)))?;
            others = chosen.others;
            self.files = chosen.members.into_iter().map(|(log, name)| (log, folder.join(name))).collect();
        }
        let newest_size = match self.files.last() {
            Some((log, path)) if path.ends_with(&log.name) && self.path.is_some() => self.size(&log.clone())?,
            _ => u64::MAX,
        };
        Ok(Listing { logs: self.files.iter().map(|(log, _)| log.clone()).collect(), newest_size, others })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, _beyond: u64) -> Result<Fetched> {
        let path = self.path_of(log);
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound if self.path.is_some() => {
                Error::unavailable(format!("{} went away after it was listed", path.display()))
            }
            _ => file_error(&path, &error),
        };
        let mut file = File::open(&path).map_err(failed)?;
        let mut damage = None;
        // The head is read before the length: if it says that the file is closed, the length is final.
        let mut head = read_head(&file).ok();
        // A pipe has no head to read.
        if head.as_deref().is_none_or(is_archive) {
            let unpacked = unpack(file, &path, &self.scratch_folder)?;
            file = unpacked.file;
            damage = unpacked.damage;
            head = Some(read_head(&file).map_err(failed)?);
        }
        let mapping = Mapping::map(Arc::new(file), from, from).map_err(failed)?;
        Ok(Fetched { head: head.unwrap_or_default(), mapping: Arc::new(mapping), reaches_end: true, damage })
    }

    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        let path = self.path_of(log);
        match File::open(&path).and_then(|file| read_head(&file)) {
            // A file under an archive's name is not found, and no server is writing to it.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                Ok(Vec::new())
            }
            read => read.map_err(|error| file_error(&path, &error)),
        }
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        let path = self.path_of(log);
        match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            found => found.map(|metadata| metadata.len()).map_err(|error| file_error(&path, &error)),
        }
    }

    fn describe(&self, log: &BinlogName) -> String {
        self.path_of(log).display().to_string()
    }
}

fn read_head(file: &File) -> io::Result<Vec<u8>> {
    let mut head = vec![0; FileHeader::LEN];
    let length = file.read_at(&mut head, 0)?;
    head.truncate(length);
    Ok(head)
}

fn is_binlog(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let mut magic = [0; 4];
    let input = File::open(path).and_then(decompressing).map_err(|error| file_error(path, &error));
    Ok(input?.read_exact(&mut magic).is_ok() && has_magic(&magic))
}

/// Local files that were named one by one, in the order of their numbers.
pub type NamedFiles = Vec<(BinlogName, PathBuf)>;
