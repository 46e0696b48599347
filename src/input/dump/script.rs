//! Joins the pieces of a dump, with one file open at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use super::flaw::in_file;
use super::folder::{Folder, Piece, open_file};
use super::{mydumper, shell, tab};
use crate::input::storage::compression::decompressing;

/// The path may be a file in any compression, or a folder.
pub fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    if !path.is_dir() {
        return File::open(path).and_then(decompressing);
    }
    let folder = Folder::list(path)?;
    let pieces = if folder.files.contains_key("@.json") {
        shell::pieces(&folder)?
    } else if folder.starting("metadata").any(|(rest, _)| ["", ".partial"].contains(&rest)) {
        mydumper::pieces(&folder)?
    } else {
        tab::pieces(path, &folder)?
    };
    let opening = Piece::text("SET NAMES utf8mb4;\nSET @OLD_SQL_MODE=@@SQL_MODE, SQL_MODE='', FOREIGN_KEY_CHECKS=0;");
    let closing = Piece::text("SET SQL_MODE=@OLD_SQL_MODE;");
    let pieces: Vec<_> = [opening].into_iter().chain(pieces).chain([closing]).collect();
    let script = Script { rest: pieces.into_iter(), open: Box::new(io::empty()), path: PathBuf::new() };
    Ok(Box::new(BufReader::with_capacity(128 << 10, script)))
}

struct Script {
    rest: std::vec::IntoIter<Piece>,
    open: Box<dyn Read>,
    path: PathBuf,
}

impl Read for Script {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.open.read(buffer).map_err(|error| in_file(&self.path, error))?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let (piece, path): (Box<dyn Read>, _) = match self.rest.next() {
                None => return Ok(0),
                Some(Piece::Text(text)) => (Box::new(Cursor::new(text)), PathBuf::new()),
                Some(Piece::Script(path)) => (Box::new(WholeScript { input: open_file(&path)?, last: b';' }), path),
                Some(Piece::Rows(path, form)) => (Box::new(form.inserts(open_file(&path)?)), path),
            };
            (self.open, self.path) = (Box::new(piece.chain(&b"\n"[..])), path);
        }
    }
}

/// Fails if the file ends inside a statement, with which the next would go on.
struct WholeScript {
    input: Box<dyn BufRead>,
    last: u8,
}

impl Read for WholeScript {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if length == 0 && self.last != b';' {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its last statement has no end"));
        }
        self.last = buffer[..length].trim_ascii_end().last().copied().unwrap_or(self.last);
        Ok(length)
    }
}
