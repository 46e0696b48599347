//! Binlogs over the replication protocol, written back into the layout that they have in the server's files.

use super::Settings;
use super::connection::Connection;
use crate::binlog::Malformed;
use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, crc32, flag, kind};
use crate::binlog::format::{FIRST_EVENT, Flavour, FormatDescription, MAGIC};
use crate::error::{Error, ErrorKind, Result};
use crate::source::segment::damage;
use crate::source::spool::{Spool, SpoolFile};
use crate::source::{BinlogName, Fetched, Listing, Source, SpoolSettings};

pub struct Dump {
    settings: Settings,
    spool: Spool,
    /// For listing. A dump uses up its connection, so each has a new one.
    lister: Option<Connection>,
    sizes: Vec<(BinlogName, u64)>,
}

/// Why a stream was left.
enum Ending {
    FileEnded,
    Enough,
    Complaint(String),
}

impl Dump {
    pub fn new(settings: Settings, spool: SpoolSettings) -> Self {
        Self { settings, spool: Spool::new(spool), lister: None, sizes: Vec::new() }
    }

    fn listed_size(&self, log: &BinlogName) -> u64 {
        self.sizes.iter().rev().find(|(listed, _)| listed == log).map_or(0, |(_, size)| *size)
    }

    /// Appends events to `part` until it reaches `target`.
    fn stream(&self, log: &BinlogName, part: &mut SpoolFile, target: u64) -> Result<Ending> {
        const COM_BINLOG_DUMP: u8 = 0x12;
        const NON_BLOCK: u16 = 1;
        const SEND_ANNOTATE_ROWS: u16 = 2;
        const CANNOT_READ_BINLOG: u16 = 1236;
        const FILE_NOT_FOUND: u16 = 29;

        let mut connection = Connection::open(&self.settings)?;
        let account = connection.account()?;
        // Capability 4 has MariaDB send its own events as they are.
        connection.rows(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4",
        )?;
        // A request cannot name an offset past 4 GiB, or past the end, so the stream then starts from the top.
        let start = u32::try_from(part.end)
            .ok()
            .filter(|_| part.end <= self.listed_size(log) || !part.is_empty())
            .unwrap_or(0)
            .max(FIRST_EVENT as u32);
        let flags = NON_BLOCK | if connection.flavour == Flavour::MariaDb { SEND_ANNOTATE_ROWS } else { 0 };
        let id = self.settings.replica_id;
        connection.command(
            &[
                &[COM_BINLOG_DUMP][..],
                &start.to_le_bytes(),
                &flags.to_le_bytes(),
                &id.to_le_bytes(),
                log.name.as_bytes(),
            ]
            .concat(),
        )?;

        let (mut at, mut checksummed) = (u64::from(start), None);
        loop {
            match connection.receive()? {
                Ok(()) if connection.is_at_eof() => return Ok(Ending::FileEnded),
                Ok(()) => {}
                Err(refusal) if refusal.code == CANNOT_READ_BINLOG && checksummed.is_some() => {
                    return Ok(Ending::Complaint(refusal.message));
                }
                Err(refusal) if matches!(refusal.code, CANNOT_READ_BINLOG | FILE_NOT_FOUND) => {
                    let reason = Malformed::because(format!("the server says: {}", refusal.message));
                    // A file that was purged or reset since the listing shows as a gap at the next one.
                    return Err(if refusal.message.contains("index file") || start > FIRST_EVENT as u32 {
                        Error::unavailable(format!("{} cannot be fetched: {reason}", self.describe(log)))
                    } else {
                        damage(&self.describe(log), log, FIRST_EVENT, &reason)
                    });
                }
                Err(refusal) => return Err(connection.replication_refused(&account, refusal)),
            }
            let event = connection.packet.get(1..).unwrap_or_default();
            let header = Header::parse(event).ok_or_else(|| connection.broken("it sent a packet that is no event"))?;
            let is_made_up =
                header.flags & flag::ARTIFICIAL != 0 || header.kind == kind::ROTATE && header.timestamp == 0;
            match (header.kind, checksummed) {
                (kind::ROTATE, Some(_)) if is_made_up => return Ok(Ending::FileEnded),
                (kind::FORMAT_DESCRIPTION, None) => {
                    checksummed =
                        Some(FormatDescription::parse(event).is_ok_and(|description| description.format.checksummed));
                    // The stream hides whether the file was closed, so it must count as one that may end in a crash.
                    let head = [
                        &MAGIC[..],
                        &Header { flags: header.flags | flag::IN_USE, ..header }.to_bytes(),
                        &event[HEADER_LEN..],
                    ]
                    .concat();
                    if !part.is_of(&head) {
                        return Err(Error::lasting(format!(
                            "{} was replaced while it was being fetched; run binferry again",
                            self.describe(log)
                        )));
                    }
                    let is_past_the_end = part.end > self.listed_size(log).max(head.len() as u64) && part.is_empty();
                    self.spool.append(part, head.get(part.end as usize..).unwrap_or_default())?;
                    (at, part.head) = (at.max(head.len() as u64), head);
                    if is_past_the_end {
                        return Ok(Ending::FileEnded);
                    }
                }
                // Events come decrypted, and the filler for a hole takes the place of the one that says otherwise.
                (kind::HEARTBEAT | kind::HEARTBEAT_V2 | kind::START_ENCRYPTION, _) | (_, None) => {}
                _ if is_made_up => {}
                (_, Some(checksummed)) => {
                    let hole = header.end_position.wrapping_sub(header.length).wrapping_sub(at as u32);
                    let is_hole =
                        header.end_position != 0 && ((HEADER_LEN + CHECKSUM_LEN) as u32..1 << 20).contains(&hole);
                    for event in [&if is_hole { filler(hole, checksummed) } else { Vec::new() }[..], event] {
                        if at == part.end {
                            self.spool.append(part, event)?;
                        }
                        at += event.len() as u64;
                    }
                    if header.kind == kind::ROTATE {
                        return Ok(Ending::FileEnded);
                    } else if at >= target {
                        return Ok(if at == part.end { Ending::Enough } else { Ending::FileEnded });
                    }
                }
            }
        }
    }
}

