//! A statement's text inside JSON messages: whole in the first, and cut short in the rest.

use crate::base::escape;
use crate::binlog::position::Coordinates;
use crate::change::{Origin, SqlText};
use crate::pipeline::message::ELLIPSIS;

#[derive(Debug, Clone, Copy)]
pub enum Limit {
    /// The first message is whole; later ones have at most this many bytes. With 0 all are empty.
    LaterBytes(usize),
    /// Every message has at most this many characters.
    Characters(usize),
}

impl Limit {
    pub fn later_bytes(setting: Option<usize>) -> Self {
        Self::LaterBytes(setting.unwrap_or(1024))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct StatementId {
    transaction: Coordinates,
    first_event: u32,
}

/// Remembers the statement of the last message, and its shortened text.
#[derive(Default)]
pub struct StatementText {
    statement: Option<StatementId>,
    shortened: Vec<u8>,
    is_shortened_valid: bool,
    was_whole_text_left_out: bool,
}

impl StatementText {
    /// Starts a chunk.
    pub fn reset(&mut self) {
        self.statement = None;
        self.is_shortened_valid = false;
        self.was_whole_text_left_out = false;
    }

    /// Takes it that an earlier chunk has given this statement's first message.
    pub fn continue_statement(&mut self, transaction: Coordinates, first_event: u32) {
        self.statement = Some(StatementId { transaction, first_event });
    }

    /// Whether the last text would have been whole in its statement's first message, and was not.
    pub fn was_whole_text_left_out(&self) -> bool {
        self.was_whole_text_left_out
    }

    /// Writes the inside of a JSON string.
    #[inline]
    pub(super) fn write(&mut self, origin: &Origin, limit: Limit, out: &mut Vec<u8>) {
        let statement = Some(StatementId { transaction: origin.transaction.end, first_event: origin.statement });
        let is_first = self.statement != statement;
        if is_first {
            self.statement = statement;
            self.is_shortened_valid = false;
        }
        self.was_whole_text_left_out = !is_first && matches!(limit, Limit::LaterBytes(1..));
        match limit {
            Limit::LaterBytes(0) => {}
            Limit::LaterBytes(_) if is_first => Self::write_whole(origin.sql, out),
            _ => {
                if !self.is_shortened_valid {
                    shorten(origin.sql, limit, &mut self.shortened);
                    self.is_shortened_valid = true;
                }
                out.extend_from_slice(&self.shortened);
            }
        }
    }

    pub fn write_whole(sql: SqlText, out: &mut Vec<u8>) {
        if sql.is_ascii() { escape::json(sql.bytes, out) } else { escape::json(sql.to_utf8().as_bytes(), out) }
    }
}

fn shorten(sql: SqlText, limit: Limit, out: &mut Vec<u8>) {
    out.clear();
    // No character takes more than four bytes, so the rest need not be converted.
    let (Limit::LaterBytes(most) | Limit::Characters(most)) = limit;
    let needed = sql.bytes.len().min(most.saturating_mul(4).saturating_add(8));
    let text = SqlText { bytes: &sql.bytes[..needed], ..sql }.to_utf8();
    match limit {
        Limit::Characters(_) => {
            let kept = text.char_indices().nth(most).map_or(text.len(), |(offset, _)| offset);
            escape::json(&text.as_bytes()[..kept], out);
        }
        Limit::LaterBytes(_) if text.len() <= most => escape::json(text.as_bytes(), out),
        Limit::LaterBytes(_) if most < ELLIPSIS.len() => {}
        Limit::LaterBytes(_) => {
            let kept = text.floor_char_boundary(most - ELLIPSIS.len());
            escape::json(&text.as_bytes()[..kept], out);
            out.extend_from_slice(ELLIPSIS.as_bytes());
        }
    }
}
