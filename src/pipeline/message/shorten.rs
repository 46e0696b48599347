//! Makes a message that is too large fit, by cutting its statement's text. The first message of a bulk INSERT carries
//! all of that text, though its own row is small.

use super::Batch;

/// Ends a text that was cut.
pub const ELLIPSIS: &str = "…";
/// What is left of the text, as in a statement's later messages by default.
const KEPT_BYTES: usize = 1024;

impl Batch {
    /// A batch of this one message, in at most `limit` bytes. `None` if its values alone are more than that, or if it
    /// has nothing but its text to say what happened.
    pub fn shortened(&self, index: usize, limit: usize) -> Option<Self> {
        let envelope = self.envelope(index);
        if !envelope.has_values {
            return None;
        }
        let body = self.body(index);
        let text = &body[envelope.spans.statement_text.range()];
        let room = limit.checked_sub(body.len() - text.len() + ELLIPSIS.len())?;
        let kept = boundaries(text).take_while(|&offset| offset <= room.min(KEPT_BYTES)).last()?;
        let mut shortened = Self::new(self.encoding());
        shortened.push_copy(self, index);
        shortened.set_statement_text(0, &[&text[..kept], ELLIPSIS.as_bytes()].concat());
        Some(shortened)
    }
}

/// Where each character or escape in a JSON string starts.
fn boundaries(text: &[u8]) -> impl Iterator<Item = usize> {
    let next = move |&offset: &usize| {
        let length = match text[offset..] {
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => (text[offset].leading_ones() as usize).max(1),
        };
        Some(offset + length).filter(|&next| next < text.len())
    };
    std::iter::successors((!text.is_empty()).then_some(0), next)
}
