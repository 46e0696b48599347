//! Local files: a folder's series, or files named one by one. Archives are unpacked to a temporary file first.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::series::Choice;
use super::{Fetched, FileHeader, Listing, Location, Mapping, Source};
use crate::binlog::format::has_magic;
use crate::error::{Error, Result};
use crate::position::BinlogName;

const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];

pub struct Folder {
    /// `None` when the files were given.
    path: Option<PathBuf>,
    /// In order of their numbers.
    files: Vec<(BinlogName, PathBuf)>,
    basename: Option<String>,
    scratch_folder: PathBuf,
}

impl Folder {
    pub fn new(
        path: Option<PathBuf>,
        files: Vec<(BinlogName, PathBuf)>,
        basename: Option<String>,
        scratch_folder: PathBuf,
    ) -> Self {
        Self { path, files, basename, scratch_folder }
    }

    fn path_of(&self, log: &BinlogName) -> PathBuf {
        let found = self.files.binary_search_by_key(&log.number, |(known, _)| known.number).ok();
        let listed = found.map(|at| &self.files[at]).filter(|(known, _)| known == log).map(|(_, path)| path.clone());
        listed.unwrap_or_else(|| self.path.clone().unwrap_or_default().join(&log.name))
    }

    /// The plain bytes of an archive or a pipe, and what went wrong if they are not all there.
    fn unpack(&self, file: File, path: &Path) -> Result<(File, Option<String>)> {
        let no_room = |error| {
            Error::lasting(format!(
                "cannot unpack {} into {}: {error}; make room there",
                path.display(),
                self.scratch_folder.display()
            ))
        };
        let mut plain = tempfile::tempfile_in(&self.scratch_folder).map_err(no_room)?;
        let mut input = decompressing(file).map_err(|error| file_error(path, &error))?;
        loop {
            let length = match input.fill_buf() {
                Ok([]) => return Ok((plain, None)),
                Ok(bytes) => plain.write_all(bytes).map(|()| bytes.len()).map_err(no_room)?,
                // Only the system's errors have numbers; the others are the decompressor's.
                Err(error) if error.raw_os_error().is_some() => return Err(file_error(path, &error)),
                Err(error) => return Ok((plain, Some(format!("the archive is damaged ({error})")))),
            };
            input.consume(length);
        }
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
            let choice = Choice { folder: &folder.to_string_lossy(), basename: self.basename.as_deref(), saved };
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
        let (mut file, mut complaint) = (File::open(&path).map_err(failed)?, None);
        // The head is read before the length: if it says that the file is closed, the length is final.
        let mut head = read_head(&file).ok();
        if head.as_ref().is_none_or(|head| head.starts_with(GZIP_MAGIC) || head.starts_with(ZSTD_MAGIC)) {
            (file, complaint) = self.unpack(file, &path)?;
            head = Some(read_head(&file).map_err(failed)?);
        }
        let window = Mapping::map(Arc::new(file), from, from).map_err(failed)?;
        Ok(Fetched { head: head.unwrap_or_default(), window: Arc::new(window), reaches_end: true, complaint })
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

/// Reads through gzip or zstd if the file starts with the magic number of either.
pub fn decompressing(file: File) -> io::Result<Box<dyn BufRead>> {
    const BUFFER: usize = 128 << 10;
    let mut input = BufReader::with_capacity(BUFFER, file);
    let start = input.fill_buf()?;
    Ok(if start.starts_with(GZIP_MAGIC) {
        Box::new(BufReader::with_capacity(BUFFER, flate2::bufread::MultiGzDecoder::new(input)))
    } else if start.starts_with(ZSTD_MAGIC) {
        Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::with_buffer(input)?))
    } else {
        Box::new(input)
    })
}

fn is_binlog(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let mut magic = [0; 4];
    let input = File::open(path).and_then(decompressing).map_err(|error| file_error(path, &error));
    Ok(input?.read_exact(&mut magic).is_ok() && has_magic(&magic))
}

/// Sorts the paths of a command line into series: each folder is one, and so are files that share a base name.
pub fn locations(paths: &[PathBuf]) -> Result<Vec<Location>> {
    let mut locations = Vec::new();
    for path in paths {
        if fs::metadata(path).map_err(|error| file_error(path, &error))?.is_dir() {
            locations.push(Location::Folder(path.clone()));
            continue;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let log = BinlogName::parse(&name).unwrap_or_else(|| BinlogName { name: name.into_owned(), number: 0 });
        let series = locations.iter_mut().find_map(|location| match location {
            Location::Files(files)
                if files.iter().all(|(known, _)| known.stem() == log.stem() && known.number != log.number) =>
            {
                Some(files)
            }
            _ => None,
        });
        match series {
            Some(files) => {
                files.insert(files.partition_point(|(known, _)| known.number < log.number), (log, path.clone()))
            }
            None => locations.push(Location::Files(vec![(log, path.clone())])),
        }
    }
    Ok(locations)
}

pub fn file_error(path: &Path, error: &io::Error) -> Error {
    let shown = path.display();
    match error.kind() {
        io::ErrorKind::NotFound => Error::usage(format!(
            "{shown} does not exist; give the folder in which the server writes its binlogs (see log_bin_basename)"
        )),
        io::ErrorKind::NotADirectory => {
            Error::usage(format!("{shown} is not a folder; give the folder that holds the binlogs"))
        }
        io::ErrorKind::PermissionDenied => {
            let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
            let Some((owned, owner)) =
                path.ancestors().find_map(|path| Some((path.display(), fs::metadata(path).ok()?)))
            else {
                return Error::lasting(format!("permission denied on {shown} for uid {uid}"));
            };
            let (group, mode) = (owner.gid(), owner.mode() & 0o777);
            Error::lasting(format!(
                "permission denied on {shown}: binferry runs as uid {uid}, gid {gid}, and {owned} belongs to uid {}, gid \
                 {group}, with mode {mode:04o}. Give binferry that group (`group_add: [\"{group}\"]` in compose, \
                 `--group-add {group}` for docker run, `usermod -aG {group} USER` on a host) and let the group read, or \
                 set BINLOG_SOURCE=server",
                owner.uid()
            ))
        }
        _ => Error::io(format_args!("read {shown}"), error),
    }
}

/// The folder that holds a file; a bare name has an empty parent, which cannot be opened.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
