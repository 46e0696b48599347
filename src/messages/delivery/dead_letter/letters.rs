//! Reads the file. A poller may be adding to it, so it is never changed here: a second file lists what was sent again.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::wrapping::Wrapping;
use crate::base::error::{Error, Result};
use crate::change::ChangeId;
use crate::pipeline::message::{Batch, Encoding};

#[derive(Deserialize)]
pub struct Letter {
    pub id: String,
    pub reason: String,
    pub message: Box<RawValue>,
    #[serde(default)]
    pub envelope: Wrapping,
}

impl Letter {
    pub fn to_batch(&self, encoding: Encoding) -> Option<Batch> {
        self.envelope.around(ChangeId::parse(&self.id)?, self.message.get(), encoding)
    }
}

fn list_of_resent(path: &Path) -> PathBuf {
    path.with_added_extension("resent")
}

/// Each that has not been sent again, once, and oldest first.
pub fn each_waiting(path: &Path, mut visit: impl FnMut(Letter) -> Result<()>) -> Result<()> {
    let unreadable = |path: &Path, error| Error::io(format_args!("read {}", path.display()), &error);
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => opened.map_err(|error| unreadable(path, error))?,
    };
    let mut seen: HashSet<String> = match fs::read_to_string(list_of_resent(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => HashSet::new(),
        read => read.map_err(|error| unreadable(&list_of_resent(path), error))?.lines().map(String::from).collect(),
    };
    for (line, number) in BufReader::new(file).split(b'\n').zip(1..) {
        let line = line.map_err(|error| unreadable(path, error))?;
        match serde_json::from_slice::<Letter>(&line) {
            Ok(letter) if seen.insert(letter.id.clone()) => visit(letter)?,
            // The message of a line that a crash has cut short is put aside again.
            Err(_) if !line.trim_ascii().is_empty() => {
                log::warn!("line {number} of {} is no whole dead letter", path.display())
            }
            _ => {}
        }
    }
    Ok(())
}

pub fn note_resent(path: &Path, letter: &Letter) -> Result<()> {
    let list = list_of_resent(path);
    let written =
        OpenOptions::new().append(true).create(true).open(&list).and_then(|mut file| writeln!(file, "{}", letter.id));
    written.map_err(|error| Error::io(format_args!("write {}", list.display()), &error))
}
