//! Folders, syncing, and trying whether a file can be written.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The folder that holds a file; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a file's name durable, after it was made or renamed.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// Whether the file's last line lacks its newline.
pub fn ends_inside_line(file: &File) -> io::Result<bool> {
    let Some(offset) = file.metadata()?.len().checked_sub(1) else { return Ok(false) };
    let mut last = [0];
    file.read_exact_at(&mut last, offset)?;
    Ok(last != *b"\n")
}

/// Leaves the folder as it is. A full disk still lets an empty file be made, so bytes are written too.
pub fn try_folder(folder: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&[0; 16 << 10])?;
    file.sync_data()
}

/// Leaves the file as it is, or absent.
pub fn try_file(path: &Path) -> io::Result<()> {
    if !path.exists() {
        return try_folder(folder_of(path));
    }
    File::options().append(true).open(path)?;
    match try_folder(folder_of(path)) {
        Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(error),
        // A file can be writable in a folder that is not.
        _ => Ok(()),
    }
}

/// For a message about a relative path, where the working folder may be the mistake.
pub fn shown_in_full(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}
