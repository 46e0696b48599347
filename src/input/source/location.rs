//! Where the binlogs are, and the source that reads them there.

use std::path::{Path, PathBuf};

use super::contract::{Listing, Source};
use super::file_error::file_error;
use super::shared::SharedSource;
use super::{SpoolSettings, folder, server, sftp};
use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::base::files::folder_of;
use crate::binlog::position::BinlogName;

const CHECK_SOURCE_FOLDER: Remedy = Remedy::new("Is BINLOG_SOURCE mounted, and is it the folder of log_bin_basename?");

#[derive(Clone)]
pub enum Location {
    Folder(PathBuf),
    /// Files that were named one by one.
    Files(folder::NamedFiles),
    Sftp(sftp::Settings),
    Server(server::Settings),
}

/// All it takes to open a source.
#[derive(Clone)]
pub struct SourceSettings {
    pub location: Location,
    /// Chooses among several series in one folder.
    pub basename: Option<String>,
    pub spool: SpoolSettings,
    /// A source that is open already, which opening then gives.
    pub shared: Option<SharedSource>,
}

impl SourceSettings {
    pub fn local(location: Location) -> Self {
        Self { location, basename: None, spool: SpoolSettings::default(), shared: None }
    }

    /// Sorts the paths of a command line into series: each folder is one, and so are files that share a base name.
    pub fn of_paths(paths: &[PathBuf], basename: Option<&str>) -> Result<Vec<Self>> {
        let mut locations = Vec::new();
        for path in paths {
            if std::fs::metadata(path).map_err(|error| file_error(path, &error))?.is_dir() {
                locations.push(Location::Folder(path.clone()));
            } else {
                add_file(&mut locations, path);
            }
        }
        let source = |location| Self { basename: basename.map(str::to_owned), ..Self::local(location) };
        Ok(locations.into_iter().map(source).collect())
    }

    /// The same source, but with all of its series where single files were named.
    pub fn whole_series(&self) -> Self {
        let Location::Files(files) = &self.location else { return self.clone() };
        let Some((log, path)) = files.first() else { return self.clone() };
        Self {
            location: Location::Folder(folder_of(path).to_owned()),
            basename: Some(log.stem().to_owned()),
            ..self.clone()
        }
    }

    /// The source's name in messages.
    pub fn describe(&self) -> String {
        match &self.location {
            Location::Folder(path) => path.display().to_string(),
            Location::Files(_) => "the given files".into(),
            Location::Sftp(settings) => settings.url(""),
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
        if matches!(self.location, Location::Folder(_) | Location::Files(_)) {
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
        let basename = self.basename.clone();
        let spool = self.spool.clone();
        match self.location.clone() {
            Location::Folder(path) => Box::new(folder::Folder::new(Some(path), Vec::new(), basename, spool.folder)),
            Location::Files(files) => Box::new(folder::Folder::new(None, files, basename, spool.folder)),
            Location::Sftp(settings) => Box::new(sftp::Sftp::new(settings, basename, spool)),
            Location::Server(settings) => Box::new(server::ServerSource::new(settings, spool)),
        }
    }
}

/// Puts a file into the first series that has its base name and lacks its number, or into a new one.
fn add_file(locations: &mut Vec<Location>, path: &Path) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let log = BinlogName::parse(&name).unwrap_or_else(|| BinlogName { name: name.into_owned(), number: 0 });
    for location in locations.iter_mut() {
        if let Location::Files(files) = location
            && files.iter().all(|(known, _)| known.stem() == log.stem() && known.number != log.number)
        {
            let index = files.partition_point(|(known, _)| known.number < log.number);
            files.insert(index, (log, path.to_owned()));
            return;
        }
    }
    locations.push(Location::Files(vec![(log, path.to_owned())]));
}
