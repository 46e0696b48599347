//! Event framing: the common header, the type codes and the checksum.

use super::{Decoded, Malformed, little_endian};

pub const HEADER_LEN: usize = 19;
pub const CHECKSUM_LEN: usize = 4;
/// An update of a row at the server's 1 GiB packet limit holds two images; nothing real comes near three.
pub const MAX_EVENT_LEN: u32 = 3 << 30;

/// Type codes, named as in the server's source.
pub mod kind {
    macro_rules! kinds {
        ($($constant:ident = $code:literal $name:literal,)*) => {
            $(pub const $constant: u8 = $code;)*

            /// The name that `SHOW BINLOG EVENTS` gives a type.
            pub fn name(code: u8) -> &'static str {
                match code {
                    $($constant => $name,)*
                    _ => "Unknown",
                }
            }
        };
    }

    kinds! {
        QUERY = 2 "Query",
        STOP = 3 "Stop",
        ROTATE = 4 "Rotate",
        INTVAR = 5 "Intvar",
        APPEND_BLOCK = 9 "Append_block",
        DELETE_FILE = 11 "Delete_file",
        RAND = 13 "RAND",
        USER_VAR = 14 "User var",
        FORMAT_DESCRIPTION = 15 "Format_desc",
        XID = 16 "Xid",
        BEGIN_LOAD_QUERY = 17 "Begin_load_query",
        EXECUTE_LOAD_QUERY = 18 "Execute_load_query",
        TABLE_MAP = 19 "Table_map",
        WRITE_ROWS_V1 = 23 "Write_rows_v1",
        UPDATE_ROWS_V1 = 24 "Update_rows_v1",
        DELETE_ROWS_V1 = 25 "Delete_rows_v1",
        INCIDENT = 26 "Incident",
        HEARTBEAT = 27 "Heartbeat",
        IGNORABLE = 28 "Ignorable",
        ROWS_QUERY = 29 "Rows_query",
        WRITE_ROWS = 30 "Write_rows",
        UPDATE_ROWS = 31 "Update_rows",
        DELETE_ROWS = 32 "Delete_rows",
        MYSQL_GTID = 33 "Gtid",
        ANONYMOUS_GTID = 34 "Anonymous_Gtid",
        PREVIOUS_GTIDS = 35 "Previous_gtids",
        TRANSACTION_CONTEXT = 36 "Transaction_context",
        VIEW_CHANGE = 37 "View_change",
        XA_PREPARE = 38 "XA_prepare",
        PARTIAL_UPDATE_ROWS = 39 "Update_rows_partial",
        TRANSACTION_PAYLOAD = 40 "Transaction_payload",
        HEARTBEAT_V2 = 41 "Heartbeat",
        TAGGED_GTID = 42 "Gtid",
        ANNOTATE_ROWS = 160 "Annotate_rows",
        BINLOG_CHECKPOINT = 161 "Binlog_checkpoint",
        GTID = 162 "Gtid",
        GTID_LIST = 163 "Gtid_list",
        START_ENCRYPTION = 164 "Start_encryption",
        QUERY_COMPRESSED = 165 "Query_compressed",
        WRITE_ROWS_COMPRESSED_V1 = 166 "Write_rows_compressed_v1",
        UPDATE_ROWS_COMPRESSED_V1 = 167 "Update_rows_compressed_v1",
        DELETE_ROWS_COMPRESSED_V1 = 168 "Delete_rows_compressed_v1",
        WRITE_ROWS_COMPRESSED = 169 "Write_rows_compressed",
        UPDATE_ROWS_COMPRESSED = 170 "Update_rows_compressed",
        DELETE_ROWS_COMPRESSED = 171 "Delete_rows_compressed",
        PARTIAL_ROWS = 172 "Partial_rows",
    }
}

pub mod flag {
    /// On a format description: the server has not closed the file.
    pub const IN_USE: u16 = 0x01;
    pub const THREAD_SPECIFIC: u16 = 0x04;
    /// Made up for a replication stream; it is in no file of the source.
    pub const ARTIFICIAL: u16 = 0x20;
    pub const RELAY_LOG: u16 = 0x40;
    /// A reader that does not know the type may skip the event.
    pub const IGNORABLE: u16 = 0x80;
}

/// What an event type means to a reader that looks for changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Gtid,
    Query,
    /// A variable or a file block for the next query.
    QueryContext,
    /// The text of the statement whose rows follow.
    Annotation,
    TableMap,
    Rows,
    RowsFragment,
    Xid,
    XaPrepare,
    Payload,
    Format,
    Incident,
    /// Known to hold no data.
    Housekeeping,
    Unknown,
}

