//! Finds where damage begins, and tells it from a file that is merely unfinished.

use super::log_reader::LogReader;
use super::transaction::ScannedTransaction;
use crate::base::error::Error;
use crate::binlog::Malformed;
use crate::binlog::event::{Event, HEADER_LEN, Header, Role};
use crate::input::source::{PageCursor, Segment};

impl LogReader<'_> {
    /// The reader trusts lengths that it has not verified, so the first damaged event may lie before where it failed.
    #[cold]
    pub(super) fn damage(&mut self, scanned: &ScannedTransaction, reason: &Malformed) -> Error {
        self.first_damage(scanned).unwrap_or_else(|| self.segment().damage(self.offset, reason))
    }

    #[cold]
    pub(super) fn unknown_event(&mut self, scanned: &ScannedTransaction, code: u8) -> Error {
        let reason = Malformed::because(format!("the event type {code} is unknown, and it may hold data"));
        self.first_damage(scanned).unwrap_or_else(|| self.segment().undecodable(self.offset, &reason))
    }

    /// Verifies the open transaction's events, up to and with the next one.
    pub(super) fn first_damage(&mut self, scanned: &ScannedTransaction) -> Option<Error> {
        let segment = self.segment().clone();
        let mut offset = if scanned.is_open { scanned.range.start } else { self.offset };
        let mut pages = PageCursor::starting_at(offset);
        while let Ok(Some(event)) = segment.event(offset, &mut self.decrypted)
            && offset <= self.offset
        {
            if let Err(reason) = segment.verify(&event) {
                return Some(segment.damage(offset, &reason));
            }
            offset += u64::from(event.header.length);
            pages.follow(&segment.mapping, offset);
        }
        None
    }

    pub(super) fn only_zeros_remain(&self) -> bool {
        let file = self.open_file();
        let rest = file.segment.mapping.range(self.offset, file.segment.end);
        // A file that has shrunk reads as zeros too, which shows only after they have been read.
        file.description.in_use
            && file.is_whole
            && rest.iter().all(|&byte| byte == 0)
            && file.segment.mapping.is_intact()
    }
}

/// Whether the event at `offset`, which runs past the end, is damaged and not just unfinished: its own end position is
/// the end of the bytes, or a whole event lies behind it.
pub(super) fn has_wrong_length(segment: &Segment, offset: u64) -> bool {
    const SEARCHED_BYTES: usize = 32 << 20;
    if segment.cipher.is_some() {
        return false;
    }
    let rest = segment.mapping.range(offset, segment.end);
    let ends_here =
        Header::parse(rest).is_some_and(|header| header.end_position == segment.end as u32 && header.end_position != 0);
    let is_event_after = |skip: usize| starts_with_event(&rest[skip..], offset + skip as u64, segment);
    ends_here || (HEADER_LEN..rest.len().min(SEARCHED_BYTES)).any(is_event_after)
}

fn starts_with_event(bytes: &[u8], offset: u64, segment: &Segment) -> bool {
    let Some(header) = Header::parse(bytes) else { return false };
    if header.end_position != (offset + u64::from(header.length)) as u32 || header.role() == Role::Unknown {
        return false;
    }
    let Some(raw) = bytes.get(..header.length as usize) else { return false };
    Event::new(raw, segment.format.checksummed).is_ok_and(|event| event.verify().is_ok())
}
