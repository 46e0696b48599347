//! A failure, with the kind that decides between retrying and stopping.

use std::{fmt, io};

use super::Remedy;

const MAKE_ROOM_FOR_TEMPORARY_FILES: Remedy = Remedy::new("Make room there, or set TMPDIR to another folder");
const RAISE_OPEN_FILE_LIMIT: Remedy =
    Remedy::new("Raise the limit on open files (ulimit -n, or LimitNOFILE in systemd)");

/// What a caller should do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad data or another failure that lasts until someone acts.
    Lasting,
    /// A wrong argument or setting.
    Usage,
    /// A service is unreachable or busy, so a later try may work.
    Unavailable,
    /// Whoever took the output has gone, or the run was asked to stop.
    Stopped,
}

/// The causes that some caller acts on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    /// The log cannot be read past a place: it is damaged, has a gap, or holds an event that cannot be decoded.
    UnreadableLog,
    /// A row holds a value that the known definition of its table does not allow.
    StaleDefinition {
        database: String,
        table: String,
    },
    /// A file has gone since it was listed. Its log may be there in another form.
    FileGone,
    /// Another process has taken the state or the copy over.
    Fenced,
    /// Another process has the lease on the state.
    StateHeld,
    /// The server that keeps the state does not answer.
    StoreAway,
    Other,
}

/// A failure, with a message that names the file, offset or setting and never holds a row value or a secret.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    cause: Cause,
    message: Box<str>,
    remedy: Option<Remedy>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.remedy {
            Some(remedy) => f.write_str(&remedy.after(&self.0.message)),
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Error {}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What to do about this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the remedy.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }

    /// The remedy in words, or nothing.
    pub(crate) fn advice(&self) -> String {
        self.0.remedy.as_ref().map(Remedy::to_string).unwrap_or_default()
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        self.0.cause = cause;
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Puts the name of what it is about before its message.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message).into();
        self
    }

    /// Changes are missing from the log at hand.
    pub(crate) fn gap(message: impl Into<Box<str>>, remedy: Remedy) -> Self {
        Self::lasting(message).caused_by(Cause::UnreadableLog).with_remedy(remedy)
    }

    /// A failed call on a file, which says nothing about what the file holds.
    pub(crate) fn io(action: impl fmt::Display, error: &io::Error) -> Self {
        let failure = Self::lasting(format!("cannot {action}: {error}"));
        match error.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => failure.with_remedy(RAISE_OPEN_FILE_LIMIT),
            _ => failure,
        }
    }

    pub(crate) fn temporary_file(error: &io::Error) -> Self {
        let failure = Self::io(format_args!("write a temporary file in {}", std::env::temp_dir().display()), error);
        if failure.0.remedy.is_some() { failure } else { failure.with_remedy(MAKE_ROOM_FOR_TEMPORARY_FILES) }
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self(Box::new(Details { kind, cause: Cause::Other, message: message.into(), remedy: None }))
    }

    pub(crate) fn lasting(message: impl Into<Box<str>>) -> Self {
        Self::new(ErrorKind::Lasting, message)
    }

    pub(crate) fn usage(message: impl Into<Box<str>>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn unavailable(message: impl Into<Box<str>>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn stopped() -> Self {
        Self::new(ErrorKind::Stopped, "stopped before the end")
    }

    /// A failed write to standard output, where a closed pipe is the reader's way of saying "enough".
    pub(crate) fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::new(ErrorKind::Stopped, "standard output was closed"),
            _ => Self::lasting(format!("cannot write to standard output: {error}")),
        }
    }
}
