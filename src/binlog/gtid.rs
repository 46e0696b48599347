//! The events that open a transaction, and those that list the GTIDs before a file.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use nom::Parser;
use nom::number::complete::{le_u8, le_u32, le_u64};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::event::{Event, kind};
use super::{Decoded, Parsed, bytes, next, uint};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MariaDbGtid {
    pub domain: u32,
    pub server: u32,
    pub sequence: u64,
}

impl fmt::Display for MariaDbGtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.domain, self.server, self.sequence)
    }
}

/// What MySQL numbers transactions within: a server, and a tag that is usually empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GtidSource {
    pub uuid: Uuid,
    pub tag: String,
}

impl fmt::Display for GtidSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tag.is_empty() { self.uuid.fmt(f) } else { write!(f, "{}:{}", self.uuid, self.tag) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MySqlGtid {
    pub source: GtidSource,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gtid {
    MariaDb(MariaDbGtid),
    /// Behind a pointer, since every transaction in a batch holds a `Gtid`.
    MySql(Arc<MySqlGtid>),
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MariaDb(gtid) => gtid.fmt(f),
            Self::MySql(gtid) => write!(f, "{}:{}", gtid.source, gtid.number),
        }
    }
}

/// What the first event of a transaction says about it.
#[derive(Debug, Clone, Default)]
pub struct GtidEvent {
    pub gtid: Option<Gtid>,
    /// The transaction is one statement with no end marker, unless a BEGIN follows (MySQL).
    pub standalone: bool,
    /// The start or the rollback of a two-phase ALTER, which changes no table.
    pub without_effect: bool,
    pub thread_id: Option<u32>,
    pub commit_micros: Option<NonZeroU64>,
}

impl GtidEvent {
    pub fn parse(event: &Event) -> Decoded<Self> {
        let gtid = match event.header.kind {
            kind::GTID => return Self::mariadb(event),
            kind::MYSQL_GTID => {
                let (_, (_flags, uuid, number)) = (le_u8, uuid, le_u64).parse(event.body)?;
                Some(mysql_gtid(uuid, b"", number))
            }
            kind::TAGGED_GTID => Some(tagged(event.body)?),
            _ => None,
        };
        let commit_micros = Self::commit_micros(event.body).filter(|_| event.header.kind == kind::MYSQL_GTID);
        Ok(Self { gtid, standalone: true, commit_micros, ..Self::default() })
    }

    /// MySQL 8 logs the time on this server. Its top bit says that the time on the first server follows.
    fn commit_micros(body: &[u8]) -> Option<NonZeroU64> {
        const OFFSET: usize = 42;
        let (rest, immediate) = super::uint(body.get(OFFSET..)?, 7).ok()?;
        NonZeroU64::new(if immediate >> 55 == 0 { immediate } else { super::uint(rest, 7).ok()?.1 })
    }

    fn mariadb(event: &Event) -> Decoded<Self> {
        const STANDALONE: u8 = 0x01;
        const HAS_COMMIT_ID: u8 = 0x02;
        const HAS_XID: u8 = 0xC0;
        // These are in the extra flags.
        const HAS_ENGINE_COUNT: u8 = 0x01;
        const START_OR_ROLLBACK_ALTER: u8 = 0x02 | 0x08;
        const COMMIT_OR_ROLLBACK_ALTER: u8 = 0x04 | 0x08;
        const HAS_THREAD_ID: u8 = 0x10;

        let (mut rest, (sequence, domain, flags)) = (le_u64, le_u32, le_u8).parse(event.body)?;
        if flags & HAS_COMMIT_ID != 0 {
            (rest, _) = bytes(rest, 8)?;
        }
        if flags & HAS_XID != 0 {
            let (after, (_format, global, branch)) = (le_u32, le_u8, le_u8).parse(rest)?;
            (rest, _) = bytes(after, u64::from(global) + u64::from(branch))?;
        }
        let (&extra, rest) = rest.split_first().unwrap_or((&0, rest));
        // An engine count and a sequence number come before the thread id when their flags are set.
        let before_thread_id =
            usize::from(extra & HAS_ENGINE_COUNT) + if extra & COMMIT_OR_ROLLBACK_ALTER == 0 { 0 } else { 8 };
        let thread_id =
            rest.get(before_thread_id..).and_then(<[u8]>::first_chunk).filter(|_| extra & HAS_THREAD_ID != 0);
        Ok(Self {
            thread_id: thread_id.copied().map(u32::from_le_bytes),
            commit_micros: None,
            gtid: Some(Gtid::MariaDb(MariaDbGtid { domain, server: event.header.server_id, sequence })),
            standalone: flags & STANDALONE != 0,
            without_effect: extra & START_OR_ROLLBACK_ALTER != 0,
        })
    }
}

