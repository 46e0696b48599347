//! Commands and answers, in version 2 of the protocol.

use redis_protocol::resp2::encode::encode_borrowed;
use redis_protocol::resp2::types::BorrowedFrame;
pub use redis_protocol::resp2::types::OwnedFrame as Answer;
pub use redis_protocol::resp2::types::Resp2Frame;

/// Empty unless the answer is an array.
pub fn items(answer: &Answer) -> &[Answer] {
    if let Answer::Array(items) = answer { items } else { &[] }
}

/// The answer's own error, or the first one inside it.
pub fn error_in(answer: &Answer) -> Option<&str> {
    if let Answer::Error(error) = answer { Some(error) } else { items(answer).iter().find_map(error_in) }
}

/// Commands back to back, to be written at once.
#[derive(Default)]
pub struct Commands {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Commands {
    pub fn push(&mut self, words: &[&[u8]]) {
        let words: Vec<_> = words.iter().copied().map(BorrowedFrame::BulkString).collect();
        let (command, start) = (BorrowedFrame::Array(&words), self.bytes.len());
        self.bytes.resize(start + command.encode_len(false), 0);
        encode_borrowed(&mut self.bytes[start..], &command, false).expect("there is room for it");
        self.count += 1;
    }
}
