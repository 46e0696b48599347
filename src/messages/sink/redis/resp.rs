//! The bytes of commands and answers, in version 2 of the protocol.

use nom::branch::alt;
use nom::bytes::streaming::{tag, take, take_until};
use nom::character::streaming::{char, crlf, i64, usize};
use nom::multi::count;
use nom::sequence::{delimited, terminated};
use nom::{IResult, Parser};

/// No command that is sent has a deeper answer.
const MOST_DEPTH: u8 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Bytes(Vec<u8>),
    Integer(i64),
    Array(Vec<Answer>),
    Null,
    Error(String),
}

impl Answer {
    /// Empty unless it is an array.
    pub fn items(&self) -> &[Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Its own error, or the first one inside it.
    pub fn error(&self) -> Option<&str> {
        if let Self::Error(error) = self { Some(error) } else { self.items().iter().find_map(Self::error) }
    }

    pub fn parse(input: &[u8]) -> IResult<&[u8], Self> {
        parse_within(MOST_DEPTH, input)
    }
}

fn parse_within(depth: u8, input: &[u8]) -> IResult<&[u8], Answer> {
    let line = |mark| delimited(char(mark), take_until("\r\n"), crlf);
    let length = |mark| delimited(char(mark), usize, crlf);
    let bulk = length('$').flat_map(|bytes| terminated(take(bytes), crlf));
    let array = nom::combinator::verify(length('*'), |_| depth > 0)
        .flat_map(|items| count(|input| parse_within(depth - 1, input), items));
    alt((
        line('+').or(bulk).map(|bytes: &[u8]| Answer::Bytes(bytes.to_vec())),
        line('-').map(|text| Answer::Error(String::from_utf8_lossy(text).into_owned())),
        delimited(char(':'), i64, crlf).map(Answer::Integer),
        tag("$-1\r\n").or(tag("*-1\r\n")).map(|_| Answer::Null),
        array.map(Answer::Array),
    ))
    .parse(input)
}

/// Commands back to back, to be written at once.
#[derive(Default)]
pub struct Commands {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Commands {
    pub fn push(&mut self, words: &[&[u8]]) {
        self.count += 1;
        self.write_length(b'*', words.len());
        for word in words {
            self.write_length(b'$', word.len());
            self.bytes.extend_from_slice(word);
            self.bytes.extend_from_slice(b"\r\n");
        }
    }

    fn write_length(&mut self, mark: u8, length: usize) {
        self.bytes.push(mark);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_incomplete_until_its_last_byte() {
        let bytes = b"*5\r\n+OK\r\n$4\r\na\r\nb\r\n:-7\r\n$-1\r\n*1\r\n-ERR no\r\n";
        for end in 0..bytes.len() {
            assert!(Answer::parse(&bytes[..end]).unwrap_err().is_incomplete(), "{end}");
        }
        let (_, answer) = Answer::parse(bytes).unwrap();
        assert_eq!(answer.items()[1..4], [Answer::Bytes(b"a\r\nb".to_vec()), Answer::Integer(-7), Answer::Null]);
        assert_eq!(answer.error(), Some("ERR no"));
        for garbage in [&b"HTTP/1.1 400"[..], &b"*1\r\n".repeat(100_000)] {
            assert!(!Answer::parse(garbage).unwrap_err().is_incomplete());
        }
    }
}
