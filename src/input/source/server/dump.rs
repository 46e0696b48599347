//! One binlog dump: a connection on which the server sends one file after another.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use super::connection::{Answer, Connection, Refusal, broken_by, is_eof, refusal_in};
use super::packets::Packets;
use super::{Settings, login};
use crate::base::error::{Error, Result};
use crate::binlog::event::{CHECKSUM_LEN, HEADER_LEN, Header, flag, kind};
use crate::binlog::format::{FIRST_EVENT, Flavour};
use crate::binlog::position::BinlogName;

pub struct Dump {
    packets: Packets,
    /// The socket beneath any TLS.
    socket: TcpStream,
    address: String,
    account: String,
    /// At the end of the log the server waits for more, and does not end the dump.
    pub is_following: bool,
    pub file: DumpedFile,
}

/// How far the dump has come in its present file.
pub struct DumpedFile {
    pub log: BinlogName,
    /// The next event's offset.
    pub offset: u64,
    /// `None` until the format description has come.
    pub is_checksummed: Option<bool>,
    pub has_ended: bool,
    /// The body of the event that names the next file, once that has come.
    pub announcement: Option<Vec<u8>>,
}

/// What the server has sent.
pub enum Sent {
    /// [`Dump::start_of_event`] has its first bytes.
    Event(Header),
    /// The server has nothing new, or had nothing when it sent this.
    Heartbeat,
    /// It goes on with another file.
    Announcement,
    End,
}

impl DumpedFile {
    fn new(log: &BinlogName, offset: u64) -> Self {
        Self { log: log.clone(), offset, is_checksummed: None, has_ended: false, announcement: None }
    }
}

impl Dump {
    pub fn request(settings: &Settings, log: &BinlogName, offset: u32, is_following: bool) -> Result<Self> {
        const COM_BINLOG_DUMP: u8 = 0x12;
        const NON_BLOCK: u16 = 1;
        const SEND_ANNOTATE_ROWS: u16 = 2;
        let mut connection = login::connect(settings)?;
        let account = connection.account()?;
        // Capability 4 has MariaDB send its own events as they are. Nothing is read while the sink is held up, and the
        // server must not give up meanwhile. Heartbeats, one a second, show it a client that has gone.
        connection.rows(
            "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4, \
             net_write_timeout = 86400, @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000",
        )?;
        let replica_id = match settings.replica_id {
            0 if is_following => unused_replica_id(&mut connection)?,
            given => given,
        };
        let mut flags = if is_following { 0 } else { NON_BLOCK };
        if connection.flavour == Flavour::MariaDb {
            flags |= SEND_ANNOTATE_ROWS;
        }
        let mut command = vec![COM_BINLOG_DUMP];
        command.extend(offset.to_le_bytes());
        command.extend(flags.to_le_bytes());
        command.extend(replica_id.to_le_bytes());
        command.extend(log.name.bytes());
        connection.command(&command)?;
        let (.., stream) = connection.framed.destruct();
        let file = DumpedFile::new(log, offset.into());
        Ok(Self {
            packets: Packets::new(stream),
            socket: connection.socket,
            address: connection.address,
            account,
            is_following,
            file,
        })
    }

    pub fn receive(&mut self) -> Result<Answer<Sent>> {
        self.packets.next_packet().map_err(|error| self.broken(&error))?;
        if let Some(refusal) = refusal_in(&self.packets.piece) {
            return Ok(Answer::Refused(refusal));
        }
        if is_eof(&self.packets.piece) {
            return Ok(Answer::Given(Sent::End));
        }
        let Some(header) = Header::parse(self.start_of_event()) else {
            return Err(self.broken(&io::Error::other("it sent a packet that is no event")));
        };
        // A file's own Rotate event can have the time 0 too, but it always has a place in its file.
        let is_made_up = header.flags & flag::ARTIFICIAL != 0 || header.timestamp == 0 && header.end_position == 0;
        let is_announcement = header.kind == kind::ROTATE && is_made_up;
        // One also comes before the first file.
        let sent = if is_announcement && self.file.is_checksummed.is_some() {
            self.file.has_ended = true;
            self.file.announcement = Some(self.start_of_event()[HEADER_LEN..].to_vec());
            Sent::Announcement
        } else if matches!(header.kind, kind::HEARTBEAT | kind::HEARTBEAT_V2) {
            Sent::Heartbeat
        } else {
            Sent::Event(header)
        };
        Ok(Answer::Given(sent))
    }

    /// Whether an event comes in time. It stays unread. `None` if the dump is of no further use.
    pub fn await_event(&mut self, timeout: Duration) -> Option<bool> {
        let usual = self.socket.read_timeout().ok()?;
        self.socket.set_read_timeout(Some(timeout)).ok()?;
        let start = self.packets.peek().map(|packet| (packet.first().copied(), packet.get(5).copied()));
        self.socket.set_read_timeout(usual).ok()?;
        match start {
            Ok((Some(0), Some(kind::HEARTBEAT | kind::HEARTBEAT_V2))) => self.receive().ok().map(|_| false),
            Ok((Some(0), _)) => Some(true),
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Some(false),
            _ => None,
        }
    }

    pub fn start_of_event(&self) -> &[u8] {
        self.packets.piece.get(1..).unwrap_or_default()
    }

    /// The next bytes of the event; `None` at its end.
    pub fn more_of_event(&mut self) -> Result<Option<&[u8]>> {
        let has_more = self.packets.next_piece().map_err(|error| self.broken(&error))?;
        Ok(has_more.then_some(&self.packets.piece))
    }

    /// Goes on from a file that has ended. Returns whether this log is what the server sends next.
    pub fn enter(&mut self, log: &BinlogName) -> Result<bool> {
        const OFFSET_LEN: usize = 8;
        if self.file.announcement.is_none() {
            // Anything else that comes here is met again, and reported, by the new dump that follows.
            self.receive()?;
        }
        let announced = self.file.announcement.as_ref().and_then(|body| body.get(OFFSET_LEN..));
        let after_name = announced.and_then(|name| name.strip_prefix(log.name.as_bytes()));
        let is_next = after_name.is_some_and(|rest| matches!(rest.len(), 0 | CHECKSUM_LEN));
        self.file = DumpedFile::new(log, FIRST_EVENT);
        Ok(is_next)
    }

    pub fn refused(&self, refusal: Refusal) -> Error {
        refusal.into_replication_error(&self.address, &self.account)
    }

    fn broken(&self, error: &io::Error) -> Error {
        broken_by(&self.address, error)
    }
}

/// A server does not wait for a reader with the id 0, and drops an earlier reader that has the same id as a new one. So
/// the id is made from the connection's, in a range that no IP address gives, as server ids are often made from those.
fn unused_replica_id(connection: &mut Connection) -> Result<u32> {
    let id = connection.value("SELECT (15 << 28) + CONNECTION_ID() % (1 << 28)")?;
    id.parse().map_err(|_| connection.broken("its connection id is garbled"))
}
