//! A local folder.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::contract::{Content, Explained, Storage, TEMPORARY_PREFIX};
use super::file_error::file_error;
use super::tree::{self, Names};
use crate::base::error::{Error, Result};
use crate::base::files::{folder_of, sync_folder_of};

pub struct Folder {
    root: PathBuf,
    was_listed: AtomicBool,
    /// It is made when its first file is.
    may_be_absent: bool,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, was_listed: false.into(), may_be_absent: false }
    }

    pub fn made_on_demand(root: PathBuf) -> Self {
        Self { may_be_absent: true, ..Self::new(root) }
    }

    fn path_of(&self, path: &str) -> PathBuf {
        if path.is_empty() { self.root.clone() } else { self.root.join(path) }
    }

    fn names_in(&self, folder: &str) -> Result<Names> {
        let path = self.path_of(folder);
        let was_listed = self.was_listed.load(Ordering::Relaxed);
        let may_be_absent = !folder.is_empty() || self.may_be_absent && !was_listed;
        let entries = match fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound && may_be_absent => Vec::new(),
            // A folder that has been listed is no mistyped setting, and a mount can come back.
            Err(error) if was_listed => {
                return Err(Error::unavailable(format!("{} cannot be listed any more: {error}", path.display())));
            }
            Err(error) => return Err(file_error(&path, &error)),
        };
        let mut names = Names::default();
        for entry in entries {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder { &mut names.folders } else { &mut names.files }.extend(entry.file_name().into_string().ok());
        }
        Ok(names)
    }
}

impl Storage for Folder {
    fn list(&self, _fresh_from: Option<&str>) -> Result<Vec<String>> {
        let paths = tree::walk("", &mut |folder| self.names_in(folder))?;
        self.was_listed.fetch_or(!paths.is_empty(), Ordering::Relaxed);
        Ok(paths)
    }

    fn size(&self, path: &str) -> Result<u64> {
        let path = self.path_of(path);
        match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
            found => found.map(|metadata| metadata.len()).map_err(|error| file_error(&path, &error)),
        }
    }

    fn read(&self, path: &str, from: u64) -> Result<Option<Content>> {
        let path = self.path_of(path);
        match File::open(&path).and_then(|mut file| file.seek(SeekFrom::Start(from)).map(|_| file)) {
            Ok(file) => Ok(Some(Box::new(Explained(file, move |error: &io::Error| file_error(&path, error))))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(file_error(&path, &error)),
        }
    }

    fn describe(&self, path: &str) -> String {
        self.path_of(path).display().to_string()
    }

    fn local_path(&self, path: &str) -> Option<PathBuf> {
        Some(self.path_of(path))
    }

    fn create(&self, path: &str, content: &File) -> Result<bool> {
        let path = self.path_of(path);
        match write_new(&path, content) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_file() => Ok(false),
            // Room can be made, and another archiver may have taken the folder or the temporary file away.
            Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::NotFound) => {
                Err(Error::unavailable(format!("cannot write {}: {error}", path.display())))
            }
            Err(error) => Err(Error::io(format_args!("write {}", path.display()), &error)),
        }
    }

    fn remove(&self, path: &str) -> Result<()> {
        let path = self.path_of(path);
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(Error::io(format_args!("remove {}", path.display()), &error));
        }
        if folder_of(&path) != self.root {
            // It fails unless the folder is empty.
            let _ = fs::remove_dir(folder_of(&path));
        }
        Ok(())
    }
}

/// As with the server's own logs, only the owner and the group may read it.
fn write_new(path: &Path, mut content: &File) -> io::Result<()> {
    let folder = folder_of(path);
    let new_folders: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(folder)?;
    new_folders.into_iter().try_for_each(sync_folder_of)?;
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(Permissions::from_mode(0o640))
        .tempfile_in(folder)?;
    content.rewind()?;
    io::copy(&mut content, file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    sync_folder_of(path)
}