fn uuid(input: &[u8]) -> Parsed<'_, Uuid> {
    nom::number::complete::be_u128.map(Uuid::from_u128).parse(input)
}

fn source(uuid: Uuid, tag: &[u8]) -> GtidSource {
    GtidSource { uuid, tag: String::from_utf8_lossy(tag).into_owned() }
}

fn mysql_gtid(uuid: Uuid, tag: &[u8], number: u64) -> Gtid {
    Gtid::MySql(Arc::new(MySqlGtid { source: source(uuid, tag), number }))
}

/// MySQL's serialisation integer, whose trailing one-bits give its size.
fn varint(input: &[u8]) -> Parsed<'_, u64> {
    match le_u8(input)? {
        (rest, 0xFF) => le_u64(rest),
        (_, first) => {
            let size = first.trailing_ones() as u8 + 1;
            uint(input, size).map(|(rest, value)| (rest, value >> size))
        }
    }
}

fn tagged(body: &[u8]) -> Decoded<Gtid> {
    const FLAGS: u64 = 0;
    const UUID: u64 = 1;
    const NUMBER: u64 = 2;
    const TAG: u64 = 3;
    let (mut rest, _header) = (le_u8, varint, varint).parse(body)?;
    let mut uuid = [0; 16];
    let mut number = 0;
    let mut tag = &[][..];
    while !rest.is_empty() {
        match next(&mut rest, varint)? {
            FLAGS => _ = next(&mut rest, varint)?,
            UUID => {
                for byte in &mut uuid {
                    *byte = next(&mut rest, varint)? as u8;
                }
            }
            // The lowest bit is the sign.
            NUMBER => number = next(&mut rest, varint)? >> 1,
            TAG => {
                let length = next(&mut rest, varint)?;
                (rest, tag) = bytes(rest, length)?;
            }
            _ => break,
        }
    }
    Ok(mysql_gtid(Uuid::from_bytes(uuid), tag, number))
}

/// MariaDB's Gtid_list event: the last GTID of each domain and server.
pub fn gtid_list(body: &[u8]) -> Decoded<Vec<MariaDbGtid>> {
    const COUNT_BITS: u32 = 0x0FFF_FFFF;
    let (mut rest, count) = le_u32(body)?;
    let mut list = Vec::new();
    for _ in 0..count & COUNT_BITS {
        let (after, (domain, server, sequence)) = (le_u32, le_u32, le_u64).parse(rest)?;
        list.push(MariaDbGtid { domain, server, sequence });
        rest = after;
    }
    Ok(list)
}

/// MySQL's Previous_gtids event: ranges of numbers, each with its source.
pub fn previous_gtids(body: &[u8]) -> Decoded<Vec<(GtidSource, Range<u64>)>> {
    let (mut rest, header) = le_u64(body)?;
    // With tags, the first and the last byte give the format, and the count lies between them.
    let has_tags = header >> 56 == 1;
    let count = if has_tags { header << 8 >> 16 } else { header };
    let mut ranges = Vec::new();
    for _ in 0..count {
        let (after, uuid) = uuid(rest)?;
        let (after, tag_length) = if has_tags { varint(after)? } else { (after, 0) };
        let (after, tag) = bytes(after, tag_length)?;
        let (after, range_count) = le_u64(after)?;
        rest = after;
        for _ in 0..range_count {
            let (after, (start, end)) = (le_u64, le_u64).parse(rest)?;
            ranges.push((source(uuid, tag), start..end));
            rest = after;
        }
    }
    Ok(ranges)
}

pub struct XaPrepare {
    pub one_phase: bool,
    /// Spelled as the server spells it in `XA COMMIT`.
    pub xid: String,
}

impl XaPrepare {
    pub fn parse(body: &[u8]) -> Decoded<Self> {
        let (rest, (one_phase, format, global, branch)) = (le_u8, le_u32, le_u32, le_u32).parse(body)?;
        let (rest, global) = bytes(rest, global.into())?;
        let (_, branch) = bytes(rest, branch.into())?;
        let hex = |part: &[u8]| part.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        Ok(Self { one_phase: one_phase != 0, xid: format!("X'{}',X'{}',{format}", hex(global), hex(branch)) })
    }
}
