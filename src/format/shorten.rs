//! Makes a message that is too large fit, by cutting its statement's text. The first message of a bulk INSERT carries
//! all of that text, though its own row is small.

use std::ops::Range;

use memchr::memmem;

use super::batch::Batch;
use super::query_text::ELLIPSIS;
use crate::change::Operation;

/// What is left of the text, as in a statement's later messages by default.
const KEPT_BYTES: usize = 1024;

impl Batch {
    /// A batch of this one message, in at most `limit` bytes. `None` if its values alone are more than that, or if it
    /// has nothing but its text to say what happened.
    pub fn shortened(&self, index: usize, limit: usize) -> Option<Self> {
        let body = self.body(index);
        let envelope = &self.messages()[index];
        let has_no_values =
            [&b"\"Data\":{}"[..], b"\"data\":{}"].iter().any(|empty| memmem::find(body, empty).is_some());
        if envelope.from_statement && (envelope.operation != Operation::Insert || has_no_values) {
            return None;
        }
        let text = statement_text(body)?;
        let room = limit.checked_sub(body.len() - text.len() + ELLIPSIS.len())?;
        let kept = boundaries(&body[text.clone()]).take_while(|&at| at <= room.min(KEPT_BYTES)).last()?;
        let mut shortened = self.copy(index..index + 1, |_| {});
        shortened.splice(0, text.start + kept..text.end, ELLIPSIS.as_bytes());
        Some(shortened)
    }
}

/// The inside of the JSON string. Quotes in strings are escaped, so only a column's name could pass for its key, and
/// in both formats the columns lie on one known side of it.
fn statement_text(body: &[u8]) -> Option<Range<usize>> {
    let start = if body.starts_with(b"{\"Database\":") {
        const KEY: &[u8] = b"},\"RawQuery\":\"";
        memmem::rfind(body, KEY)? + KEY.len()
    } else {
        const KEY: &[u8] = b",\"query\":\"";
        memmem::find(&body[..memmem::find(body, b",\"type\":")?], KEY)? + KEY.len()
    };
    let length = boundaries(&body[start..]).find(|&at| body[start + at] == b'"')?;
    Some(start..start + length)
}

/// Where each character or escape of JSON text starts.
fn boundaries(text: &[u8]) -> impl Iterator<Item = usize> {
    let next = move |&at: &usize| {
        let length = match text[at..] {
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => (text[at].leading_ones() as usize).max(1),
        };
        Some(at + length).filter(|&next| next < text.len())
    };
    std::iter::successors((!text.is_empty()).then_some(0), next)
}
