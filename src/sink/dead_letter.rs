//! The file for messages that cannot be delivered, so that the rest can flow on.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use super::BatchSlice;
use crate::error::{Error, Result};

/// Each line is `{"id":…,"reason":…,"message":…}`.
pub struct DeadLetters(pub PathBuf);

impl DeadLetters {
    /// The lines are on disk when this returns. After a crash one may be there twice.
    pub fn add(&self, parcel: &BatchSlice, reason: &str) -> Result<()> {
        self.append(parcel, reason)
            .map_err(|error| Error::lasting(format!("cannot write DEAD_LETTER_FILE {}: {error}", self.0.display())))
    }

    fn append(&self, parcel: &BatchSlice, reason: &str) -> io::Result<()> {
        let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&self.0)?;
        let (length, mut last) = (file.metadata()?.len(), [b'\n']);
        if length > 0 {
            file.read_exact_at(&mut last, length - 1)?;
        }
        if last != [b'\n'] {
            // A crash cut the last line short.
            file.write_all(b"\n")?;
        }
        for index in parcel.range.clone() {
            let (id, reason) = (parcel.batch.messages()[index].id, serde_json::Value::from(reason));
            file.write_all(format!("{{\"id\":\"{id}\",\"reason\":{reason},\"message\":").as_bytes())?;
            file.write_all(parcel.batch.body(index))?;
            file.write_all(b"}\n")?;
        }
        file.sync_all()?;
        super::file::sync_folder_of(&self.0)
    }
}
