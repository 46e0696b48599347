//! A conversation between two processes that share only a state's store. Each line is a request, which its reader removes.

use std::io::{self, Cursor, Read, Write};
use std::time::{Duration, Instant};

use crate::base::random;
use crate::state::SharedStore;

const PREFIX: &str = "hold-";
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Mailbox {
    store: SharedStore,
    id: String,
    is_caller: bool,
    sent: u64,
    received: u64,
    unread: Cursor<Vec<u8>>,
    /// After this long, a read fails with `WouldBlock`.
    pub timeout: Duration,
}

impl Mailbox {
    fn new(store: &SharedStore, id: String, is_caller: bool, timeout: Duration) -> Self {
        Self { store: store.clone(), id, is_caller, sent: 0, received: 0, unread: Cursor::default(), timeout }
    }

    pub fn call(store: &SharedStore, timeout: Duration) -> io::Result<Self> {
        let mailbox = Self::new(store, random::id(), true, timeout);
        store.add_request(&mailbox.call_name(), b"").map_err(io::Error::other)?;
        Ok(mailbox)
    }

    /// Answers a call if there is one, and removes what earlier conversations have left.
    pub fn answer(store: &SharedStore, timeout: Duration) -> Option<Self> {
        let mut names = store.list("requests").ok()?;
        names.retain(|name| name.starts_with(PREFIX));
        let id = names.iter().find_map(|name| name.strip_prefix(PREFIX)?.strip_suffix("-call"))?;
        for name in names.iter().filter(|name| name.contains(id) || !name.ends_with("-call")) {
            store.remove_request(&format!("requests/{name}")).ok()?;
        }
        Some(Self::new(store, id.to_owned(), false, timeout))
    }

    fn call_name(&self) -> String {
        format!("requests/{PREFIX}{}-call", self.id)
    }

    fn line_name(&self, is_callers: bool, number: u64) -> String {
        format!("requests/{PREFIX}{}-{}{number}", self.id, if is_callers { "c" } else { "p" })
    }
}

impl Read for Mailbox {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let name = self.line_name(!self.is_caller, self.received);
            if let Some(line) = self.store.read_whole(&name)? {
                self.store.remove_request(&name)?;
                (self.unread, self.received) = (Cursor::new(line), self.received + 1);
                break;
            } else if started.elapsed() >= self.timeout {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            std::thread::sleep(LOOK_INTERVAL.max(started.elapsed() / 10));
        }
        self.unread.read(buffer)
    }
}

impl Write for Mailbox {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.store.add_request(&self.line_name(self.is_caller, self.sent), line).map_err(io::Error::other)?;
        self.sent += 1;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An empty line tells the other side of the end. If it cannot be sent, that side's wait runs out.
impl Drop for Mailbox {
    fn drop(&mut self) {
        let _ = self.store.remove_request(&self.call_name());
        let _ = self.write(b"");
    }
}
