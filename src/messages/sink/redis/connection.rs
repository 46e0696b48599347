//! One connection, on which answers are taken in the order of their commands.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use redis_protocol::resp2::decode::decode;
use tokio_native_tls::native_tls::TlsConnector;

use super::failure::Failure;
use super::resp::{Answer, Commands, error_in};
use super::settings::Address;
use crate::base::net;

/// Far above any ledger.
const MOST_ANSWER_BYTES: usize = 64 << 20;

trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

pub struct Connection {
    stream: Box<dyn Socket>,
    /// The same socket, below any TLS.
    socket: TcpStream,
    received: BytesMut,
    timeout: Duration,
}

impl Connection {
    pub fn open(address: &Address, tls: Option<&TlsConnector>, timeout: Duration) -> io::Result<Self> {
        let socket = net::connect(&address.host, address.port, timeout)?;
        let plain = socket.try_clone()?;
        let stream: Box<dyn Socket> = match tls {
            Some(tls) => Box::new(tls.connect(&address.host, plain).map_err(io::Error::other)?),
            None => Box::new(plain),
        };
        Ok(Self { stream, socket, received: BytesMut::new(), timeout })
    }

    pub fn send(&mut self, commands: &[u8]) -> io::Result<()> {
        self.stream.write_all(commands).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => self.silence(),
            _ => error,
        })
    }

    /// Sends one command, and waits for its answer. No earlier answer may be outstanding.
    pub fn ask(&mut self, words: &[&[u8]]) -> Result<Answer, Failure> {
        let mut commands = Commands::default();
        commands.push(words);
        self.send(&commands.bytes)?;
        self.receive(self.timeout)?.ok_or_else(|| self.silence().into())
    }

    /// `None` if nothing comes for `wait`. An answer that holds an error is a failure.
    pub fn receive(&mut self, wait: Duration) -> Result<Option<Answer>, Failure> {
        loop {
            match decode(&self.received) {
                Ok(Some((answer, length))) => {
                    self.received.advance(length);
                    return error_in(&answer).map(Failure::refusal).map_or(Ok(Some(answer)), Err);
                }
                Ok(None) if self.received.len() < MOST_ANSWER_BYTES => {}
                _ => return Err(io::Error::other("what answers there is not Redis").into()),
            }
            match self.read_more(wait) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => outcome?,
            }
        }
    }

    fn read_more(&mut self, wait: Duration) -> io::Result<()> {
        let mut block = [0; 16 << 10];
        // A socket takes no timeout of zero.
        let length = if wait.is_zero() {
            without_waiting(&self.socket, || self.stream.read(&mut block))?
        } else {
            self.socket.set_read_timeout(Some(wait))?;
            self.stream.read(&mut block)?
        };
        if length == 0 {
            return Err(io::Error::other("the connection was closed"));
        }
        self.received.extend_from_slice(&block[..length]);
        Ok(())
    }

    /// With no answer outstanding, all that can come is the end of the connection.
    pub fn is_quiet(&self) -> bool {
        let peeked = without_waiting(&self.socket, || self.socket.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn silence(&self) -> io::Error {
        io::Error::other(format!("it has been silent for {:?}", self.timeout))
    }
}

fn without_waiting(socket: &TcpStream, read: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
    socket.set_nonblocking(true)?;
    let outcome = read();
    socket.set_nonblocking(false)?;
    outcome
}
