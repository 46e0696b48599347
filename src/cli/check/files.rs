//! Tries the files that a run would write, and leaves them as they are.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::source::folder::folder_of;

/// A full disk still lets an empty file be made, so bytes are written too.
pub fn try_folder(folder: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&[0; 16 << 10])?;
    file.sync_data()
}

pub fn try_file(path: &Path) -> Result<(), String> {
    let probe = || {
        if !path.exists() {
            return try_folder(folder_of(path));
        }
        File::options().append(true).open(path)?;
        // A file can be writable in a folder that is not.
        try_folder(folder_of(path))
            .or_else(|error| if error.kind() == io::ErrorKind::StorageFull { Err(error) } else { Ok(()) })
    };
    probe()
        .map_err(|error| format!("it cannot be written: {error}; expected a file in a folder that binferry can write"))
}
