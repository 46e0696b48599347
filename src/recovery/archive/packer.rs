//! Copies a log's bytes from its source into a compressed temporary file. It goes by the events' lengths alone, which
//! are in clear in an encrypted log too.

use std::fs::File;
use std::io::{self, Write};

use super::tail::Tail;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::event::{HEADER_LEN, Header, flag, kind};
use crate::binlog::format::{FIRST_EVENT, MAGIC, has_magic};
use crate::input::source::{Birth, Fetched, PageCursor, Source};

const ARCHIVE_FILES: Remedy = Remedy::new("Set BINLOG_SOURCE to the server's folder, or to sftp://");
/// A frame that `zstd` skips. It ends each whole log, and shows that binferry wrote the file.
pub const SIGNATURE: &[u8] = b"\x5B\x2A\x4D\x18\x08\0\0\0binferry";
const LEVEL: i32 = 1;
/// Where a log's first event has the flag that the server has not closed it.
const IN_USE_OFFSET: usize = FIRST_EVENT as usize + 17;
const STEP_BYTES: u64 = 4 << 20;

/// What a walk through a log's events has found.
pub struct Walk {
    pub tail: Tail,
    /// How far its bytes go. They may end inside an event.
    pub length: u64,
    pub last_kind: u8,
    pub last_time: u32,
    /// The server's flag. A log that comes from the server itself always has it.
    pub is_in_use: bool,
    /// Its events cannot be read without a key.
    pub is_encrypted: bool,
    /// Why the source could give no more.
    pub damage: Option<String>,
}

impl Walk {
    pub fn has_closing_event(&self) -> bool {
        !self.is_encrypted && self.tail.end == self.length && matches!(self.last_kind, kind::ROTATE | kind::STOP)
    }
}

pub struct Packer(zstd::Encoder<'static, File>);

impl Packer {
    pub fn new() -> Result<Self> {
        let begin = || {
            let mut encoder = zstd::Encoder::new(tempfile::tempfile()?, LEVEL)?;
            encoder.include_checksum(true)?;
            Ok(Self(encoder))
        };
        begin().map_err(|error: io::Error| Error::temporary_file(&error))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(|error| Error::temporary_file(&error))
    }

    pub fn finish(self, ending: &[u8]) -> Result<File> {
        let finished = self.0.finish().and_then(|mut file| file.write_all(ending).map(|()| file));
        finished.map_err(|error| Error::temporary_file(&error))
    }
}

/// What a walk gives away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Take {
    Nothing,
    WholeEvents,
    /// Every byte of a log that the server has left, with its flag as the server has then cleared it.
    ClosedLog,
}

/// Goes from `tail` to the end of its log, and gives `packer` what it passes.
pub fn walk(source: &mut dyn Source, tail: Tail, take: Take, packer: &mut Packer) -> Result<Walk> {
    let (log, name) = (tail.log.clone(), source.describe(&tail.log));
    let mut walk =
        Walk { length: tail.end, tail, last_kind: 0, last_time: 0, is_in_use: true, is_encrypted: false, damage: None };
    loop {
        let from = walk.tail.end;
        let fetched = source.fetch(&log, from, walk.length)?;
        if from > 0 && Birth::of(&fetched.head) != walk.tail.birth {
            return Err(Error::unavailable(format!("{name} changed while it was being archived")));
        } else if fetched.head.len() >= MAGIC.len() && !has_magic(&fetched.head) {
            walk.damage = Some("it is no binlog".into());
            return Ok(walk);
        } else if source.decrypts(&log) || from == 0 && has_filler(&fetched) {
            let problem = format!("{name} is encrypted, and the server sends it in clear, so it is not archived");
            return Err(Error::usage(problem).with_remedy(ARCHIVE_FILES));
        }
        let is_stuck = !pass_events(&mut walk, &fetched);
        let is_last = fetched.reaches_end || is_stuck && take != Take::ClosedLog;
        let end = if is_last && take == Take::ClosedLog { walk.length } else { walk.tail.end };
        for start in (from..end).step_by(STEP_BYTES as usize).filter(|_| take != Take::Nothing) {
            let bytes = fetched.mapping.range(start, end.min(start + STEP_BYTES));
            match bytes.get(IN_USE_OFFSET).filter(|_| start == 0 && take == Take::ClosedLog && source.hides_closing()) {
                Some(flags) => packer.write(
                    &[&bytes[..IN_USE_OFFSET], &[flags & !(flag::IN_USE as u8)], &bytes[IN_USE_OFFSET + 1..]].concat(),
                )?,
                None => packer.write(bytes)?,
            }
            fetched.mapping.release_bytes(bytes);
        }
        if !fetched.mapping.is_intact() {
            return Err(Error::unavailable(format!("{name} shrank while it was being archived")));
        } else if is_last {
            walk.damage = fetched.damage.map(|damage| damage.to_string());
            return Ok(walk);
        }
    }
}

/// The server source puts one in the place of the event that starts encryption.
fn has_filler(fetched: &Fetched) -> bool {
    let header_at = |offset: u64| Header::parse(fetched.mapping.range(offset, offset + HEADER_LEN as u64));
    let second = header_at(FIRST_EVENT).and_then(|first| header_at(FIRST_EVENT + u64::from(first.length)));
    fetched.head.starts_with(&MAGIC)
        && second.is_some_and(|second| (second.kind, second.server_id) == (kind::IGNORABLE, 0))
}

/// Returns false if it has met bytes that can be no event.
fn pass_events(walk: &mut Walk, Fetched { head, mapping, .. }: &Fetched) -> bool {
    const OPAQUE_SAMPLE: u64 = 64;
    let header_in_head = |offset: u64| Header::parse(head.get(offset as usize..)?);
    let first = header_in_head(FIRST_EVENT);
    let second = first.and_then(|first| header_in_head(FIRST_EVENT + u64::from(first.length)));
    walk.tail.birth = Birth::of(head);
    walk.length = mapping.end();
    walk.is_in_use = first.is_none_or(|first| first.flags & flag::IN_USE != 0);
    walk.is_encrypted = second.is_some_and(|second| second.kind == kind::START_ENCRYPTION);
    // MySQL encrypts the lengths too.
    if has_magic(head) && !head.starts_with(&MAGIC) {
        (walk.is_in_use, walk.is_encrypted) = (true, true);
        let start = mapping.end().saturating_sub(OPAQUE_SAMPLE).max(mapping.start());
        if start < mapping.end() {
            walk.tail.advance(start, mapping.range(start, mapping.end()));
        }
        return true;
    }
    let mut pages = PageCursor::starting_at(walk.tail.end);
    let mut last = None;
    let mut offset = walk.tail.end.max(FIRST_EVENT);
    let is_sound = loop {
        match Header::parse(mapping.range(offset, mapping.end())) {
            Some(header) if header.length < HEADER_LEN as u32 => break false,
            Some(header) if offset + u64::from(header.length) <= mapping.end() => {
                (walk.last_kind, walk.last_time) = (header.kind, walk.last_time.max(header.timestamp));
                last = Some(offset);
                offset += u64::from(header.length);
                pages.follow(mapping, offset);
            }
            _ => break true,
        }
    };
    if let Some(last) = last {
        walk.tail.advance(last, mapping.range(last, offset));
    }
    is_sound
}
