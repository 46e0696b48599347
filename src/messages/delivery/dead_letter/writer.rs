//! Adds messages to the file.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde_json::Value;

use super::wrapping::Wrapping;
use crate::base::error::{Error, Remedy, Result};
use crate::base::files::{ends_inside_line, sync_folder_of};
use crate::change::addressing::header_name;
use crate::pipeline::message::{BatchSlice, Encoding};

const CHECK_DEAD_LETTER_FILE: Remedy = Remedy::new("DEAD_LETTER_FILE must be a file that binferry can write");

/// Adds a line `{"id":…,"reason":…,"message":…,"envelope":…}` for each message. The lines are on disk when this returns. After a
/// crash one may be there twice.
pub fn put_aside(path: &Path, slice: &BatchSlice, reason: &str) -> Result<()> {
    append(path, slice, reason).map_err(|error| {
        Error::lasting(format!("cannot write {}: {error}", path.display())).with_remedy(CHECK_DEAD_LETTER_FILE)
    })
}

fn append(path: &Path, slice: &BatchSlice, reason: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    // A crash may have cut the last line short.
    if ends_inside_line(&file)? {
        file.write_all(b"\n")?;
    }
    let reason = Value::from(reason);
    for index in slice.range.clone() {
        let id = slice.batch.envelope(index).id;
        file.write_all(format!("{{\"id\":\"{id}\",\"reason\":{reason},\"message\":").as_bytes())?;
        let body = slice.batch.body(index);
        let is_json =
            slice.batch.encoding() == Encoding::JSON && slice.batch.header(index, header_name::CONTENT_TYPE).is_none();
        if body.is_empty() {
            file.write_all(b"null")?;
        } else if is_json {
            file.write_all(body)?;
        } else {
            file.write_all(Value::from(String::from_utf8_lossy(body)).to_string().as_bytes())?;
        }
        let wrapping = Wrapping::of(&slice.batch, index, is_json || body.is_empty());
        file.write_all(format!(",\"envelope\":{}}}\n", serde_json::to_string(&wrapping)?).as_bytes())?;
    }
    file.sync_all()?;
    sync_folder_of(path)
}
