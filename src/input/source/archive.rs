//! Files in gzip or zstd.

use std::fs::File;
use std::io;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use super::contract::Damage;
use super::file_error::file_error;
use crate::base::error::{Error, Result};

const GZIP_MAGIC: &[u8] = &[0x1F, 0x8B];

const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];

/// Reads through gzip or zstd if the file starts with the magic number of either.
pub fn decompressing(file: File) -> io::Result<Box<dyn BufRead>> {
    const BUFFER: usize = 128 << 10;
    let mut input = BufReader::with_capacity(BUFFER, file);
    let start = input.fill_buf()?;
    Ok(if start.starts_with(GZIP_MAGIC) {
        Box::new(BufReader::with_capacity(BUFFER, flate2::bufread::MultiGzDecoder::new(input)))
    } else if start.starts_with(ZSTD_MAGIC) {
        Box::new(BufReader::with_capacity(BUFFER, zstd::Decoder::with_buffer(input)?))
    } else {
        Box::new(input)
    })
}

pub struct Unpacked {
    pub file: File,
    /// What went wrong, if the bytes are not all there.
    pub damage: Option<Damage>,
}

pub fn is_archive(head: &[u8]) -> bool {
    head.starts_with(GZIP_MAGIC) || head.starts_with(ZSTD_MAGIC)
}

/// Copies the plain bytes of an archive or a pipe to a temporary file in `scratch_folder`.
pub fn unpack(file: File, path: &Path, scratch_folder: &Path) -> Result<Unpacked> {
    let no_room = |error| {
        let folder = scratch_folder.display();
        Error::lasting(format!("cannot unpack {} into {folder}: {error}; make room there", path.display()))
    };
    let mut plain = tempfile::tempfile_in(scratch_folder).map_err(no_room)?;
    let mut input = decompressing(file).map_err(|error| file_error(path, &error))?;
    let damage = loop {
        let bytes = match input.fill_buf() {
            Ok([]) => break None,
            Ok(bytes) => bytes,
            // Only the system's errors have numbers; the others are the decompressor's.
            Err(error) if error.raw_os_error().is_some() => return Err(file_error(path, &error)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break Some(Damage::CutShort),
            Err(error) => break Some(Damage::Other(format!("the archive is damaged ({error})"))),
        };
        plain.write_all(bytes).map_err(no_room)?;
        let length = bytes.len();
        input.consume(length);
    };
    Ok(Unpacked { file: plain, damage })
}
