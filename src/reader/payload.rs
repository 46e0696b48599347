//! MySQL's compressed transactions. Each is inflated into a segment of its own, which then reads like any other.

use std::io::{self, Read, Write};
use std::sync::Arc;

use super::{LogReader, ScannedTransaction, Step};
use crate::binlog::event::Role;
use crate::binlog::format::EventFormat;
use crate::binlog::{Malformed, compress, table_map};
use crate::error::{Error, Result};
use crate::source::{Mapping, PageCursor, Segment, SegmentRange};

/// A larger transaction is inflated to a temporary file.
const IN_MEMORY_BYTES: u64 = 1 << 20;
/// A server does not compress a transaction that stays above 1 GiB, and real rows shrink by far less than 64 times.
const MAX_INFLATED_BYTES: u64 = 64 << 30;

/// `corrupt` names a stream that does not inflate. A full disk is another error.
fn inflate(stream: impl Read, corrupt: impl Fn(io::Error) -> Error) -> Result<Mapping> {
    let no_room = |error| Error::temporary_file(&error);
    let mut stream = stream.take(MAX_INFLATED_BYTES);
    let mut read_block = |block: &mut Vec<u8>| {
        block.clear();
        stream.by_ref().take(IN_MEMORY_BYTES).read_to_end(block).map_err(&corrupt)
    };
    let mut block = Vec::new();
    if (read_block(&mut block)? as u64) < IN_MEMORY_BYTES {
        return Ok(Mapping::owned(0, block));
    }
    let mut file = tempfile::tempfile().map_err(no_room)?;
    while !block.is_empty() {
        file.write_all(&block).map_err(no_room)?;
        read_block(&mut block)?;
    }
    Mapping::map(Arc::new(file), 0, 0).map_err(no_room)
}

impl LogReader<'_> {
    pub(super) fn unpack(&mut self, group: &mut ScannedTransaction, end: u64) -> Result<Option<Step>> {
        let (outer, at) = (self.segment().clone(), self.at);
        let damage = |reason: Malformed| outer.undecodable(at, &reason);
        let server = self.view().server();
        let event = outer.whole_event(at, &mut self.decrypted)?;
        let corrupt =
            |error| damage(Malformed::because(format!("the compressed transaction does not inflate ({error})")));
        let window = inflate(compress::payload(event.body).map_err(damage)?, corrupt)?;
        (self.last_event, group.commit.timestamp) = ((at, event.fingerprint()), event.header.timestamp);
        let format = EventFormat { checksummed: false, ..outer.format };
        let inner = Segment {
            end: window.end(),
            window: Arc::new(window),
            format,
            cipher: None,
            packed_at: Some(at),
            ..Segment::clone(&outer)
        };

        let (mut offset, mut trail) = (0, PageCursor::default());
        loop {
            let event = inner.whole_event(offset, &mut self.decrypted)?;
            let role = event.header.role();
            offset += u64::from(event.header.length);
            trail.follow(&inner.window, offset);
            if matches!(role, Role::Unknown | Role::Payload | Role::Gtid | Role::Format | Role::Incident) {
                return Err(damage(Malformed::new("a compressed transaction holds an event that cannot be in one")));
            } else if let (Role::TableMap, Some(seen)) = (role, &mut self.seen_maps) {
                let (id, description) = table_map::split_id(event.body).map_err(damage)?;
                group.new_maps.extend(seen.insert(id).then(|| description.to_vec()));
            }
            if role != Role::Housekeeping && group.feed(&event, role, server, &mut self.inflated).map_err(damage)? {
                break;
            }
        }
        self.end_span(group, end);
        group.earlier.push(SegmentRange { segment: Arc::new(inner), range: 0..offset });
        self.at = end;
        self.close(group);
        Ok(Some(Step::Transaction))
    }
}
