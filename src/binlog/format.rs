//! The start of a file: its magic number and its format description event.

use nom::Parser;
use nom::number::complete::{le_u8, le_u16, le_u32};
use serde::{Deserialize, Serialize};

use super::event::{CHECKSUM_LEN, Event, HEADER_LEN, flag, kind};
use super::{Decoded, Malformed, bytes, little_endian};

pub const MAGIC: [u8; 4] = *b"\xFEbin";
const ENCRYPTED_MYSQL_MAGIC: [u8; 4] = *b"\xFDbin";
const INNODB_MAGIC: [u8; 4] = [0xFE, 0xFE, 0x0D, 0x01];
pub const FIRST_EVENT: u64 = MAGIC.len() as u64;

pub const INNODB_REFUSAL: &str = "is an InnoDB-based binlog (.ibb), which binferry cannot read; remove \
    binlog_storage_engine from the server's settings to get classic binlogs";

/// Whether a file that starts so is a binlog of any kind, readable or not.
pub fn has_magic(start: &[u8]) -> bool {
    [MAGIC, ENCRYPTED_MYSQL_MAGIC, INNODB_MAGIC].iter().any(|magic| start.starts_with(magic))
}

/// A file that binferry cannot read. Its text completes a sentence that starts with the file's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ForeignFile {
    #[error("is encrypted by MySQL, whose keyring binferry cannot read")]
    EncryptedByMySql,
    #[error("{INNODB_REFUSAL}")]
    InnoDbBased,
    #[error(
        "is not a binlog: it does not start with the magic number FE 62 69 6E; give a file such as mariadb-bin.000001, \
         or the folder that holds them. If it is packed, unpack it, as binferry reads only gzip, zstd, xz, bzip2, lz4 and brotli"
    )]
    NoBinlog,
}

/// Accepts the classic magic number, or the part of it that a file being created has so far.
pub fn check_magic(start: &[u8]) -> Result<(), ForeignFile> {
    match start.first_chunk() {
        Some(&MAGIC) => Ok(()),
        None if MAGIC.starts_with(start) => Ok(()),
        Some(&ENCRYPTED_MYSQL_MAGIC) => Err(ForeignFile::EncryptedByMySql),
        Some(&INNODB_MAGIC) => Err(ForeignFile::InnoDbBased),
        _ => Err(ForeignFile::NoBinlog),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavour {
    #[default]
    MariaDb,
    MySql,
}

impl Flavour {
    pub fn of_version(version: &str) -> Self {
        if version.contains("MariaDB") || version.contains("-maria-") { Self::MariaDb } else { Self::MySql }
    }
}

/// How to read the events that follow a format description.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct EventFormat {
    pub flavour: Flavour,
    pub checksummed: bool,
    /// MySQL before 9 makes no foreign key of a `REFERENCES` in a column's definition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgets_inline_keys: bool,
}

#[derive(Debug, Clone)]
pub struct FormatDescription {
    pub format: EventFormat,
    pub server_version: String,
    pub server_id: u32,
    pub timestamp: u32,
    /// The server wrote it on starting, so every temporary table is gone.
    pub at_startup: bool,
    pub in_use: bool,
    pub relay: bool,
    /// The server takes savepoint names that differ only in their accents as the same. MariaDB 11.5 ended that.
    pub ignores_accents_in_names: bool,
}

impl FormatDescription {
    /// Parses and verifies a whole event, which says for itself whether it has a checksum.
    pub fn parse(raw: &[u8]) -> Decoded<Self> {
        let Event { header, body, .. } = Event::new(raw, false)?;
        if header.kind != kind::FORMAT_DESCRIPTION {
            return Err(Malformed::new("the first event is not a format description"));
        }
        let (lengths, (binlog_version, version, created, header_len)) =
            (le_u16, |input| bytes(input, 50), le_u32, le_u8).parse(body)?;
        if binlog_version != 4 || usize::from(header_len) != HEADER_LEN {
            return Err(Malformed::new("the format description is not of binlog version 4"));
        }
        let version = version.split(|&byte| byte == 0).next().unwrap_or_default();
        let server_version = String::from_utf8_lossy(version).into_owned();
        // A version's text can be set to anything, but only MariaDB lists lengths for its own kinds of event.
        let has_own_events = lengths.len() > usize::from(kind::ANNOTATE_ROWS);
        let flavour = if has_own_events { Flavour::MariaDb } else { Flavour::of_version(&server_version) };
        // Its own entry in the list of lengths leaves out the checksum fields, which shows whether they are there
        // even when the version text is damaged.
        let own_length = lengths.get(usize::from(kind::FORMAT_DESCRIPTION) - 1).ok_or(Malformed::TOO_SHORT)?;
        let checksummed = body.len() != usize::from(*own_length) && verify_footer(raw)?;
        let release: Vec<u32> = server_version.split('.').take(2).filter_map(|number| number.parse().ok()).collect();
        Ok(Self {
            format: EventFormat {
                flavour,
                checksummed,
                forgets_inline_keys: flavour == Flavour::MySql && release[..] < [9][..],
            },
            ignores_accents_in_names: flavour == Flavour::MySql || release[..] < [11, 5][..],
            server_version,
            server_id: header.server_id,
            timestamp: header.timestamp,
            at_startup: created != 0,
            in_use: header.flags & flag::IN_USE != 0,
            relay: header.flags & flag::RELAY_LOG != 0,
        })
    }
}

/// Returns whether later events have checksums.
fn verify_footer(raw: &[u8]) -> Decoded<bool> {
    let (covered, stored) = raw.split_at(raw.len() - CHECKSUM_LEN);
    let algorithm = covered[covered.len() - 1];
    // The server clears the in-use flag in place when it closes the file, and computes the CRC without it.
    let mut closed = covered.to_vec();
    closed[17] &= !(flag::IN_USE as u8);
    // Comparing as if checksums were on also catches damage to the byte that says so.
    closed[covered.len() - 1] = 1;
    match (algorithm, u64::from(crc32fast::hash(&closed)) == little_endian(stored)) {
        (1, true) => Ok(true),
        (1, false) | (_, true) => Err(Malformed::new("the checksum does not match")),
        // With checksums off, a server alters the event for a replica and leaves its CRC as it was.
        (0 | 255, false) => Ok(false),
        (other, false) => Err(Malformed::because(format!("the checksum algorithm {other} is unknown"))),
    }
}
