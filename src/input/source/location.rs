//! Where the binlogs are, and the source that reads them there.

use std::path::{Path, PathBuf};

use super::archived::Archived;
use super::contract::{History, Listing, Source};
use super::files::Files;
use super::repository::Repository;
use super::shared::SharedSource;
use super::stored::StoredLog;
use super::{SpoolSettings, server};
use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::base::files::folder_of;
use crate::input::storage::{Bundle, Folder, Input, file_error, is_tar};

const CHECK_SOURCE_FOLDER: Remedy = Remedy::new("Is BINLOG_SOURCE mounted, and is it the folder of log_bin_basename?");

#[derive(Clone)]
pub enum Location {
    Stored(Repository),
    /// Local files that were named one by one, in the order of their numbers.
    Files(Vec<StoredLog>),
    Server(server::Settings),
}

impl Location {
    pub fn folder(path: &Path) -> Self {
        Self::Stored(Repository::new(Folder::new(path.to_owned())))
    }

    /// Sorts the paths of a command line into series: each folder is one, so are files that share a base name, and so
    /// are all tars and pipes together. `-` is standard input.
    pub fn of_paths(paths: &[PathBuf], spool: &SpoolSettings) -> Result<Vec<Self>> {
        let mut locations = Vec::new();
        let mut bundled = Vec::new();
        for path in paths {
            if path == Path::new("-") {
                bundled.push(Input::Stdin);
                continue;
            }
            let metadata = std::fs::metadata(path).map_err(|error| file_error(path, &error))?;
            if metadata.is_dir() {
                locations.push(Self::folder(path));
            } else if !metadata.is_file() || is_tar(path) {
                bundled.push(Input::Local(path.clone()));
            } else {
                add_file(&mut locations, path)?;
            }
        }
        if !bundled.is_empty() {
            locations.insert(0, Self::Stored(Repository::new(Bundle::new(bundled, spool.most_unpacked_bytes))));
        }
        Ok(locations)
    }
}

/// All it takes to open a source.
#[derive(Clone)]
pub struct SourceSettings {
    pub location: Location,
    /// It has the logs that the location no longer has.
    pub archive: Option<Repository>,
    /// Chooses among several series in one folder.
    pub basename: Option<String>,
    /// Chooses among several histories. `None` for the last.
    pub history: Option<History>,
    pub spool: SpoolSettings,
    /// A source that is open already, which opening then gives.
    pub shared: Option<SharedSource>,
}

impl SourceSettings {
    pub fn at(location: Location) -> Self {
        Self { location, archive: None, basename: None, history: None, spool: SpoolSettings::default(), shared: None }
    }

    pub fn in_history(&self, history: &History) -> Self {
        Self { history: Some(history.clone()), ..self.clone() }
    }

    /// The settings of each history, oldest first, for a reader that does not mind their overlap.
    pub fn each_history(&self) -> Result<Vec<Self>> {
        let mut source = self.open();
        let histories = if source.list(None)?.is_partial { source.histories()? } else { Vec::new() };
        Ok(if histories.is_empty() {
            vec![self.clone()]
        } else {
            histories.iter().map(|one| self.in_history(one)).collect()
        })
    }

    /// The same source, but with all of its series where single files were named.
    pub fn whole_series(&self) -> Self {
        let Location::Files(files) = &self.location else { return self.clone() };
        let Some(first) = files.first() else { return self.clone() };
        Self {
            location: Location::folder(folder_of(Path::new(&first.path))),
            basename: Some(first.log.stem().to_owned()),
            ..self.clone()
        }
    }

    /// The source's name in messages.
    pub fn describe(&self) -> String {
        match &self.location {
            Location::Stored(repository) => repository.storage.describe(""),
            Location::Files(files) => match &files[..] {
                [only] => only.path.clone(),
                [first, ..] => format!("the files from {} on", first.path),
                [] => "the given files".into(),
            },
            Location::Server(settings) => format!("the database server {}", settings.address()),
        }
    }

    pub fn require_logs(&self, listing: &Listing) -> Result<()> {
        if listing.logs.is_empty() { Err(self.lack_of_logs(ErrorKind::Lasting)) } else { Ok(()) }
    }

    pub fn lack_of_logs(&self, kind: ErrorKind) -> Error {
        let message = format!("{} holds no binlog, such as mariadb-bin.000001", self.describe());
        Error::new(kind, message).with_remedy(CHECK_SOURCE_FOLDER)
    }

    /// Opens the scan's source, and gives the settings with which to look ahead in it.
    pub fn open_with_lookahead(&self) -> (Box<dyn Source>, Self) {
        let is_local = match &self.location {
            Location::Stored(repository) => !repository.storage.is_remote(),
            Location::Files(_) => true,
            Location::Server(_) => false,
        };
        if is_local {
            return (self.open(), self.clone());
        }
        let source = SharedSource::new(self.open(), self.spool.clone());
        let for_lookahead = Self { shared: Some(source.for_lookahead()), ..self.clone() };
        (Box::new(source), for_lookahead)
    }

    /// Connects to nothing yet.
    pub fn open(&self) -> Box<dyn Source> {
        if let Some(shared) = &self.shared {
            return Box::new(shared.clone());
        }
        let history = self.history.clone().filter(|history| !history.is_live).map(|history| history.id);
        let spool = self.spool.clone();
        let archive = self.archive.clone().map(|archive| Files::new(archive, None, history.clone(), spool.clone()));
        let own: Box<dyn Source> = match self.location.clone() {
            Location::Stored(repository) => {
                Box::new(Files::new(repository, self.basename.clone(), history.clone(), spool))
            }
            Location::Files(logs) => Box::new(Files::picked(Repository::new(Folder::new(PathBuf::new())), logs, spool)),
            Location::Server(settings) => Box::new(server::ServerSource::new(settings, spool)),
        };
        match archive {
            Some(archive) if history.is_some() => Box::new(archive),
            Some(archive) => Box::new(Archived::new(own, archive)),
            None => own,
        }
    }
}

/// Puts a file into the first series that has its base name and lacks its number, or into a new one.
fn add_file(locations: &mut Vec<Location>, path: &Path) -> Result<()> {
    let no_text = || Error::usage(format!("{} has a name that is no UTF-8; give its folder", path.display()));
    let path = path.to_str().ok_or_else(no_text)?;
    let stored = StoredLog::of_file(path);
    for location in locations.iter_mut() {
        if let Location::Files(files) = location
            && files.iter().all(|known| known.log.stem() == stored.log.stem() && known.log.number != stored.log.number)
        {
            files.insert(files.partition_point(|known| known.log.number < stored.log.number), stored);
            return Ok(());
        }
    }
    locations.push(Location::Files(vec![stored]));
    Ok(())
}
