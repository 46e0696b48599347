//! Commands and text results, on the packet codec of `mysql_common`.
//!
//! The `mysql` client crates build on the same codec, but they clear the flag that asks MariaDB for Annotate_rows
//! events and do not hand out an event's own bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use mysql_common::proto::codec::error::PacketCodecError;
use mysql_common::proto::sync_framed::MySyncFramed;

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::Flavour;
use crate::binlog::{packed, packed_bytes};

pub const CHECK_DATABASE_LOGIN: Remedy = Remedy::new("Check DATABASE_USER, DATABASE_PASSWORD and DATABASE_SSL_MODE");
const WAIT_LONGER_FOR_SOURCE: Remedy = Remedy::new("SOURCE_TIMEOUT sets how long binferry waits for it");

pub trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

pub struct Connection {
    pub(super) framed: MySyncFramed<Box<dyn Socket>>,
    /// The socket beneath any TLS.
    pub(super) socket: TcpStream,
    pub(super) packet: Vec<u8>,
    pub flavour: Flavour,
    pub address: String,
}

/// An error packet.
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// What a server answers on a connection that still works.
pub enum Answer<T> {
    Given(T),
    Refused(Refusal),
}

pub type Rows = Vec<Vec<String>>;

impl Refusal {
    pub fn lacks_privilege(&self) -> bool {
        matches!(self.code, 1044 | 1045 | 1142 | 1143 | 1227)
    }

    pub fn is_missing_table(&self) -> bool {
        const NO_SUCH_DATABASE: u16 = 1049;
        const NO_SUCH_TABLE: u16 = 1146;
        matches!(self.code, NO_SUCH_DATABASE | NO_SUCH_TABLE)
    }

    /// For a command that reads binlogs. `account` is as GRANT spells it.
    pub fn into_replication_error(self, address: &str, account: &str) -> Error {
        if !self.lacks_privilege() {
            return self.into_error(address);
        }
        Error::usage(format!(
            "the database server {address} does not let {account} read its binlogs ({}); run there: GRANT REPLICATION \
             SLAVE, REPLICATION CLIENT ON *.* TO {account};",
            self.message
        ))
    }

    pub fn into_error(self, address: &str) -> Error {
        let Self { code, message } = self;
        match code {
            // Out of memory, threads or connections; shutting down; killed; a lock or a network failure; a Galera node
            // that is not ready (1047); MySQL's offline_mode (3032); a proxy that cannot reach its server (from 2002, and 9001).
            1037
            | 1038
            | 1040
            | 1041
            | 1047
            | 1053
            | 1129
            | 1135
            | 1152..=1161
            | 1184
            | 1203
            | 1205
            | 1213
            | 1226
            | 1317
            | 1927
            | 2002..=2006
            | 2013
            | 2055
            | 9001
            | 9002
            | 9006
            | 3032
            | 4031 => Error::unavailable(format!("the database server {address} is not available: {message}")),
            // Access denied, to a database or at all; the host is not allowed; a password or TLS is required.
            1044 | 1045 | 1130 | 1698 | 3159 => {
                let message = format!("the database server {address} refused the login: {message}");
                Error::usage(message).with_remedy(CHECK_DATABASE_LOGIN)
            }
            _ => Error::lasting(format!("the database server {address} answered with error {code}: {message}")),
        }
    }
}

impl Connection {
    pub(super) fn broken(&self, reason: impl std::fmt::Display) -> Error {
        broken(&self.address, reason)
    }

