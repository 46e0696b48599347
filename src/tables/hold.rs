//! A hold keeps a copy at exactly the position of a snapshot of the source, until the target has a snapshot too.
//!
//! `verify` asks the poller for one through a socket in the state folder, in lines of JSON. The poller says that it
//! has paused, gets a position, reads up to it and commits, answers, and waits to be released.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Remedy, Result};
use crate::base::stop::Stop;
use crate::input::source::server::LogEnd;
use crate::pipeline::load::XaCommits;

const MOVE_STATE_FOR_SOCKET: Remedy =
    Remedy::new("Set STATE_DIR to a local folder whose path is shorter than 80 bytes");

/// The poller waits no longer for a step of the other side, so a `verify` that hangs cannot hold up the copy.
pub const LONGEST_STEP: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Paused {
    /// The id of the server that wrote the log.
    pub writer: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub enum Arrival {
    Reached(XaCommits),
    /// The copy is past the position, or cannot get there now.
    Missed,
}

fn socket_path(state_folder: &Path) -> PathBuf {
    state_folder.join("hold")
}

pub struct HoldListener {
    listener: UnixListener,
    waiting: Option<UnixStream>,
}

impl HoldListener {
    /// The state must be locked. `None`, with a warning, if its folder cannot have a socket.
    pub fn bind(state_folder: &Path) -> Option<Self> {
        let path = socket_path(state_folder);
        // A former run leaves its socket behind. If that cannot be removed, binding fails and says so.
        let _ = std::fs::remove_file(&path);
        match UnixListener::bind(&path).and_then(|listener| listener.set_nonblocking(true).map(|()| listener)) {
            Ok(listener) => Some(Self { listener, waiting: None }),
            Err(error) => {
                let problem =
                    format!("the copy cannot be verified, as the socket {} cannot be made: {error}", path.display());
                log::warn!("{}", MOVE_STATE_FOR_SOCKET.after(&problem));
                None
            }
        }
    }

    pub fn is_asked(&mut self) -> bool {
        if self.waiting.is_none() {
            self.waiting = self.listener.accept().ok().map(|(stream, _)| stream);
        }
        self.waiting.is_some()
    }

    pub fn accept(&mut self) -> Option<Hold> {
        self.is_asked();
        Hold::on(self.waiting.take()?, LONGEST_STEP).ok()
    }
}

/// Either end of the socket. Dropping it ends the hold.
pub struct Hold(BufReader<UnixStream>);

impl Hold {
    fn on(stream: UnixStream, timeout: Duration) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(timeout))?;
        Ok(Self(BufReader::new(stream)))
    }

    fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.get_mut().write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
    }

    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// For the poller. `None` if the other side has gone.
    pub fn await_position(&mut self, paused: &Paused) -> Option<LogEnd> {
        self.send(paused).and_then(|()| self.receive()).ok()
    }

    /// For the poller. It returns when the hold is over, however it ends; the other side tells of a failure.
    pub fn await_release(mut self, arrival: &Arrival) {
        let _ = self.send(arrival).and_then(|()| self.receive::<()>()).and_then(|()| self.send(&()));
    }

    /// For `verify`. Waits until the poller has ended its pass, and calls `tick` now and then.
    pub fn ask(state_folder: &Path, stop: &Stop, mut tick: impl FnMut()) -> Result<(Self, Paused)> {
        const TICK: Duration = Duration::from_millis(200);
        let path = socket_path(state_folder);
        let unreachable = |error| {
            Error::unavailable(format!(
                "the binferry that has the state does not answer at {}: {error}",
                path.display()
            ))
        };
        let mut hold = UnixStream::connect(&path).and_then(|stream| Self::on(stream, TICK)).map_err(unreachable)?;
        while let Err(error) = hold.0.fill_buf() {
            if !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) {
                return Err(unreachable(error));
            } else if stop.is_requested() {
                return Err(Error::stopped());
            }
            tick();
        }
        let paused = hold.0.get_ref().set_read_timeout(None).and_then(|()| hold.receive()).map_err(lost)?;
        Ok((hold, paused))
    }

    pub fn move_to(&mut self, position: &LogEnd) -> Result<Arrival> {
        self.send(position).and_then(|()| self.receive()).map_err(lost)
    }

    /// Fails unless the hold has lasted until now.
    pub fn release(mut self) -> Result<()> {
        self.send(&()).and_then(|()| self.receive()).map_err(lost)
    }
}

fn lost(_: io::Error) -> Error {
    Error::unavailable("the poller did not hold the copy at one position for long enough")
}
