//! What is wrong with a dump.

use std::io;
use std::path::Path;

pub fn flaw(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

pub fn in_file(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.file_name().unwrap_or_default().display()))
}