    pub(super) fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.framed.send(&mut bytes).map_err(|error| self.broken(error))
    }

    pub fn command(&mut self, bytes: &[u8]) -> Result<()> {
        self.framed.codec_mut().reset_seq_id();
        self.send(bytes)
    }

    /// Reads a packet into `self.packet`.
    pub fn receive(&mut self) -> Result<Answer<()>> {
        self.packet.clear();
        let is_open = self.framed.next_packet(&mut self.packet).map_err(|error| match error {
            PacketCodecError::Io(error) => broken_by(&self.address, &error),
            error => self.broken(error),
        })?;
        if !is_open {
            return Err(self.broken("it was closed"));
        }
        Ok(refusal_in(&self.packet).map_or(Answer::Given(()), Answer::Refused))
    }

    fn is_at_eof(&self) -> bool {
        is_eof(&self.packet)
    }

    fn has_more_results(&self) -> bool {
        const MORE_RESULTS: u8 = 0x08;
        self.packet.get(3).is_some_and(|status| status & MORE_RESULTS != 0)
    }

    /// The rows of a query, with NULL as the empty string.
    pub fn ask(&mut self, sql: &str) -> Result<Answer<Rows>> {
        let garbled = self.broken("its answer is garbled");
        let mut rows = Vec::new();
        let answer = self.each_row(sql, |packet| {
            let values = row_values(packet).ok_or_else(|| garbled.clone())?;
            rows.push(values.into_iter().map(|value| String::from_utf8_lossy(value).into_owned()).collect());
            Ok(())
        })?;
        Ok(match answer {
            Answer::Given(()) => Answer::Given(rows),
            Answer::Refused(refusal) => Answer::Refused(refusal),
        })
    }

    /// Gives `visit` the packet of each row as it arrives. If that fails, the connection is of no further use.
    pub fn each_row(&mut self, sql: impl AsRef<[u8]>, visit: impl FnMut(&[u8]) -> Result<()>) -> Result<Answer<()>> {
        self.send_query(sql.as_ref())?;
        self.read_answer(visit)
    }

    pub fn send_query(&mut self, sql: &[u8]) -> Result<()> {
        const COM_QUERY: u8 = 3;
        self.framed.codec_mut().reset_seq_id();
        self.framed.send(&mut bytes::Buf::chain(&[COM_QUERY][..], sql)).map_err(|error| self.broken(error))
    }

    pub fn read_answer(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<Answer<()>> {
        let mut expected = Expected::ColumnCount;
        loop {
            if let Answer::Refused(refusal) = self.receive()? {
                return Ok(Answer::Refused(refusal));
            }
            match expected {
                Expected::ColumnCount if self.packet.first() == Some(&0) => return Ok(Answer::Given(())),
                Expected::ColumnCount => expected = Expected::Column,
                Expected::Column if self.is_at_eof() => expected = Expected::Row,
                Expected::Column => {}
                // A compound statement ends in a result of its own.
                Expected::Row if self.is_at_eof() && self.has_more_results() => expected = Expected::ColumnCount,
                Expected::Row if self.is_at_eof() => return Ok(Answer::Given(())),
                Expected::Row => visit(&self.packet)?,
            }
        }
    }

    /// Waits for the first byte of an answer, and returns false if the timeout passes before it.
    pub fn has_answer(&self) -> Result<bool> {
        match self.socket.peek(&mut [0]) {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(false),
            Err(error) => Err(broken_by(&self.address, &error)),
        }
    }

    /// How many rows the last statement has affected, if it gave none.
    pub fn affected_rows(&self) -> u64 {
        self.packet.strip_prefix(&[0]).and_then(|rest| packed(rest).ok()).map_or(0, |(_, count)| count)
    }

    /// A refusal is an error here.
    pub fn require<T>(&self, answer: Answer<T>) -> Result<T> {
        match answer {
            Answer::Given(value) => Ok(value),
            Answer::Refused(refusal) => Err(refusal.into_error(&self.address)),
        }
    }

    pub fn rows(&mut self, sql: &str) -> Result<Rows> {
        let answer = self.ask(sql)?;
        self.require(answer)
    }

    pub fn value(&mut self, sql: &str) -> Result<String> {
        Ok(self.rows(sql)?.into_iter().flatten().next().unwrap_or_default())
    }

    /// The account as GRANT spells it.
    pub fn account(&mut self) -> Result<String> {
        let account = self.value("SELECT CURRENT_USER()")?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(format!("'{}'@'{}'", user.replace('\'', "''"), host.replace('\'', "''")))
    }

    /// Ends the session politely, or the server logs an aborted connection.
    pub fn quit(&mut self) {
        const COM_QUIT: u8 = 1;
        let _ = self.command(&[COM_QUIT]);
    }
}

fn broken(address: &str, reason: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("the connection to the database server {address} broke: {reason}"))
}

pub(super) fn broken_by(address: &str, error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::WouldBlock => broken(address, "it was silent for too long").with_remedy(WAIT_LONGER_FOR_SOURCE),
        ErrorKind::UnexpectedEof => broken(address, "it was closed"),
        _ => broken(address, error),
    }
}

pub(super) fn refusal_in(packet: &[u8]) -> Option<Refusal> {
    let [0xFF, low, high, ref text @ ..] = *packet else { return None };
    let message = text.strip_prefix(b"#").and_then(|stated| stated.get(5..)).unwrap_or(text);
    Some(Refusal { code: u16::from_le_bytes([low, high]), message: String::from_utf8_lossy(message).into_owned() })
}

pub(super) fn is_eof(packet: &[u8]) -> bool {
    packet.first() == Some(&0xFE) && packet.len() < 9
}

/// The next packet of a query's result.
#[derive(Clone, Copy)]
enum Expected {
    ColumnCount,
    Column,
    Row,
}

/// The values in a row's packet, with NULL as no bytes. `None` if it is garbled.
pub fn row_values(packet: &[u8]) -> Option<Vec<&[u8]>> {
    Some(nullable_values(packet)?.into_iter().map(Option::unwrap_or_default).collect())
}

/// The same, with NULL as `None`.
pub fn nullable_values(mut packet: &[u8]) -> Option<Vec<Option<&[u8]>>> {
    const NULL: u8 = 0xFB;
    let mut values = Vec::new();
    while !packet.is_empty() {
        let (rest, value) = match packet {
            [NULL, rest @ ..] => (rest, None),
            _ => packed_bytes(packet).map(|(rest, value)| (rest, Some(value))).ok()?,
        };
        values.push(value);
        packet = rest;
    }
    Some(values)
}
