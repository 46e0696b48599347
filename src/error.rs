//! The one error type, and the kinds that decide between retrying and stopping.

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

/// A failure, with a message that names the file, offset or setting and never holds a row value or a secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What to do about this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Box<str>>) -> Self {
        Self { kind, message: message.into() }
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
    pub(crate) fn output(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self::new(ErrorKind::Stopped, "standard output was closed"),
            _ => Self::lasting(format!("cannot write to standard output: {error}")),
        }
    }
}
