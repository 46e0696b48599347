//! Requests for loads: a file for each, in the state folder. They are written without the lock, beside a running poller.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::disk;
use super::loads::{Request, RequestId};
use crate::base::error::Result;

#[derive(Clone)]
pub struct RequestFolder(PathBuf);

impl RequestFolder {
    pub fn of(state_folder: &Path) -> Self {
        Self(state_folder.join("requests"))
    }

    fn path(&self, number: u64) -> PathBuf {
        self.0.join(format!("{number}.json"))
    }

    /// Gives the request its id. That is the time, so it is never used twice, even once its file has gone.
    pub fn add(&self, mut request: Request) -> Result<RequestId> {
        self.0.parent().map_or(Ok(()), disk::require_owner)?;
        disk::create_folder(&self.0).map_err(|error| disk::unwritable(&self.0, &error))?;
        let lock = fs::File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        let _lock = lock.map_err(|error| disk::unwritable(&self.0, &error))?;
        let mut number = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        while self.has(number) {
            number += 1;
        }
        request.id = RequestId::File(number);
        let path = self.path(number);
        disk::replace(&path, |out| Ok(serde_json::to_writer_pretty(out, &request)?))
            .map_err(|error| disk::unwritable(&path, &error))?;
        Ok(request.id)
    }

    pub fn has(&self, number: u64) -> bool {
        self.path(number).exists()
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<Request>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read
                .and_then(Iterator::collect::<io::Result<Vec<_>>>)
                .map_err(|error| disk::unreadable(&self.0, &error))?,
        };
        let number_of = |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok();
        let mut numbers: Vec<u64> = entries.iter().filter_map(number_of).collect();
        numbers.sort_unstable();
        let mut requests = Vec::new();
        for path in numbers.into_iter().map(|number| self.path(number)) {
            match fs::read(&path) {
                Ok(text) => requests.push(serde_json::from_slice(&text).map_err(|error| disk::damaged(&path, error))?),
                // It was cancelled just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(disk::unreadable(&path, &error)),
            }
        }
        Ok(requests)
    }

    pub fn remove(&self, number: u64) -> Result<()> {
        let path = self.path(number);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed
                .and_then(|()| crate::base::files::sync_folder_of(&path))
                .map_err(|error| disk::unwritable(&path, &error)),
        }
    }
}
