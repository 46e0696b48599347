//! Lists, reads and writes the remote folder, on one session.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ssh2::{OpenFlags, OpenType, RenameFlags};

use super::login;
use super::settings::{Settings, is_missing};
use crate::base::error::{Error, Result};
use crate::base::random;
use crate::input::storage::contract::{Content, Storage, TEMPORARY_PREFIX};
use crate::input::storage::tree::{self, Names};

pub struct Sftp {
    link: Arc<Link>,
    /// Those of plain files, at the last listing.
    sizes: Mutex<HashMap<String, u64>>,
    /// It is made when its first file is.
    may_be_absent: bool,
}

struct Link {
    settings: Settings,
    session: Mutex<Option<Arc<ssh2::Sftp>>>,
}

impl Link {
    /// Runs `work` on the session, which is given up if the work fails.
    fn connected<T>(&self, work: impl FnOnce(&ssh2::Sftp) -> Result<T>) -> Result<T> {
        let mut kept = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let session = kept.take().map_or_else(|| login::connect(&self.settings).map(Arc::new), Ok)?;
        let result = work(&session)?;
        *kept = Some(session);
        Ok(result)
    }

    fn path_of(&self, path: &str) -> PathBuf {
        Path::new(&self.settings.folder).join(path)
    }

    /// `None` if the file or the folder is not there.
    fn found<T>(&self, path: &str, outcome: Result<T, ssh2::Error>) -> Result<Option<T>> {
        match outcome {
            Err(error) if is_missing(&error) => Ok(None),
            outcome => outcome.map(Some).map_err(|error| self.settings.failure(path, &error)),
        }
    }
}

impl Sftp {
    pub fn new(settings: Settings, may_be_absent: bool) -> Self {
        Self { link: Arc::new(Link { settings, session: None.into() }), sizes: Mutex::default(), may_be_absent }
    }

    fn names_in(&self, session: &ssh2::Sftp, folder: &str, sizes: &mut HashMap<String, u64>) -> Result<Names> {
        let entries = match session.readdir(self.link.path_of(folder)) {
            Err(error) if folder.is_empty() && !self.may_be_absent => {
                return Err(self.link.settings.failure("", &error));
            }
            outcome => self.link.found(folder, outcome)?.unwrap_or_default(),
        };
        let mut names = Names::default();
        for (path, stat) in entries {
            let Some(name) = path.file_name().and_then(|name| name.to_str()) else { continue };
            if stat.is_dir() { &mut names.folders } else { &mut names.files }.push(name.to_owned());
            // The size of a link is not that of its file.
            sizes.extend(stat.size.filter(|_| stat.is_file()).map(|size| (tree::join(folder, name), size)));
        }
        Ok(names)
    }
}

impl Storage for Sftp {
    fn list(&self, _fresh_from: Option<&str>) -> Result<Vec<String>> {
        let mut sizes = HashMap::new();
        let paths =
            self.link.connected(|session| tree::walk("", &mut |folder| self.names_in(session, folder, &mut sizes)))?;
        *self.sizes.lock().unwrap_or_else(PoisonError::into_inner) = sizes;
        Ok(paths)
    }

    fn size(&self, path: &str) -> Result<u64> {
        if let Some(&size) = self.sizes.lock().unwrap_or_else(PoisonError::into_inner).get(path) {
            return Ok(size);
        }
        let stat = self.link.connected(|session| self.link.found(path, session.stat(&self.link.path_of(path))))?;
        Ok(stat.and_then(|stat| stat.size).unwrap_or(0))
    }

    fn read(&self, path: &str, from: u64) -> Result<Option<Content>> {
        let link = &self.link;
        let Some(mut file) = link.connected(|session| link.found(path, session.open(link.path_of(path))))? else {
            return Ok(None);
        };
        file.seek(SeekFrom::Start(from)).map_err(|error| link.settings.unreachable(error))?;
        Ok(Some(Box::new(Download { file, link: link.clone() })))
    }

    fn describe(&self, path: &str) -> String {
        self.link.settings.url(path)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn create(&self, path: &str, mut content: &File) -> Result<bool> {
        let (link, (folder, _)) = (&self.link, tree::split(path));
        let temporary = link.path_of(&tree::join(folder, &format!("{TEMPORARY_PREFIX}{:x}", random::number())));
        let refused = |error| link.settings.failure_to_write(path, &error);
        content.rewind().map_err(|error| Error::temporary_file(&error))?;
        link.connected(|session| {
            let folder = link.path_of(folder);
            let new_folders: Vec<_> = folder.ancestors().take_while(|folder| session.stat(folder).is_err()).collect();
            new_folders.into_iter().rev().try_for_each(|folder| session.mkdir(folder, 0o750)).map_err(refused)?;
            let flags = OpenFlags::WRITE | OpenFlags::EXCLUSIVE;
            let mut file = session.open_mode(&temporary, flags, 0o640, OpenType::File).map_err(refused)?;
            io::copy(&mut io::BufReader::with_capacity(1 << 20, content), &mut file)
                .map_err(|error| Error::unavailable(format!("cannot write {}: {error}", self.describe(path))))?;
            // Not every server can sync.
            let _ = file.fsync();
            file.close().map_err(refused)?;
            // The protocol's rename fails if the name is taken, though not every server keeps to that.
            if link.found(path, session.stat(&link.path_of(path)))?.is_some() {
                return session.unlink(&temporary).map(|()| false).map_err(refused);
            }
            session.rename(&temporary, &link.path_of(path), Some(RenameFlags::ATOMIC)).map(|()| true).map_err(refused)
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        let (link, (folder, _)) = (&self.link, tree::split(path));
        link.connected(|session| {
            match session.unlink(&link.path_of(path)) {
                Err(error) if !is_missing(&error) => return Err(link.settings.failure_to_write(path, &error)),
                // It fails unless the folder is empty.
                _ if !folder.is_empty() => drop(session.rmdir(&link.path_of(folder))),
                _ => {}
            }
            Ok(())
        })
    }
}

struct Download {
    file: ssh2::File,
    link: Arc<Link>,
}

impl Read for Download {
    /// libssh2 asks for four times the buffer in advance.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(256 << 10);
        self.file.read(&mut buffer[..length]).map_err(|error| {
            self.link.session.lock().unwrap_or_else(PoisonError::into_inner).take();
            io::Error::other(self.link.settings.unreachable(error))
        })
    }
}
