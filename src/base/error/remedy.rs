//! What mends a failure, in the words of the command line and its settings. Each part declares its own.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whole sentences, with no full stop at the end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remedy(Cow<'static, str>);

static ARE_SHOWN: AtomicBool = AtomicBool::new(false);

/// Until this is called only causes are shown, since a program that uses the library has none of the settings.
pub fn show_remedies() {
    ARE_SHOWN.store(true, Ordering::Relaxed);
}

impl Remedy {
    pub const fn new(advice: &'static str) -> Self {
        Self(Cow::Borrowed(advice))
    }

    /// The cause, followed by this advice.
    pub fn after(&self, cause: &str) -> String {
        if ARE_SHOWN.load(Ordering::Relaxed) { format!("{cause}. {self}") } else { cause.to_owned() }
    }
}

impl From<String> for Remedy {
    fn from(advice: String) -> Self {
        Self(advice.into())
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
