//! A hold keeps a copy at exactly the position of a snapshot of the source, until the target has a snapshot too.
//!
//! `verify` asks the poller for one through a socket in the state folder, or else through the store, in lines of JSON. The poller says that it
//! has paused, gets a position, reads up to it and commits, answers, and waits to be released.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::mailbox::Mailbox;
use crate::base::error::{Error, Remedy, Result};
use crate::base::stop::Stop;
use crate::input::source::server::LogEnd;
use crate::pipeline::load::XaCommits;
use crate::state::SharedStore;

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

/// Listing a store's requests costs more than asking a socket.
const MAILBOX_INTERVAL: Duration = Duration::from_millis(500);

pub struct HoldListener {
    door: Door,
    waiting: Option<Hold>,
}

enum Door {
    Socket(UnixListener),
    /// With when it was last looked into.
    Store(SharedStore, Instant),
}

impl HoldListener {
    /// The state must be locked. `None`, with a warning, if its folder cannot have a socket.
    pub fn bind(store: &SharedStore) -> Option<Self> {
        let Some(path) = store.local_folder().map(socket_path) else {
            return Some(Self { door: Door::Store(store.clone(), Instant::now()), waiting: None });
        };
        // A former run leaves its socket behind. If that cannot be removed, binding fails and says so.
        let _ = std::fs::remove_file(&path);
        match UnixListener::bind(&path).and_then(|listener| listener.set_nonblocking(true).map(|()| listener)) {
            Ok(listener) => Some(Self { door: Door::Socket(listener), waiting: None }),
            Err(error) => {
                let problem =
                    format!("the copy cannot be verified, as the socket {} cannot be made: {error}", path.display());
                log::warn!("{}", MOVE_STATE_FOR_SOCKET.after(&problem));
                None
            }
        }
    }

    pub fn is_asked(&mut self) -> bool {
        match &mut self.door {
            _ if self.waiting.is_some() => {}
            Door::Socket(listener) => {
                self.waiting = listener.accept().and_then(|(stream, _)| Hold::on(stream, LONGEST_STEP)).ok()
            }
            Door::Store(store, looked_at) if looked_at.elapsed() >= MAILBOX_INTERVAL => {
                self.waiting = Mailbox::answer(store, LONGEST_STEP).map(Hold::through);
                // `verify` asks for one table after another.
                *looked_at = Instant::now() - if self.waiting.is_some() { MAILBOX_INTERVAL } else { Duration::ZERO };
            }
            Door::Store(..) => {}
        }
        self.waiting.is_some()
    }

    pub fn accept(&mut self) -> Option<Hold> {
        self.is_asked();
        self.waiting.take()
    }
}

trait Channel: Read + Write + Send {
    /// The poller has answered, and may now take long to reach the position.
    fn wait_longer(&mut self) -> io::Result<()>;
}

impl Channel for UnixStream {
    fn wait_longer(&mut self) -> io::Result<()> {
        self.set_read_timeout(None)
    }
}

/// It does not show that the other side has died.
impl Channel for Mailbox {
    fn wait_longer(&mut self) -> io::Result<()> {
        self.timeout = 6 * LONGEST_STEP;
        Ok(())
    }
}

/// Either end. Dropping it ends the hold.
pub struct Hold(BufReader<Box<dyn Channel>>);

impl Hold {
    fn on(stream: UnixStream, timeout: Duration) -> io::Result<Self> {
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(timeout))?;
        Ok(Self::through(stream))
    }

    fn through(channel: impl Channel + 'static) -> Self {
        Self(BufReader::new(Box::new(channel)))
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
    pub fn ask(store: &SharedStore, stop: &Stop, mut tick: impl FnMut()) -> Result<(Self, Paused)> {
        const TICK: Duration = Duration::from_millis(200);
        let path = store.local_folder().map(socket_path);
        let unreachable = |error| {
            let place = path.as_ref().map_or_else(|| store.describe(), |path| path.display().to_string());
            Error::unavailable(format!("the binferry that has the state does not answer at {place}: {error}"))
        };
        let opened = match &path {
            Some(path) => UnixStream::connect(path).and_then(|stream| Self::on(stream, TICK)),
            None => Mailbox::call(store, 10 * TICK).map(Self::through),
        };
        let mut hold = opened.map_err(unreachable)?;
        while let Err(error) = hold.0.fill_buf() {
            if !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
                || path.is_none() && !store.is_held()?
            {
                return Err(unreachable(error));
            } else if stop.is_requested() {
                return Err(Error::stopped());
            }
            tick();
        }
        let paused = hold.0.get_mut().wait_longer().and_then(|()| hold.receive()).map_err(lost)?;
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
