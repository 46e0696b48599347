//! The store in a folder: a private file for each blob, under a lock that the kernel releases when its process ends.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::contract::{Content, SharedStore, StateStore, Writer};
use super::failure::cannot_write;
use crate::base::error::{Error, Remedy, Result};
use crate::base::files::{sync_folder_of, try_folder};

const USE_OWN_CLIENT_ID: Remedy = Remedy::new("Wait for it to end, or give this one its own CLIENT_ID");

pub struct FolderStore(PathBuf);

struct FolderWriter {
    folder: PathBuf,
    /// The files and folders that have changed since the last sync.
    unsynced: Mutex<BTreeSet<PathBuf>>,
    _lock: File,
}

impl FolderStore {
    pub fn at(folder: PathBuf) -> SharedStore {
        Arc::new(Self(folder))
    }

    pub fn open(url: &url::Url, client: &str) -> Result<SharedStore, String> {
        let folder = url.to_file_path().map_err(|()| "expected file:///path")?;
        Ok(Self::at(folder.join(client)))
    }

    /// Fails if root would leave files in another user's state, which that user could then not read.
    fn require_owner(&self) -> Result<()> {
        let Ok(owner) = fs::metadata(self.0.join("lock")).map(|lock| lock.uid()) else { return Ok(()) };
        // A network file system can give root's files to another user.
        let new_file = || tempfile::tempfile_in(&self.0).and_then(|file| file.metadata());
        if owner == 0 || !new_file().is_ok_and(|new| new.uid() == 0) {
            return Ok(());
        }
        let problem =
            format!("the state in {} belongs to uid {owner}, who could not read what root writes", self.describe());
        Err(Error::usage(problem).with_remedy(run_as_owner(owner)))
    }
}

impl StateStore for FolderStore {
    fn describe(&self) -> String {
        self.0.display().to_string()
    }

    fn take(&self) -> Result<Box<dyn Writer>> {
        self.require_owner()?;
        let lock_path = self.0.join("lock");
        let lock = create_folder(&self.0).and_then(|()| private().open(&lock_path));
        let lock = lock.map_err(|error| cannot_write(self.0.display(), &error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::unavailable(format!("another binferry is running on the state in {}", self.describe()))
                    .with_remedy(USE_OWN_CLIENT_ID)
            }
            TryLockError::Error(error) => cannot_write(lock_path.display(), &error),
        })?;
        Ok(Box::new(FolderWriter { folder: self.0.clone(), unsynced: Mutex::default(), _lock: lock }))
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(File::open(self.0.join(name))?))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.0.join(folder)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn add_request(&self, name: &str, content: &[u8]) -> Result<bool> {
        self.require_owner()?;
        let folder = self.0.join("requests");
        let lock =
            create_folder(&folder).and_then(|()| File::open(&folder)).and_then(|file| file.lock().map(|()| file));
        let _lock = lock.map_err(|error| cannot_write(folder.display(), &error))?;
        let path = self.0.join(name);
        if path.exists() {
            return Ok(false);
        }
        replace(&path, &mut |out| out.write_all(content)).map_err(|error| cannot_write(path.display(), &error))?;
        Ok(true)
    }

    fn remove_request(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        if remove(&path)? { sync_folder_of(&path) } else { Ok(()) }
    }

    fn try_writing(&self) -> Result<()> {
        self.require_owner()?;
        let existing = self.0.ancestors().find(|path| path.is_dir()).unwrap_or(".".as_ref());
        try_folder(existing).map_err(|error| {
            Error::usage(format!(
                "cannot write in {}: {error}; STATE_DIR must be a folder with room that binferry can write",
                existing.display()
            ))
        })
    }

    fn local_folder(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

impl FolderWriter {
    fn unsynced(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.unsynced.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path_to_write(&self, name: &str) -> io::Result<PathBuf> {
        if let Some((subfolder, _)) = name.split_once('/') {
            create_folder(&self.folder.join(subfolder))?;
        }
        Ok(self.folder.join(name))
    }
}

impl Writer for FolderWriter {
    fn replace(&self, name: &str, content: Content) -> io::Result<()> {
        replace(&self.path_to_write(name)?, content)
    }

    fn write_from(&self, name: &str, offset: u64, content: Content) -> io::Result<()> {
        let path = self.path_to_write(name)?;
        let mut file = private().open(&path)?;
        file.set_len(offset)?;
        file.seek(SeekFrom::Start(offset))?;
        fill(&file, content)?;
        let mut unsynced = self.unsynced();
        unsynced.extend(path.parent().filter(|_| offset == 0).map(Path::to_owned));
        unsynced.insert(path);
        Ok(())
    }

    /// A folder comes after its files.
    fn sync(&self) -> io::Result<()> {
        std::mem::take(&mut *self.unsynced()).iter().rev().try_for_each(|path| File::open(path)?.sync_all())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.folder.join(name);
        self.unsynced().remove(&path);
        remove(&path).map(drop)
    }
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

fn fill(file: &File, content: Content) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    content(&mut out)?;
    out.flush()
}

/// The content is synced before the rename, so the name never points at less. The folder is synced after it, so the
/// rename itself is kept.
fn replace(path: &Path, content: Content) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let file = private().truncate(true).open(&temporary)?;
    if let Err(error) = fill(&file, content).and_then(|()| file.sync_all()) {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }
    fs::rename(&temporary, path)?;
    sync_folder_of(path)
}

/// Returns whether it was there.
fn remove(path: &Path) -> io::Result<bool> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true),
    }
}

fn run_as_owner(uid: u32) -> Remedy {
    format!("Run binferry as the state's owner, as with sudo -u '#{uid}', or change that with chown -R").into()
}