impl Role {
    const fn of(code: u8) -> Self {
        use kind::*;
        match code {
            GTID | MYSQL_GTID | ANONYMOUS_GTID | TAGGED_GTID => Self::Gtid,
            QUERY | QUERY_COMPRESSED | EXECUTE_LOAD_QUERY => Self::Query,
            INTVAR | RAND | USER_VAR | BEGIN_LOAD_QUERY | APPEND_BLOCK | DELETE_FILE => Self::QueryContext,
            ANNOTATE_ROWS | ROWS_QUERY => Self::Annotation,
            TABLE_MAP => Self::TableMap,
            WRITE_ROWS_V1..=DELETE_ROWS_V1 | WRITE_ROWS..=DELETE_ROWS | PARTIAL_UPDATE_ROWS => Self::Rows,
            WRITE_ROWS_COMPRESSED_V1..=DELETE_ROWS_COMPRESSED => Self::Rows,
            PARTIAL_ROWS => Self::RowsFragment,
            XID => Self::Xid,
            XA_PREPARE => Self::XaPrepare,
            TRANSACTION_PAYLOAD => Self::Payload,
            FORMAT_DESCRIPTION => Self::Format,
            INCIDENT => Self::Incident,
            STOP | ROTATE | HEARTBEAT | HEARTBEAT_V2 | IGNORABLE | PREVIOUS_GTIDS | TRANSACTION_CONTEXT
            | VIEW_CHANGE | BINLOG_CHECKPOINT | GTID_LIST | START_ENCRYPTION => Self::Housekeeping,
            _ => Self::Unknown,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub timestamp: u32,
    pub kind: u8,
    pub server_id: u32,
    pub length: u32,
    /// Only a hint: it is 0 in newer servers, wraps at 4 GiB, and counts in another file in relay logs.
    pub end_position: u32,
    pub flags: u16,
}

impl Header {
    /// Reads fixed offsets directly, since this runs twice for every event of a log.
    #[inline]
    pub fn parse(raw: &[u8]) -> Option<Self> {
        let raw: &[u8; HEADER_LEN] = raw.first_chunk()?;
        let word = |offset: usize| u32::from_le_bytes([raw[offset], raw[offset + 1], raw[offset + 2], raw[offset + 3]]);
        Some(Self {
            timestamp: word(0),
            kind: raw[4],
            server_id: word(5),
            length: word(9),
            end_position: word(13),
            flags: u16::from_le_bytes([raw[17], raw[18]]),
        })
    }

    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        let mut raw = [0; HEADER_LEN];
        for (offset, word) in [(0, self.timestamp), (5, self.server_id), (9, self.length), (13, self.end_position)] {
            raw[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
        }
        raw[4] = self.kind;
        raw[17..].copy_from_slice(&self.flags.to_le_bytes());
        raw
    }

    #[inline(always)]
    pub fn role(&self) -> Role {
        // A lookup is quicker than the jump that a `match` becomes.
        static ROLES: [Role; 256] = {
            let mut roles = [Role::Unknown; 256];
            let mut code = 0;
            while code < roles.len() {
                roles[code] = Role::of(code as u8);
                code += 1;
            }
            roles
        };
        match ROLES[usize::from(self.kind)] {
            Role::Unknown if self.flags & flag::IGNORABLE != 0 => Role::Housekeeping,
            role => role,
        }
    }
}

/// One whole event in clear.
#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    pub header: Header,
    /// Header, body and checksum.
    pub raw: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    #[inline]
    pub fn new(raw: &'a [u8], checksummed: bool) -> Decoded<Self> {
        let end = raw.len().saturating_sub(if checksummed { CHECKSUM_LEN } else { 0 });
        match (Header::parse(raw), raw.get(HEADER_LEN..end)) {
            (Some(header), Some(body)) => Ok(Self { header, raw, body }),
            _ => Err(Malformed::new("the event's length is too small for its header")),
        }
    }

    /// Checks the CRC, if the log has them. A format description has its own rule and is checked when parsed.
    #[inline]
    pub fn verify(&self) -> Decoded<()> {
        self.verify_with(crc32fast::hash)
    }

    /// The same, where the caller computes the CRC.
    #[inline(always)]
    pub fn verify_with(&self, crc32: impl FnOnce(&[u8]) -> u32) -> Decoded<()> {
        let (covered, stored) = self.raw.split_at(HEADER_LEN + self.body.len());
        if stored.is_empty()
            || u64::from(crc32(covered)) == little_endian(stored)
            || self.header.kind == kind::FORMAT_DESCRIPTION
        {
            return Ok(());
        }
        Err(Malformed::new("the checksum does not match"))
    }

    /// Tells this event from another at the same offset of another history. It leaves out what a server's stream
    /// may alter: the end position, the flags and the checksum. Saved positions and ids depend on it.
    pub fn fingerprint(&self) -> u32 {
        let body = if self.header.kind == kind::FORMAT_DESCRIPTION { &[] } else { self.body };
        let stable = self.raw[..9].iter().chain(body.iter().take(64));
        stable.fold(0x811C_9DC5, |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    }
}
