//! Tars and pipes, which can only be read from their start. They are taken in once, and their logs are then ranges of
//! an open file. A member's path is only ever a name in a listing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::compression::{decompressing, peek};
use super::contract::{Content, Damage, Explained, Storage};
use super::file_error::file_error;
use super::{joined_logs, tree};
use crate::base::error::{Error, ErrorKind, Remedy, Result};

const RAISE_UNPACK_LIMIT: Remedy = Remedy::new("If it is meant to be so large, raise UNPACK_MAX_BYTES");
const BLOCK_BYTES: u64 = 512;
/// A tar that is cut short, and has changed within this time, may still be being written.
const WRITING_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Input {
    /// A tar or a pipe.
    Local(PathBuf),
    Stdin,
    /// A tar or a log.
    Remote(Arc<dyn Storage>, String),
}

#[derive(Clone)]
struct Member {
    file: Arc<File>,
    range: Range<u64>,
}

type Members = BTreeMap<String, Member>;

pub struct Bundle {
    inputs: Vec<Input>,
    most_bytes: u64,
    /// With each input's time of change when it was taken in.
    taken: Mutex<Option<(Vec<Option<SystemTime>>, Members)>>,
}

impl Input {
    fn describe(&self) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Stdin => "standard input".into(),
            Self::Remote(storage, path) => storage.describe(path),
        }
    }

    /// `None` for what cannot be read again.
    fn changed_at(&self) -> Option<SystemTime> {
        let Self::Local(path) = self else { return None };
        path.metadata().ok().filter(|metadata| metadata.is_file())?.modified().ok()
    }

    fn open(&self) -> Result<Content> {
        let name = PathBuf::from(self.describe());
        let failed = move |error: &io::Error| file_error(&name, error);
        match self {
            Self::Local(path) => Ok(Box::new(Explained(File::open(path).map_err(|error| failed(&error))?, failed))),
            Self::Stdin => Ok(Box::new(Explained(io::stdin(), failed))),
            Self::Remote(storage, path) => {
                storage.read(path, 0)?.ok_or_else(|| Error::usage(format!("{} does not exist", self.describe())))
            }
        }
    }

    fn failure(&self, error: io::Error) -> Error {
        let damage = match Damage::behind(error) {
            Ok(damage) => damage,
            Err(error) => return error,
        };
        let is_recent = self.changed_at().is_some_and(|time| time.elapsed().is_ok_and(|age| age < WRITING_TIME));
        let (kind, advice) = match damage {
            Damage::CutShort if is_recent => (ErrorKind::Unavailable, "it may still be being written"),
            _ => (ErrorKind::Lasting, "get a good copy, or unpack what can be saved into a folder and give that"),
        };
        Error::new(kind, format!("{} cannot be read: {damage}; {advice}", self.describe()))
    }
}

fn starts_as_tar(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

/// Whether a local file is a tar in any compression.
pub fn is_tar(path: &Path) -> bool {
    let start = || File::open(path).and_then(decompressing).and_then(|plain| peek(plain, BLOCK_BYTES as usize));
    path.is_file() && start().is_ok_and(|(start, _)| starts_as_tar(&start))
}

impl Bundle {
    /// No input may unpack to more than `most_bytes`.
    pub fn new(inputs: Vec<Input>, most_bytes: u64) -> Self {
        Self { inputs, most_bytes, taken: None.into() }
    }

    /// One file that is open already.
    pub fn of_file(name: &str, file: &File) -> io::Result<Self> {
        let member = Member { range: 0..file.metadata()?.len(), file: Arc::new(file.try_clone()?) };
        Ok(Self { taken: Some((Vec::new(), [(name.to_owned(), member)].into())).into(), ..Self::new(Vec::new(), 0) })
    }

    fn take_in(&self, input: &Input) -> Result<Members> {
        let failed = |error| input.failure(error);
        if let Input::Local(path) = input
            && path.is_file()
            && let (start, _) = peek(input.open()?, BLOCK_BYTES as usize).map_err(failed)?
            && starts_as_tar(&start)
        {
            return members_of_tar(File::open(path).map_err(|error| file_error(path, &error))?).map_err(failed);
        }
        let (start, plain) =
            decompressing(input.open()?).and_then(|plain| peek(plain, BLOCK_BYTES as usize)).map_err(failed)?;
        let stated_bytes =
            starts_as_tar(&start).then(|| tar::Header::from_byte_slice(&start).entry_size().ok()).flatten();
        if stated_bytes.is_some_and(|bytes| bytes > self.most_bytes) {
            return Err(too_large(&input.describe(), self.most_bytes));
        }
        let file = self.copy(input, plain)?;
        if starts_as_tar(&start) {
            return members_of_tar(file).map_err(failed);
        }
        let own_name = if let Input::Remote(_, path) = input { Some(tree::split(path).1) } else { None };
        let logs = joined_logs::split(&file, own_name).map_err(|error| Error::temporary_file(&error))?;
        let file = Arc::new(file);
        Ok(logs.into_iter().map(|(name, range)| (name, Member { file: file.clone(), range })).collect())
    }

    fn copy(&self, input: &Input, mut plain: impl Read) -> Result<File> {
        let no_room = |error| Error::temporary_file(&error);
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let mut buffer = vec![0; 1 << 20];
        let mut total = 0;
        while let length @ 1.. = plain.read(&mut buffer).map_err(|error| input.failure(error))? {
            total += length as u64;
            if total > self.most_bytes {
                return Err(too_large(&input.describe(), self.most_bytes));
            }
            file.write_all(&buffer[..length]).map_err(no_room)?;
        }
        Ok(file)
    }

    fn member(&self, path: &str) -> Option<Member> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner).as_ref()?.1.get(path).cloned()
    }
}

