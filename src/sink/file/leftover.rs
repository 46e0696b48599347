//! Tells whether bytes that a crashed run left in the file are a message that is now sent again.

use crate::message::Span;

/// How much longer than the message its earlier copy can be.
pub const CLOCK_LEEWAY: usize = 32;

#[derive(Debug, PartialEq, Eq)]
pub enum Leftover {
    /// The bytes start with this message, which takes so many of them.
    Whole(usize),
    /// They end inside this message.
    CutShort,
    Other,
}

/// `line` is the message with its newline. The two copies may differ in the digits of `clock`, and nowhere else.
pub fn compare(found: &[u8], line: &[u8], clock: Span) -> Leftover {
    let before_clock = &line[..clock.start];
    let after_clock = &line[clock.end..];
    let Some(rest) = found.strip_prefix(before_clock) else {
        return if before_clock.starts_with(found) { Leftover::CutShort } else { Leftover::Other };
    };
    let is_of_clock = |byte: &&u8| !clock.range().is_empty() && matches!(byte, b'0'..=b'9' | b'.');
    let rest = &rest[rest.iter().take(CLOCK_LEEWAY).take_while(is_of_clock).count()..];
    match rest.strip_prefix(after_clock) {
        Some(later) => Leftover::Whole(found.len() - later.len()),
        None if after_clock.starts_with(rest) => Leftover::CutShort,
        None => Leftover::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clock_may_differ() {
        for (found, expected) in [
            ("a=12,b=3\n", Leftover::Whole(9)),
            ("a=999.5,b=3\nnext", Leftover::Whole(12)),
            ("a=12,b=4\n", Leftover::Other),
            ("c=12,b=3\n", Leftover::Other),
            ("a=12,b=33\n", Leftover::Other),
            ("a", Leftover::CutShort),
            ("a=7", Leftover::CutShort),
            ("a=77,b=3", Leftover::CutShort),
        ] {
            assert_eq!(compare(found.as_bytes(), b"a=12,b=3\n", Span { start: 2, end: 4 }), expected, "{found}");
        }
        assert_eq!(compare(b"12,b\n", b"2,b\n", Span::default()), Leftover::Other);
        assert_eq!(compare(b"2,b\n", b"2,b\n", Span::default()), Leftover::Whole(4));
    }
}
