//! One binlog dump. Its events are written back into the layout that they have in the server's file.

use super::connection::{Answer, Connection, Refusal};
use super::{Settings, login};
use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, crc32, flag, kind};
use crate::binlog::format::{FIRST_EVENT, Flavour, FormatDescription, MAGIC};
use crate::error::{Error, Remedy, Result};
use crate::position::BinlogName;
use crate::source::spool::{Spool, SpoolFile};

const FILE_NOT_FOUND: u16 = 29;
const CANNOT_READ_BINLOG: u16 = 1236;
const SAME_REPLICA_ID: u16 = 4052;

/// Why a dump was left.
pub enum Ending {
    FileEnded,
    Enough,
    /// The file ends inside an event, as after a crash.
    CutTail,
    /// The server found the file damaged.
    Damage(String),
}

pub struct Transfer<'a> {
    pub log: &'a BinlogName,
    /// The file's name in messages.
    pub name: String,
    pub listed_size: u64,
    /// The offset at which there is enough.
    pub target: u64,
    pub spool: &'a Spool,
    pub file: &'a mut SpoolFile,
}

/// How far the dump has come.
struct Stream {
    /// The next event's offset in the server's file.
    offset: u64,
    /// `None` until the format description has come.
    is_checksummed: Option<bool>,
}

impl Transfer<'_> {
    pub fn run(mut self, settings: &Settings) -> Result<Ending> {
        let mut connection = login::connect(settings)?;
        let account = connection.account()?;
        let start = self.request(&mut connection, settings.replica_id)?;
        let mut stream = Stream { offset: start.into(), is_checksummed: None };
        loop {
            match connection.receive()? {
                Answer::Given(()) if connection.is_at_eof() => return Ok(Ending::FileEnded),
                Answer::Given(()) => {}
                Answer::Refused(refusal)
                    if matches!(refusal.code, CANNOT_READ_BINLOG | FILE_NOT_FOUND | SAME_REPLICA_ID) =>
                {
                    return self.ended_by(&refusal, stream.is_checksummed.is_some());
                }
                Answer::Refused(refusal) => return Err(connection.replication_refused(&account, refusal)),
            }
            let event = connection.packet.get(1..).unwrap_or_default();
            let header = Header::parse(event).ok_or_else(|| connection.broken("it sent a packet that is no event"))?;
            if let Some(ending) = self.take_event(header, event, &mut stream)? {
                return Ok(ending);
            }
        }
    }

    /// Returns the offset that it asked for.
    fn request(&self, connection: &mut Connection, replica_id: u32) -> Result<u32> {
        const COM_BINLOG_DUMP: u8 = 0x12;
        const NON_BLOCK: u16 = 1;
        const SEND_ANNOTATE_ROWS: u16 = 2;
        // Capability 4 has MariaDB send its own events as they are.
        connection.rows(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4",
        )?;
        // A request cannot name an offset past 4 GiB, or past the end, so the dump then starts from the top.
        let start = match u32::try_from(self.file.end) {
            Ok(offset) if self.file.end <= self.listed_size || !self.file.is_empty() => offset.max(FIRST_EVENT as u32),
            _ => FIRST_EVENT as u32,
        };
        let flags = NON_BLOCK | if connection.flavour == Flavour::MariaDb { SEND_ANNOTATE_ROWS } else { 0 };
        let mut command = vec![COM_BINLOG_DUMP];
        command.extend(start.to_le_bytes());
        command.extend(flags.to_le_bytes());
        command.extend(replica_id.to_le_bytes());
        command.extend(self.log.name.bytes());
        connection.command(&command)?;
        Ok(start)
    }

    /// `None` to go on.
    fn take_event(&mut self, header: Header, event: &[u8], stream: &mut Stream) -> Result<Option<Ending>> {
        let is_artificial =
            header.flags & flag::ARTIFICIAL != 0 || header.kind == kind::ROTATE && header.timestamp == 0;
        match (header.kind, stream.is_checksummed) {
            (kind::ROTATE, Some(_)) if is_artificial => Ok(Some(Ending::FileEnded)),
            (kind::FORMAT_DESCRIPTION, None) => self.take_description(header, event, stream),
            // Events come decrypted, so a filler takes the place of the one that says otherwise.
            (kind::HEARTBEAT | kind::HEARTBEAT_V2 | kind::START_ENCRYPTION, _) | (_, None) => Ok(None),
            _ if is_artificial => Ok(None),
            (_, Some(is_checksummed)) => {
                const FILLABLE: std::ops::Range<u32> = (HEADER_LEN + CHECKSUM_LEN) as u32..1 << 20;
                let hole = header.end_position.wrapping_sub(header.length).wrapping_sub(stream.offset as u32);
                if header.end_position != 0 && FILLABLE.contains(&hole) {
                    self.append(&filler(hole, is_checksummed), stream)?;
                }
                self.append(event, stream)?;
                Ok(self.ending_after(header, stream))
            }
        }
    }

    fn take_description(&mut self, header: Header, event: &[u8], stream: &mut Stream) -> Result<Option<Ending>> {
        stream.is_checksummed =
            Some(FormatDescription::parse(event).is_ok_and(|description| description.format.checksummed));
        // The dump hides whether the file was closed, so it must count as one that may end in a crash.
        let in_use = Header { flags: header.flags | flag::IN_USE, ..header };
        let head = [&MAGIC[..], &in_use.to_bytes(), &event[HEADER_LEN..]].concat();
        if !self.file.is_of(&head) {
            return Err(Error::lasting(format!(
                "{} was replaced while it was being fetched; run binferry again",
                self.name
            )));
        }
        let is_past_the_end = self.file.end > self.listed_size.max(head.len() as u64) && self.file.is_empty();
        self.spool.append(self.file, head.get(self.file.end as usize..).unwrap_or_default())?;
        stream.offset = stream.offset.max(head.len() as u64);
        self.file.head = head;
        Ok(is_past_the_end.then_some(Ending::FileEnded))
    }

    /// A dump that starts from the top passes over what the file has already.
    fn append(&mut self, event: &[u8], stream: &mut Stream) -> Result<()> {
        if stream.offset == self.file.end {
            self.spool.append(self.file, event)?;
        }
        stream.offset += event.len() as u64;
        Ok(())
    }

    fn ending_after(&self, header: Header, stream: &Stream) -> Option<Ending> {
        if header.kind == kind::ROTATE {
            Some(Ending::FileEnded)
        } else if stream.offset < self.target {
            None
        } else if stream.offset == self.file.end {
            Some(Ending::Enough)
        } else {
            // No event starts where the file was to go on, so this is another file of the same name.
            Some(Ending::FileEnded)
        }
    }

    /// The server has one code for every reason to end a dump, so only its words tell damage from the rest.
    fn ended_by(&self, refusal: &Refusal, has_begun: bool) -> Result<Ending> {
        const DAMAGE: [&str; 5] = ["bogus data", "crc check", "corrupt", "bad magic", "not a binary log"];
        let says = |words: &str| refusal.message.to_lowercase().contains(words);
        let message = format!("{} cannot be fetched: the server says: {}", self.name, refusal.message);
        if refusal.code == SAME_REPLICA_ID || says("with the same server_") {
            Err(Error::unavailable(message).with_remedy(Remedy::UseOwnReplicaId))
        } else if has_begun && says("truncated in the middle") {
            Ok(Ending::CutTail)
        } else if DAMAGE.into_iter().any(says) {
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
    let checksum = if is_checksummed { crc32(&event) } else { 0 };
    event.extend(checksum.to_le_bytes());
    event
}
