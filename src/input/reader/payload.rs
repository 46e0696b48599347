//! MySQL's compressed transactions. Each is inflated into a segment of its own, which then reads like any other.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;

use super::log_reader::LogReader;
use super::transaction::ScannedTransaction;
use crate::base::error::{Error, Result};
use crate::binlog::compress::Payload;
use crate::binlog::event::{Event, Role};
use crate::binlog::position::Anchor;
use crate::binlog::{Malformed, table_map};
use crate::input::source::{Mapping, PageCursor, ReleasingReader, Segment, SegmentRange};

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

/// Inflates the Transaction_payload event at `offset`, whatever its size.
fn unpack(outer: &Segment, offset: u64, event: &Event) -> Result<Arc<Segment>> {
    let damage = |reason: Malformed| outer.undecodable(offset, &reason);
    let corrupt = |error| damage(Malformed::because(format!("the compressed transaction does not inflate ({error})")));
    let payload = Payload::parse(event.body).map_err(damage)?;
    let stream = BufReader::with_capacity(128 << 10, ReleasingReader::new(&outer.mapping, payload.stream));
    let events = inflate(payload.events(stream).map_err(damage)?, corrupt)?;
    Ok(Arc::new(outer.unpacked(offset, events)))
}

impl LogReader<'_> {
    /// Reads the whole of the open transaction from the next event. `inflated` has its events if they are at hand.
    pub(super) fn read_compressed(
        &mut self,
        scanned: &mut ScannedTransaction,
        inflated: Option<Arc<Segment>>,
    ) -> Result<()> {
        let outer = self.segment().clone();
        let at = self.offset;
        let damage = |reason: Malformed| outer.undecodable(at, &reason);
        let server = self.open_file().server();
        let event = outer.whole_event(at, &mut self.decrypted)?;
        let inner = inflated.map_or_else(|| unpack(&outer, at, &event), Ok)?;
        let end = at + u64::from(event.header.length);
        self.last_event = Anchor { offset: at, fingerprint: event.fingerprint() };
        scanned.transaction.timestamp = event.header.timestamp;

        let mut offset = 0;
        let mut pages = PageCursor::default();
        loop {
            let event = inner.whole_event(offset, &mut self.decrypted)?;
            let role = event.header.role();
            offset += u64::from(event.header.length);
            pages.follow(&inner.mapping, offset);
            if matches!(role, Role::Unknown | Role::Payload | Role::Gtid | Role::Format | Role::Incident) {
                return Err(damage(Malformed::new("a compressed transaction holds an event that cannot be in one")));
            }
            if let (Role::TableMap, Some(reported)) = (role, &mut self.reported_maps) {
                let (id, description) = table_map::split_id(event.body).map_err(damage)?;
                if reported.insert(id) {
                    scanned.new_maps.push(description.to_vec());
                }
            }
            if role != Role::Housekeeping && scanned.feed(&event, role, server, &mut self.inflated).map_err(damage)? {
                break;
            }
        }
        self.offset = end;
        self.close(scanned);
        scanned.range.end = at;
        scanned.unpacked = Some(SegmentRange { segment: inner, range: 0..offset });
        Ok(())
    }
}
