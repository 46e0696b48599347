//! One fetch from a dump. Its events are written back into the layout that they have in the server's file.

use std::time::{Duration, Instant};

use super::connection::{Answer, Refusal};
use super::dump::{Dump, Sent};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, flag, kind};
use crate::binlog::format::{FormatDescription, MAGIC};
use crate::input::source::spool::{Spool, SpoolFile};

const USE_OWN_REPLICA_ID: Remedy = Remedy::new("Give each reader its own DATABASE_REPLICA_ID, or leave it at 0");

const FILE_NOT_FOUND: u16 = 29;
const CANNOT_READ_BINLOG: u16 = 1236;
const SAME_REPLICA_ID: u16 = 4052;

/// MySQL lists what it has written, but sends only what it has synced, which a group commit can delay by a second.
pub const LONGEST_DELAY: Duration = Duration::from_secs(3);
/// On a slow link, a window is handed on after this long, so that publishing need not wait for all of it.
const WINDOW_TIME: Duration = Duration::from_millis(200);
const CLOCK_CHECK_BYTES: u64 = 64 << 10;

/// Why a fetch ended. After the first three, the dump can go on.
pub enum Ending {
    Enough,
    /// It has all that was listed of the newest file.
    CaughtUp,
    FileEnded,
    /// The server has no more of this file to give.
    DumpEnded,
    /// The file ends inside an event, as after a crash.
    CutTail,
    /// The server found the file damaged.
    Damage(String),
}

/// What is wanted of a file.
pub struct Wanted {
    /// The file's name in messages.
    pub name: String,
    pub listed_size: u64,
    pub is_newest: bool,
    /// The fetch must get past the first of these offsets, and has enough at the second.
    pub beyond: u64,
    pub target: u64,
}

pub struct Transfer<'a> {
    pub wanted: &'a Wanted,
    pub dump: &'a mut Dump,
    pub spool: &'a Spool,
    pub file: &'a mut SpoolFile,
}

