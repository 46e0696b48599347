//! Private files, written so that a crash leaves either the old content or the new.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::base::error::{Error, Remedy};
use crate::base::files::sync_folder_of;

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Fails if root would leave files in another user's state, which that user could then not read.
pub fn require_owner(folder: &Path) -> Result<(), Error> {
    let Ok(owner) = fs::metadata(folder.join("lock")).map(|lock| lock.uid()) else { return Ok(()) };
    // A network file system can give root's files to another user.
    let writes_as_root =
        || tempfile::tempfile_in(folder).and_then(|file| file.metadata()).is_ok_and(|new| new.uid() == 0);
    if owner == 0 || !writes_as_root() {
        return Ok(());
    }
    let problem =
        format!("the state in {} belongs to uid {owner}, who could not read what root writes", folder.display());
    Err(Error::usage(problem).with_remedy(Remedy::RunAsOwner { uid: owner }))
}

pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(false).mode(0o600);
    options
}

/// The content is synced before the rename, so the name never points at less; the folder is synced after it, so the
/// rename itself is kept.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let file = private().truncate(true).open(&temporary)?;
    let mut writer = BufWriter::new(&file);
    let fill = || {
        write(&mut writer)?;
        writer.flush()?;
        file.sync_all()
    };
    if let Err(error) = fill() {
        let _ = fs::remove_file(&temporary);
        return Err(error);
    }
    fs::rename(&temporary, path)?;
    sync_folder_of(path)
}

pub fn unwritable(path: &Path, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => Remedy::UseWritableState { uid: rustix::process::geteuid().as_raw() },
        _ => Remedy::MendStateDisk,
    };
    Error::lasting(format!("cannot write {}: {error}", path.display())).with_remedy(remedy)
}

pub fn damaged(path: &Path, reason: impl std::fmt::Display) -> Error {
    let folder = path.parent().unwrap_or(path).to_owned();
    Error::lasting(format!("the saved state {} is damaged: {reason}", path.display()))
        .with_remedy(Remedy::RestoreState { folder })
}

/// A file that is missing or holds the wrong bytes is damaged. Any other failure says nothing about it.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => damaged(path, error),
        io::ErrorKind::PermissionDenied => Error::io(format_args!("read the saved state {}", path.display()), error)
            .with_remedy(Remedy::UseWritableState { uid: rustix::process::geteuid().as_raw() }),
        _ => Error::io(format_args!("read the saved state {}", path.display()), error),
    }
}
