//! The events that open a transaction, and the sets of GTIDs that say how far a log has come.

use std::fmt;
use std::str::FromStr;

use nom::Parser;
use nom::number::complete::{le_u8, le_u32, le_u64};
use serde::{Deserialize, Serialize};

use super::event::{Event, kind};
use super::{Decoded, Malformed, Parsed, bytes, uint};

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gtid {
    MariaDb(MariaDbGtid),
    /// `uuid:number` or `uuid:tag:number`.
    MySql(std::sync::Arc<str>),
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MariaDb(gtid) => gtid.fmt(f),
            Self::MySql(text) => f.write_str(text),
        }
    }
}

/// What the first event of a group says about it.
#[derive(Debug, Clone, Default)]
pub struct GtidEvent {
    pub gtid: Option<Gtid>,
    /// The group is one statement with no end marker, unless a BEGIN follows (MySQL).
    pub standalone: bool,
    /// The start or the rollback of a two-phase ALTER, which changes no table.
    pub without_effect: bool,
    pub thread_id: Option<u32>,
}

impl GtidEvent {
    pub fn parse(event: &Event) -> Decoded<Self> {
        let gtid = match event.header.kind {
            kind::GTID => return Self::mariadb(event),
            kind::MYSQL_GTID => {
                let (_, (_flags, uuid, number)) = (le_u8, |input| bytes(input, 16), le_u64).parse(event.body)?;
                Some(mysql_gtid(uuid, b"", number))
            }
            kind::TAGGED_GTID => Some(tagged(event.body)?),
            _ => None,
        };
        Ok(Self { gtid, standalone: true, ..Self::default() })
    }

    fn mariadb(event: &Event) -> Decoded<Self> {
        const STANDALONE: u8 = 0x01;
        const HAS_COMMIT_ID: u8 = 0x02;
        const HAS_XID: u8 = 0xC0;
        const START_OR_ROLLBACK_ALTER: u8 = 0x02 | 0x08;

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
        let before_thread_id = usize::from(extra & 0x01) + if extra & 0x0C == 0 { 0 } else { 8 };
        let thread_id = rest.get(before_thread_id..).and_then(<[u8]>::first_chunk).filter(|_| extra & 0x10 != 0);
        Ok(Self {
            thread_id: thread_id.copied().map(u32::from_le_bytes),
            gtid: Some(Gtid::MariaDb(MariaDbGtid { domain, server: event.header.server_id, sequence })),
            standalone: flags & STANDALONE != 0,
            without_effect: extra & START_OR_ROLLBACK_ALTER != 0,
        })
    }
}

fn mysql_gtid(uuid: &[u8], tag: &[u8], number: u64) -> Gtid {
    let mut text = Vec::new();
    super::value::write_uuid(uuid, &mut text);
    if !tag.is_empty() {
        text.push(b':');
        text.extend_from_slice(tag);
    }
    Gtid::MySql(format!("{}:{number}", String::from_utf8_lossy(&text)).into())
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
    let (mut rest, _) = (le_u8, varint, varint).parse(body)?;
    let (mut uuid, mut number, mut tag) = ([0; 16], 0, &[][..]);
    while !rest.is_empty() {
        let (after, field) = varint(rest)?;
        rest = after;
        match field {
            0 => (rest, _) = varint(rest)?,
            1 => {
                for byte in &mut uuid {
                    (rest, *byte) = varint(rest).map(|(rest, value)| (rest, value as u8))?;
                }
            }
            2 => (rest, number) = varint(rest).map(|(rest, zigzag)| (rest, zigzag >> 1))?,
            3 => (rest, tag) = varint(rest).and_then(|(rest, length)| bytes(rest, length))?,
            _ => break,
        }
    }
    Ok(mysql_gtid(&uuid, tag, number))
}

/// The last GTID of each domain and server, as in `gtid_binlog_state`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GtidSet(Vec<MariaDbGtid>);

impl GtidSet {
    pub fn parse_list(body: &[u8]) -> Decoded<Self> {
        let (mut rest, count) = le_u32(body)?;
        let mut state = Self::default();
        for _ in 0..count & 0x0FFF_FFFF {
            let (after, (domain, server, sequence)) = (le_u32, le_u32, le_u64).parse(rest)?;
            state.0.push(MariaDbGtid { domain, server, sequence });
            rest = after;
        }
        Ok(state)
    }

    pub fn record(&mut self, gtid: MariaDbGtid) {
        match self.0.iter_mut().find(|known| (known.domain, known.server) == (gtid.domain, gtid.server)) {
            Some(known) => *known = gtid,
            None => self.0.push(gtid),
        }
    }

    /// Takes in what `other` has reached and this state has not.
    pub fn merge(&mut self, other: &Self) {
        for gtid in other.iter() {
            if !self.includes(gtid) {
                self.record(gtid);
            }
        }
    }

    /// Whether the domain has reached this sequence number.
    pub fn covers(&self, gtid: MariaDbGtid) -> bool {
        self.0.iter().any(|known| known.domain == gtid.domain && known.sequence >= gtid.sequence)
    }

    /// Whether this very server has reached the sequence number. After a failover another can use the same numbers.
    pub fn includes(&self, gtid: MariaDbGtid) -> bool {
        self.0
            .iter()
            .any(|known| (known.domain, known.server) == (gtid.domain, gtid.server) && known.sequence >= gtid.sequence)
    }

    pub fn drop_domain(&mut self, domain: u32) {
        self.0.retain(|known| known.domain != domain);
    }

    /// A GTID of `other` that this state has not reached.
    pub fn first_missing(&self, other: &Self) -> Option<MariaDbGtid> {
        other.iter().find(|&gtid| !self.covers(gtid))
    }

    /// Forgets the domains in which `reached` is at least as far.
    pub fn drop_reached(&mut self, reached: &Self) {
        let ahead: Vec<_> = self.iter().filter(|&gtid| !reached.covers(gtid)).map(|gtid| gtid.domain).collect();
        self.0.retain(|gtid| ahead.contains(&gtid.domain));
    }

    pub fn has_domain(&self, domain: u32) -> bool {
        self.0.iter().any(|known| known.domain == domain)
    }

    pub fn iter(&self) -> impl Iterator<Item = MariaDbGtid> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|gtid| gtid.to_string()).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for GtidSet {
    type Err = Malformed;

    fn from_str(text: &str) -> Decoded<Self> {
        let one = |text: &str| {
            let (domain, rest) = text.trim().split_once('-')?;
            let (server, sequence) = rest.split_once('-')?;
            // A date such as 2026-01-05 has the same shape, but no GTID is written with leading zeros.
            let gtid = MariaDbGtid {
                domain: domain.parse().ok()?,
                server: server.parse().ok()?,
                sequence: sequence.parse().ok()?,
            };
            (gtid.to_string() == text.trim()).then_some(gtid)
        };
        text.split(',').map(one).collect::<Option<_>>().map(Self).ok_or(Malformed::new("not a GTID such as 0-1-42"))
    }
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
