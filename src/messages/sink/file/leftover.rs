//! Tells whether bytes that a crashed run left in the file are a message that is now sent again.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::pipeline::message::Span;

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
    let Some(mut rest) = found.strip_prefix(before_clock) else {
        return if before_clock.starts_with(found) { Leftover::CutShort } else { Leftover::Other };
    };
    for run in line[clock.range()].chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()) {
        let digits = rest.iter().take(CLOCK_LEEWAY).take_while(|byte| byte.is_ascii_digit()).count();
        rest = match rest.strip_prefix(run) {
            _ if run[0].is_ascii_digit() => &rest[digits..],
            Some(later) => later,
            None if run.starts_with(rest) => return Leftover::CutShort,
            None => return Leftover::Other,
        };
    }
    match rest.strip_prefix(after_clock) {
        Some(later) => Leftover::Whole(found.len() - later.len()),
        None if after_clock.starts_with(rest) => Leftover::CutShort,
        None => Leftover::Other,
    }
}

/// The start of a message before any value: up to its second comma or its second opening brace.
pub fn opening(message: &[u8]) -> &[u8] {
    const LONGEST: usize = 512;
    let start = &message[..message.len().min(LONGEST)];
    let ends = [b',', b'{'].into_iter().filter_map(|mark| memchr::memchr_iter(mark, start).nth(1));
    &start[..ends.min().unwrap_or(start.len())]
}

/// Where the last line of these bytes starts, if it is unfinished and has this opening.
pub fn cut_line(file: &File, range: Range<u64>, opening: &[u8]) -> io::Result<Option<u64>> {
    let mut start = range.end;
    let mut buffer = vec![0; 64 << 10];
    while start > range.start {
        let length = (start - range.start).min(buffer.len() as u64);
        start -= length;
        let block = &mut buffer[..length as usize];
        file.read_exact_at(block, start)?;
        if let Some(newline) = memchr::memrchr(b'\n', block) {
            start += newline as u64 + 1;
            break;
        }
    }
    let found = &mut buffer[..(range.end - start).min(opening.len() as u64) as usize];
    file.read_exact_at(found, start)?;
    Ok((start < range.end && opening.starts_with(found)).then_some(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clock_may_differ() {
        for (found, expected) in [
            ("a=12,b=3\n", Leftover::Whole(9)),
            ("a=99995,b=3\nnext", Leftover::Whole(12)),
            ("a=12,b=4\n", Leftover::Other),
            ("c=12,b=3\n", Leftover::Other),
            ("a=12,b=33\n", Leftover::Other),
            ("a", Leftover::CutShort),
            ("a=7", Leftover::CutShort),
            ("a=77,b=3", Leftover::CutShort),
        ] {
            assert_eq!(compare(found.as_bytes(), b"a=12,b=3\n", Span { start: 2, end: 4 }), expected, "{found}");
        }
        let several = |found: &str| compare(found.as_bytes(), b"a=1.2,u=34}\n", Span { start: 2, end: 10 });
        assert_eq!(several("a=77.888,u=9}\n"), Leftover::Whole(14));
        assert_eq!([several("a=7.8,u"), several("a=7.8,v=9}\n")], [Leftover::CutShort, Leftover::Other]);
        assert_eq!(compare(b"12,b\n", b"2,b\n", Span::default()), Leftover::Other);
        assert_eq!(compare(b"2,b\n", b"2,b\n", Span::default()), Leftover::Whole(4));
    }
}
