//! The kind of bytes that a message is.

/// A format says which encoding it writes, and a sink which one it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Encoding {
    /// The media type of one message.
    pub media_type: &'static str,
    /// The media type of several messages, each followed by a newline.
    pub lines_media_type: &'static str,
}

impl Encoding {
    pub const JSON: Self = Self { media_type: "application/json", lines_media_type: "application/x-ndjson" };
    pub const BINARY: Self =
        Self { media_type: "application/octet-stream", lines_media_type: "application/octet-stream" };
}
