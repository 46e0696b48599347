//! Binlogs over the replication protocol, written back into the layout that they have in the server's files.

use std::time::{Duration, Instant};

use super::Settings;
use super::connection::{Connection, Refusal};
use super::listing::{ListedLog, show_binary_logs};
use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, crc32, flag, kind};
use crate::binlog::format::{FIRST_EVENT, Flavour, FormatDescription, MAGIC};
use crate::error::{Error, Remedy, Result};
use crate::position::BinlogName;
use crate::position::GtidSet;
use crate::source::spool::{Spool, SpoolFile};
use crate::source::{Fetched, Listing, ServerGtids, Source, SpoolSettings, innodb_refusal, is_innodb_log};

pub struct Dump {
    settings: Settings,
    spool: Spool,
    /// For listing. A dump uses up its connection, so each has a new one.
    lister: Option<Connection>,
    listed: Vec<ListedLog>,
}

/// Why a stream was left.
enum Ending {
    FileEnded,
    Enough,
    /// The file ends inside an event, as after a crash.
    CutTail,
    /// The server found the file damaged.
    Complaint(String),
}

impl Dump {
    pub fn new(settings: Settings, spool: SpoolSettings) -> Self {
        Self { settings, spool: Spool::new(spool), lister: None, listed: Vec::new() }
    }

    fn listed_size(&self, log: &BinlogName) -> u64 {
        self.listed.iter().rev().find(|listed| listed.log == *log).map_or(0, |listed| listed.size)
    }

    /// Runs `work` on the connection that is kept between passes, and gives it up if the work fails.
    fn with_lister<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.lister.take().map_or_else(|| Connection::open(&self.settings), Ok)?;
        let result = work(&mut connection)?;
        self.lister = Some(connection);
        Ok(result)
    }

    /// MySQL lists what it has written, but sends only what it has synced, which a group commit can delay by a
    /// second. A server that is shutting down also ends a stream early.
    fn stream_all_listed(&self, log: &BinlogName, part: &mut SpoolFile, target: u64) -> Result<Ending> {
        let deadline = Instant::now() + Duration::from_secs(3);
        loop {
            let ending = self.stream(log, part, target)?;
            let is_short = part.head.is_empty() || part.end < self.listed_size(log).min(target);
            if !matches!(ending, Ending::FileEnded) || !is_short {
                return Ok(ending);
            }
            if Instant::now() > deadline {
                return Err(Error::unavailable(format!("the database server stopped in the middle of {log}")));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// The server has one code for every reason to end a dump, so only its words tell damage from the rest.
    fn ended_by(&self, log: &BinlogName, refusal: &Refusal, has_begun: bool) -> Result<Ending> {
        const DAMAGE: [&str; 5] = ["bogus data", "crc check", "corrupt", "bad magic", "not a binary log"];
        let says = |words: &str| refusal.message.to_lowercase().contains(words);
        let message = format!("{} cannot be fetched: the server says: {}", self.describe(log), refusal.message);
        if says("with the same server_") {
            Err(Error::unavailable(message).with_remedy(Remedy::UseOwnReplicaId))
        } else if has_begun && says("truncated in the middle") {
            Ok(Ending::CutTail)
        } else if DAMAGE.into_iter().any(says) {
            Ok(Ending::Complaint(format!("the server says: {}", refusal.message)))
        } else {
            // Among these is a file that was purged since the listing, which the next pass finds as a gap.
            Err(Error::unavailable(message))
        }
    }

    /// Appends events to `part` until it reaches `target`.
    fn stream(&self, log: &BinlogName, part: &mut SpoolFile, target: u64) -> Result<Ending> {
        const COM_BINLOG_DUMP: u8 = 0x12;
        const NON_BLOCK: u16 = 1;
        const SEND_ANNOTATE_ROWS: u16 = 2;
        const CANNOT_READ_BINLOG: u16 = 1236;
        const FILE_NOT_FOUND: u16 = 29;
        const SAME_REPLICA_ID: u16 = 4052;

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
                Err(refusal) if matches!(refusal.code, CANNOT_READ_BINLOG | FILE_NOT_FOUND | SAME_REPLICA_ID) => {
                    return self.ended_by(log, &refusal, checksummed.is_some());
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
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        self.listed = self.with_lister(show_binary_logs)?;
        let Some(newest) = self.listed.last() else { return Ok(Listing::default()) };
        // After a change of the base name, the index can hold both series.
        let saved = saved.filter(|saved| self.listed.iter().any(|listed| listed.log.stem() == saved.stem()));
        let stem = saved.unwrap_or(&newest.log).stem();
        if saved.is_none() && is_innodb_log(&newest.log.name) {
            return Err(innodb_refusal(&self.describe(&newest.log)));
        }
        let series: Vec<_> = self.listed.iter().filter(|listed| listed.log.stem() == stem).collect();
        Ok(Listing {
            logs: series.iter().map(|listed| listed.log.clone()).collect(),
            newest_size: series.last().map_or(0, |listed| listed.size),
            others: (newest.log.stem() != stem).then(|| newest.log.clone()).into_iter().collect(),
        })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let mut part = self.spool.take(log, from)?;
        let target = self.spool.target(from, beyond);
        // A file that is empty, or in the index but not on the disk, has nothing to send.
        if self.listed_size(log) <= FIRST_EVENT {
            return self.spool.finish(part, true, None);
        }
        let ending =
            if part.end >= target { Ok(Ending::Enough) } else { self.stream_all_listed(log, &mut part, target) };
        match ending {
            Ok(Ending::Enough) => self.spool.finish(part, false, None),
            Ok(Ending::FileEnded | Ending::CutTail) => self.spool.finish(part, true, None),
            Ok(Ending::Complaint(complaint)) => self.spool.finish(part, true, Some(complaint)),
            Err(error) => self.spool.salvage(part, beyond, error),
        }
    }

    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        self.with_lister(|connection| {
            if connection.flavour != Flavour::MySql {
                return Ok(None);
            }
            let mut ask = |name: &str| {
                let text = connection.value(&format!("SELECT @@GLOBAL.{name}"))?;
                GtidSet::parse_mysql(&text).ok_or_else(|| connection.broken(format!("its {name} is garbled")))
            };
            Ok(Some(ServerGtids { executed: ask("gtid_executed")?, purged: ask("gtid_purged")? }))
        })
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
