//! Text that must not be printed.

/// A password or key. It has no `Display` and no `Debug`, so showing one takes a visible call.
#[derive(Clone, Default)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}