pub fn too_large(name: &str, most_bytes: u64) -> Error {
    Error::lasting(format!("{name} unpacks to more than {most_bytes} bytes")).with_remedy(RAISE_UNPACK_LIMIT)
}

fn members_of_tar(mut file: File) -> io::Result<Members> {
    file.rewind()?;
    let (length, file) = (file.metadata()?.len(), Arc::new(file));
    let mut members = Members::new();
    let mut end = 0;
    // A tar ends in blocks of zeros. Without those, members may be missing.
    let require_more =
        |end: u64| if end.saturating_add(BLOCK_BYTES) > length { Err(io::ErrorKind::UnexpectedEof) } else { Ok(()) };
    let mut archive = tar::Archive::new(&*file);
    // Another tar may follow the first.
    archive.set_ignore_zeros(true);
    for entry in archive.entries_with_seek()? {
        let entry = entry.or_else(|error| require_more(end).map_err(io::Error::from).and(Err(error)))?;
        let range = entry.raw_file_position()..entry.raw_file_position().saturating_add(entry.size());
        require_more(range.end)?;
        end = range.end.next_multiple_of(BLOCK_BYTES);
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace(char::is_control, "\u{FFFD}");
        let path = path.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/");
        // macOS adds a hidden file beside each.
        if entry.header().entry_type().is_file() && !tree::split(&path).1.starts_with("._") {
            let path = if members.contains_key(&path) { format!("{:015}/{path}", range.start) } else { path };
            members.insert(path, Member { file: file.clone(), range });
        }
    }
    require_more(end)?;
    Ok(members)
}

impl Storage for Bundle {
    fn list(&self, _fresh_from: Option<&str>) -> Result<Vec<String>> {
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let times: Vec<_> = self.inputs.iter().map(Input::changed_at).collect();
        if taken.as_ref().is_none_or(|(taken_at, _)| *taken_at != times) {
            let mut all = Members::new();
            for (number, input) in (1..).zip(&self.inputs) {
                // Each of several gets a folder, as their members may have the same paths.
                let folder = if self.inputs.len() > 1 { format!("part {number:04}") } else { String::new() };
                all.extend(self.take_in(input)?.into_iter().map(|(path, member)| (tree::join(&folder, &path), member)));
            }
            *taken = Some((times, all));
        }
        Ok(taken.iter().flat_map(|(_, members)| members.keys().cloned()).collect())
    }

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.member(path).map_or(0, |member| member.range.end - member.range.start))
    }

    fn read(&self, path: &str, from: u64) -> Result<Option<Content>> {
        let Some(mut member) = self.member(path) else { return Ok(None) };
        member.range.start = member.range.start.saturating_add(from).min(member.range.end);
        let name = PathBuf::from(self.describe(path));
        Ok(Some(Box::new(Explained(member, move |error: &io::Error| file_error(&name, error)))))
    }

    fn describe(&self, path: &str) -> String {
        match (&self.inputs[..], path) {
            ([only], "") => only.describe(),
            ([only], _) => format!("{path} in {}", only.describe()),
            (_, "") => "the given files".into(),
            _ => path.into(),
        }
    }

    fn create(&self, _path: &str, _content: &File) -> Result<bool> {
        Err(Error::usage(format!("{} cannot be written to; give a folder", self.describe(""))))
    }

    fn remove(&self, _path: &str) -> Result<()> {
        Err(Error::usage(format!("nothing can be removed from {}; give a folder", self.describe(""))))
    }
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let length = self.file.read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += length as u64;
        Ok(length)
    }
}
