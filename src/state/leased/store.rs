//! The contract of a store, on records.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::holder::{Holder, LeasedWriter};
use super::lease::{self, Heartbeat, Sighting};
use super::link::Link;
use super::manifest::Manifest;
use super::records::Connect;
use crate::base::error::{Cause, Error, Result};
use crate::base::random;
use crate::state::contract::{SharedStore, StateStore, Writer};

/// A holder waits this long for a store that is away. Then it gives the state up, and starts again as a standby.
const HOLDERS_PATIENCE: Duration = Duration::from_secs(15);

/// Each of these is a record of its own, as others than the holder write them.
const REQUESTS: &str = "requests";

pub struct LeasedStore {
    description: String,
    connect: Connect,
    link: Mutex<Link>,
    /// While this process has the state, it knows the manifest.
    holder: Mutex<Weak<Mutex<Holder>>>,
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LeasedStore {
    /// Connects to nothing yet.
    pub fn on(description: String, connect: Connect) -> SharedStore {
        let link = Mutex::new(Link::new(&connect, Duration::ZERO));
        Arc::new(Self { description, connect, link, holder: Mutex::default() })
    }

    fn with_manifest<T>(&self, work: impl Fn(&Manifest, &mut Link) -> io::Result<T>) -> io::Result<T> {
        const TRIES: usize = 5;
        if let Some(holder) = locked(&self.holder).upgrade() {
            let Holder { manifest, link, .. } = &mut *locked(&holder);
            return work(manifest, link);
        }
        let link = &mut *locked(&self.link);
        let mut attempt = || work(&Manifest::load(link).map_err(io::Error::other)?.0, link);
        // The holder may have replaced a piece since the manifest was read.
        for _ in 1..TRIES {
            match attempt() {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
                outcome => return outcome,
            }
        }
        attempt()
    }
}

impl StateStore for LeasedStore {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn take(&self) -> Result<Box<dyn Writer>> {
        let held = || {
            Error::unavailable(format!("another binferry has the state in {}", self.description))
                .caused_by(Cause::StateHeld)
        };
        let heartbeat = Heartbeat::take(Link::new(&self.connect, Duration::ZERO))?.ok_or_else(held)?;
        let holder = Arc::new(Mutex::new(Holder::begin(Link::new(&self.connect, HOLDERS_PATIENCE))?));
        *locked(&self.holder) = Arc::downgrade(&holder);
        Ok(Box::new(LeasedWriter { holder, heartbeat }))
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read>> {
        if name.starts_with(REQUESTS) {
            let record = locked(&self.link).get(name).map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)?;
            return Ok(Box::new(Cursor::new(record.content)));
        }
        self.with_manifest(|manifest, link| manifest.blobs.get(name).ok_or(io::ErrorKind::NotFound)?.read(link))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        if folder == REQUESTS {
            return locked(&self.link).list(folder).map_err(io::Error::other);
        }
        self.with_manifest(|manifest, _| Ok(manifest.names_in(folder)))
    }

    fn add_request(&self, name: &str, content: &[u8]) -> Result<bool> {
        Ok(locked(&self.link).put(name, None, content)?.is_some())
    }

    fn remove_request(&self, name: &str) -> io::Result<()> {
        locked(&self.link).remove(name).map_err(io::Error::other)
    }

    /// Some services that pose as S3 take a condition and ignore it.
    fn try_writing(&self) -> Result<()> {
        let (link, key) = (&mut *locked(&self.link), format!("trial-{}", random::id()));
        let first = link.put(&key, None, b"1")?;
        let second = link.put(&key, first.as_deref(), b"2")?;
        let stale = [link.put(&key, first.as_deref(), b"3")?, link.put(&key, None, b"4")?];
        link.remove(&key)?;
        if second.is_none() || stale != [None, None] {
            return Err(Error::usage(format!(
                "{} does not keep to the conditions of writes, so it cannot hold a state; set another STATE_URL",
                self.description
            )));
        }
        Ok(())
    }

    fn has_standbys(&self) -> bool {
        true
    }

    fn is_held(&self) -> Result<bool> {
        Ok(matches!(lease::watch(&mut Link::new(&self.connect, Duration::ZERO))?, Sighting::Held))
    }
}
