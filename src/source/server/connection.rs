//! Commands and text results, on the packet codec of `mysql_common`.
//!
//! The `mysql` client crates build on the same codec, but they clear the flag that asks MariaDB for Annotate_rows
//! events and do not hand out an event's own bytes.

use std::io::{ErrorKind, Read, Write};

use mysql_common::proto::codec::error::PacketCodecError;
use mysql_common::proto::sync_framed::MySyncFramed;

use super::{Settings, login};
use crate::binlog::format::Flavour;
use crate::binlog::{packed, packed_bytes};
use crate::error::{Error, Result};

pub trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    pub(super) framed: MySyncFramed<Box<dyn Stream>>,
    pub(super) packet: Vec<u8>,
    pub flavour: Flavour,
    pub(super) address: String,
}

/// An error packet.
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

pub type Answer<T> = Result<Result<T, Refusal>>;
pub type Rows = Vec<Vec<String>>;

impl Refusal {
    pub fn lacks_privilege(&self) -> bool {
        matches!(self.code, 1044 | 1045 | 1142 | 1143 | 1227)
    }

    pub fn into_error(self, address: &str) -> Error {
        let Self { code, message } = self;
        match code {
            // Out of memory, threads or connections; shutting down; killed; a lock or a network failure; a Galera node
            // that is not ready (1047); MySQL's offline_mode (3032).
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
            | 3032
            | 4031 => Error::unavailable(format!("the database server {address} is not available: {message}")),
            1044 | 1045 | 1130 | 1698 | 3159 => Error::usage(format!(
                "the database server {address} refused the login: {message}; check DATABASE_USER, DATABASE_PASSWORD and DATABASE_SSL_MODE"
            )),
            _ => Error::lasting(format!("the database server {address} answered with error {code}: {message}")),
        }
    }
}

impl Connection {
    pub fn open(settings: &Settings) -> Result<Self> {
        let mut connection = login::connect(settings)?;
        connection.rows(
            "SET NAMES utf8mb4, SESSION sql_mode = '', SESSION sql_quote_show_create = 1, SESSION autocommit = 1",
        )?;
        Ok(connection)
    }

    pub(super) fn broken(&self, reason: impl std::fmt::Display) -> Error {
        Error::unavailable(format!("the connection to the database server {} broke: {reason}", self.address))
    }

    pub(super) fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.framed.send(&mut bytes).map_err(|error| self.broken(error))
    }

    pub fn command(&mut self, bytes: &[u8]) -> Result<()> {
        self.framed.codec_mut().reset_seq_id();
        self.send(bytes)
    }

    /// Reads a packet into `self.packet`.
    pub fn receive(&mut self) -> Answer<()> {
        self.packet.clear();
        let is_open = self.framed.next_packet(&mut self.packet).map_err(|error| match error {
            PacketCodecError::Io(error) if error.kind() == ErrorKind::WouldBlock => {
                self.broken("it was silent for all of SOURCE_TIMEOUT")
            }
            error => self.broken(error),
        })?;
        if !is_open {
            return Err(self.broken("it was closed"));
        }
        let [0xFF, low, high, ref text @ ..] = self.packet[..] else { return Ok(Ok(())) };
        let message = text.strip_prefix(b"#").and_then(|stated| stated.get(5..)).unwrap_or(text);
        Ok(Err(Refusal {
            code: u16::from_le_bytes([low, high]),
            message: String::from_utf8_lossy(message).into_owned(),
        }))
    }

    pub fn is_at_eof(&self) -> bool {
        self.packet.first() == Some(&0xFE) && self.packet.len() < 9
    }

    fn has_more_results(&self) -> bool {
        const MORE_RESULTS: u8 = 0x08;
        self.packet.get(3).is_some_and(|status| status & MORE_RESULTS != 0)
    }

    /// The rows of a query, with NULL as the empty string.
    pub fn ask(&mut self, sql: &str) -> Answer<Rows> {
        const COM_QUERY: u8 = 3;
        self.command(&[&[COM_QUERY], sql.as_bytes()].concat())?;
        let (mut rows, mut columns, mut past_columns) = (Vec::new(), None, false);
        loop {
            if let Err(refusal) = self.receive()? {
                return Ok(Err(refusal));
            }
            let garbled = |_| self.broken("its answer is garbled");
            match columns {
                None if self.packet.first() == Some(&0) => return Ok(Ok(rows)),
                None => columns = Some(packed(&self.packet).map_err(garbled)?.1),
                // A compound statement ends in a result of its own.
                Some(_) if self.is_at_eof() && past_columns && self.has_more_results() => {
                    columns = None;
                    past_columns = false;
                }
                Some(_) if self.is_at_eof() && past_columns => return Ok(Ok(rows)),
                Some(_) if !past_columns => past_columns = self.is_at_eof(),
                Some(count) => {
                    let (mut rest, mut row) = (&self.packet[..], Vec::new());
                    for _ in 0..count {
                        let (after, value) = if let [0xFB, after @ ..] = rest {
                            (after, &[][..])
                        } else {
                            packed_bytes(rest).map_err(garbled)?
                        };
                        row.push(String::from_utf8_lossy(value).into_owned());
                        rest = after;
                    }
                    rows.push(row);
                }
            }
        }
    }

    pub fn rows(&mut self, sql: &str) -> Result<Rows> {
        self.ask(sql)?.map_err(|refusal| refusal.into_error(&self.address))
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

    pub fn replication_refused(&self, account: &str, refusal: Refusal) -> Error {
        if !refusal.lacks_privilege() {
            return refusal.into_error(&self.address);
        }
        Error::usage(format!(
            "the database server {} does not let {account} read its binlogs ({}); run there: GRANT REPLICATION SLAVE, \
             REPLICATION CLIENT ON *.* TO {account};",
            self.address, refusal.message
        ))
    }

    /// Ends the session politely, or the server logs an aborted connection.
    pub fn quit(mut self) {
        const COM_QUIT: u8 = 1;
        let _ = self.command(&[COM_QUIT]);
    }
}
