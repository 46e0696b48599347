//! The one record whose replacement commits a write. It is a stored format.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::base::error::{Error, Result};

pub const KEY: &str = "manifest";
pub const PIECES: &str = "pieces";
const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// How often the state has been taken.
    pub epoch: u64,
    /// Random for each write.
    pub write: String,
    pub blobs: BTreeMap<String, Blob>,
}

/// Its pieces are records that never change. A short end is kept here, so that most saves are one write.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Blob {
    pub pieces: Vec<Piece>,
    /// In base64.
    end: String,
}

/// A record's name, and how many of its first bytes count.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece(pub String, pub usize);

impl Manifest {
    /// With its record's version, if there is one.
    pub fn load(link: &mut Link) -> Result<(Self, Option<String>)> {
        let Some(record) = link.get(KEY)? else {
            return Ok((Self { version: VERSION, epoch: 0, write: String::new(), blobs: BTreeMap::new() }, None));
        };
        let damaged = |error| {
            Error::lasting(format!("the state's manifest is damaged: {error}; restore the state from a backup"))
        };
        let found: serde_json::Value = serde_json::from_slice(&record.content).map_err(damaged)?;
        if found["version"].as_u64() > Some(VERSION.into()) {
            return Err(Error::lasting("the state's manifest is from a newer binferry; upgrade this one"));
        }
        Ok((Self::deserialize(found).map_err(damaged)?, Some(record.version)))
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let own = |name: &String| {
            let (parent, last) = name.rsplit_once('/').unwrap_or(("", name));
            (parent == folder).then(|| last.to_owned())
        };
        self.blobs.keys().filter_map(own).collect()
    }

    pub fn piece_names(&self) -> impl Iterator<Item = &String> {
        self.blobs.values().flat_map(|blob| &blob.pieces).map(|piece| &piece.0)
    }
}

impl Piece {
    pub fn key(name: &str) -> String {
        format!("{PIECES}/{name}")
    }

    pub fn read(&self, link: &mut Link) -> io::Result<Vec<u8>> {
        let found = link.get(&Self::key(&self.0)).map_err(io::Error::other)?;
        let whole = found.map(|record| record.content).filter(|content| content.len() >= self.1);
        let mut content =
            whole.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "a piece of it is missing"))?;
        content.truncate(self.1);
        Ok(content)
    }
}

impl Blob {
    pub fn end(&self) -> io::Result<Vec<u8>> {
        STANDARD.decode(&self.end).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    pub fn set_end(&mut self, bytes: &[u8]) {
        self.end = STANDARD.encode(bytes);
    }

    /// Keeps only its first bytes.
    pub fn truncate(&mut self, length: u64) -> io::Result<()> {
        let mut rest = length as usize;
        for piece in &mut self.pieces {
            piece.1 = piece.1.min(rest);
            rest -= piece.1;
        }
        self.pieces.retain(|piece| piece.1 > 0);
        let end = self.end()?;
        self.set_end(end.get(..rest).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// Fetches all of it at once, as the holder may soon remove a piece.
    pub fn read(&self, link: &mut Link) -> io::Result<Box<dyn Read>> {
        let mut file = tempfile::spooled_tempfile(1 << 20);
        for piece in &self.pieces {
            file.write_all(&piece.read(link)?)?;
        }
        file.write_all(&self.end()?)?;
        file.rewind()?;
        Ok(Box::new(file))
    }
}