impl Transfer<'_> {
    pub fn run(mut self) -> Result<Ending> {
        let started = Instant::now();
        let mut next_clock_check = self.wanted.beyond.max(self.file.end) + CLOCK_CHECK_BYTES;
        let mut quiet_since = None;
        loop {
            if let Some(ending) = self.ending_here() {
                return Ok(ending);
            }
            if self.file.end >= next_clock_check {
                if started.elapsed() > WINDOW_TIME {
                    return Ok(Ending::Enough);
                }
                next_clock_check = self.file.end + CLOCK_CHECK_BYTES;
            }
            match self.dump.receive()? {
                Answer::Given(Sent::Event(header)) => {
                    quiet_since = None;
                    self.take_event(header)?;
                }
                Answer::Given(Sent::Heartbeat) => {
                    if quiet_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_DELAY {
                        return Ok(Ending::DumpEnded);
                    }
                }
                Answer::Given(Sent::Announcement) => {}
                Answer::Given(Sent::End) => return Ok(Ending::DumpEnded),
                Answer::Refused(refusal)
                    if matches!(refusal.code, CANNOT_READ_BINLOG | FILE_NOT_FOUND | SAME_REPLICA_ID) =>
                {
                    return self.ended_by(&refusal);
                }
                Answer::Refused(refusal) => return Err(self.dump.refused(refusal)),
            }
        }
    }

    /// `None` to go on.
    fn ending_here(&self) -> Option<Ending> {
        let Wanted { listed_size, is_newest, target, .. } = *self.wanted;
        let dumped = &self.dump.file;
        dumped.is_checksummed?;
        let ending = if self.file.is_empty() && self.file.end > listed_size.max(dumped.offset) {
            Ending::DumpEnded
        } else if dumped.has_ended {
            Ending::FileEnded
        } else if dumped.offset >= listed_size && is_newest && self.dump.is_following {
            Ending::CaughtUp
        } else if dumped.offset >= target.max(self.file.end) {
            Ending::Enough
        } else {
            return None;
        };
        // If no event starts where the file was to go on, this is another file of the same name.
        Some(if dumped.offset == self.file.end { ending } else { Ending::DumpEnded })
    }

    fn take_event(&mut self, header: Header) -> Result<()> {
        const FILLABLE: std::ops::Range<u32> = (HEADER_LEN + CHECKSUM_LEN) as u32..1 << 20;
        match (header.kind, self.dump.file.is_checksummed) {
            (kind::FORMAT_DESCRIPTION, None) => self.take_description(header),
            // Events come decrypted, so a filler takes the place of the one that says otherwise.
            (kind::START_ENCRYPTION, _) | (_, None) => Ok(()),
            _ if header.flags & flag::ARTIFICIAL != 0 => Ok(()),
            (_, Some(is_checksummed)) => {
                let hole = header.end_position.wrapping_sub(header.length).wrapping_sub(self.dump.file.offset as u32);
                if header.end_position != 0 && FILLABLE.contains(&hole) {
                    if self.is_level() {
                        self.spool.append(self.file, &filler(hole, is_checksummed))?;
                    }
                    self.dump.file.offset += u64::from(hole);
                }
                if self.is_level() {
                    self.append_event()?;
                }
                self.dump.file.offset += u64::from(header.length);
                self.dump.file.has_ended = header.kind == kind::ROTATE;
                Ok(())
            }
        }
    }

    /// A dump that starts from the top passes over what the file has already.
    fn is_level(&self) -> bool {
        self.dump.file.offset == self.file.end
    }

    /// After a failure the file ends before the event, where another dump can go on.
    fn append_event(&mut self) -> Result<()> {
        let start = self.file.end;
        self.spool.append(self.file, self.dump.start_of_event())?;
        loop {
            match self.dump.more_of_event() {
                Ok(Some(piece)) => self.spool.append(self.file, piece)?,
                Ok(None) => return Ok(()),
                Err(error) => return self.spool.cut(self.file, start).and(Err(error)),
            }
        }
    }

    fn take_description(&mut self, header: Header) -> Result<()> {
        let event = self.dump.start_of_event();
        let is_checksummed = FormatDescription::parse(event).is_ok_and(|description| description.format.checksummed);
        // The dump hides whether the file was closed, so it must count as one that may end in a crash.
        let in_use = Header { flags: header.flags | flag::IN_USE, ..header };
        let head = [&MAGIC[..], &in_use.to_bytes(), &event[HEADER_LEN..]].concat();
        if !self.file.is_of(&head) {
            let name = &self.wanted.name;
            return Err(Error::lasting(format!("{name} was replaced while it was being fetched; run binferry again")));
        }
        self.spool.append(self.file, head.get(self.file.end as usize..).unwrap_or_default())?;
        self.dump.file.is_checksummed = Some(is_checksummed);
        self.dump.file.offset = self.dump.file.offset.max(head.len() as u64);
        self.file.head = head;
        Ok(())
    }

    /// The server has one code for every reason to end a dump, so only its words tell damage from the rest.
    fn ended_by(&self, refusal: &Refusal) -> Result<Ending> {
        const DAMAGE: [&str; 5] = ["bogus data", "crc check", "corrupt", "bad magic", "not a binary log"];
        let says = |words: &str| refusal.message.to_lowercase().contains(words);
        let message = format!("{} cannot be fetched: the server says: {}", self.wanted.name, refusal.message);
        let has_begun = self.dump.file.is_checksummed.is_some();
        // In another file of the same name, the offset can lie inside an event, whose bytes then pass for a length.
        let starts_inside_event = has_begun && self.file.is_empty() && says("exceeded max_allowed_packet");
        if refusal.code == SAME_REPLICA_ID || says("with the same server_") {
            Err(Error::unavailable(message).with_remedy(USE_OWN_REPLICA_ID))
        } else if has_begun && says("truncated in the middle") {
            Ok(Ending::CutTail)
        } else if starts_inside_event || DAMAGE.into_iter().any(says) {
            Ok(Ending::Damage(format!("the server says: {}", refusal.message)))
        } else {
            // Among these is a file that was purged since the listing, which the next pass finds as a gap.
            Err(Error::unavailable(message))
        }
    }
}

/// An ignorable event that keeps later events at their offsets.
fn filler(length: u32, is_checksummed: bool) -> Vec<u8> {
    let header =
        Header { timestamp: 0, kind: kind::IGNORABLE, server_id: 0, length, end_position: 0, flags: flag::IGNORABLE };
    let mut event = header.to_bytes().to_vec();
    event.resize(length as usize - CHECKSUM_LEN, 0);
    let checksum = if is_checksummed { crc32fast::hash(&event) } else { 0 };
    event.extend(checksum.to_le_bytes());
    event
}