/// An ignorable event that keeps later events at their offsets.
fn filler(length: u32, checksummed: bool) -> Vec<u8> {
    let header =
        Header { timestamp: 0, kind: kind::IGNORABLE, server_id: 0, length, end_position: 0, flags: flag::IGNORABLE };
    let mut event = header.to_bytes().to_vec();
    event.resize(length as usize - CHECKSUM_LEN, 0);
    event.extend_from_slice(&if checksummed { crc32(&event) } else { 0 }.to_le_bytes());
    event
}

impl Source for Dump {
    fn list(&mut self, _saved: Option<&BinlogName>) -> Result<Listing> {
        const NO_BINARY_LOGGING: u16 = 1381;
        let mut connection = self.lister.take().map_or_else(|| Connection::open(&self.settings), Ok)?;
        let rows = match connection.ask("SHOW BINARY LOGS")? {
            Ok(rows) => rows,
            Err(refusal) if refusal.code == NO_BINARY_LOGGING => {
                return Err(Error::usage(format!(
                    "the database server {} writes no binlog; start it with log_bin",
                    connection.address
                )));
            }
            Err(refusal) => {
                return Err(connection.account().map(|account| connection.replication_refused(&account, refusal))?);
            }
        };
        self.lister = Some(connection);
        self.sizes =
            rows.iter().filter_map(|row| Some((BinlogName::parse(row.first()?)?, row.get(1)?.parse().ok()?))).collect();
        let Some((newest, newest_size)) = self.sizes.last() else { return Ok(Listing::default()) };
        let series = self.sizes.iter().map(|(log, _)| log).filter(|log| log.stem() == newest.stem());
        Ok(Listing { logs: series.cloned().collect(), newest_size: *newest_size })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let mut part = self.spool.take(log, from)?;
        let target = self.spool.target(from, beyond);
        match if part.end >= target { Ok(Ending::Enough) } else { self.stream(log, &mut part, target) } {
            Ok(Ending::Enough) => self.spool.finish(part, false, None),
            // A server that is shutting down ends the stream as it would at the end of the log.
            Ok(Ending::FileEnded) if part.head.is_empty() => {
                Err(Error::unavailable(format!("the database server sent nothing of {log}")))
            }
            Ok(Ending::FileEnded) if part.end < self.listed_size(log).min(target) => {
                self.spool.keep(part);
                Err(Error::unavailable(format!("the database server stopped in the middle of {log}")))
            }
            Ok(Ending::FileEnded) => self.spool.finish(part, true, None),
            // This is how it words the cut tail that a crash leaves. The next file's GTIDs show if more is missing.
            Ok(Ending::Complaint(message)) if message.contains("truncated in the middle") => {
                self.spool.finish(part, true, None)
            }
            Ok(Ending::Complaint(message)) => {
                self.spool.finish(part, true, Some(format!("the server says: {message}")))
            }
            Err(error) => {
                if error.kind() == ErrorKind::Unavailable {
                    self.spool.keep(part);
                }
                Err(error)
            }
        }
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        Ok(self.listed_size(log))
    }

    fn describe(&self, log: &BinlogName) -> String {
        format!("{log} on {}", self.settings.address())
    }

    fn rest(&mut self) {
        self.spool.clear();
    }
}

impl Drop for Dump {
    fn drop(&mut self) {
        self.lister.take().into_iter().for_each(Connection::quit);
    }
}
