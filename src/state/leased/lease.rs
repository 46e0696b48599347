//! Tells whether the holder is alive. It writes the record again and again, and a standby times on its own clock how
//! long that stays the same. Nothing depends on this for being right: the manifest fences.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::base::error::Result;
use crate::base::random;
use crate::base::stop::Stop;

const KEY: &str = "lease";
const RELEASED: &str = "released";
const BEAT_INTERVAL: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(300);
const LEASE_TIME: Duration = Duration::from_secs(3);

pub enum Sighting {
    Held,
    /// With the record's version, if there is one.
    Free(Option<String>),
}

/// Looks until the holder shows itself, or has been silent for too long.
pub fn watch(link: &mut Link) -> Result<Sighting> {
    let Some(first) = link.get(KEY)? else { return Ok(Sighting::Free(None)) };
    let since = Instant::now();
    let mut latest = (first.version.clone(), first.content);
    while !latest.1.starts_with(RELEASED.as_bytes()) {
        if latest.0 != first.version {
            return Ok(Sighting::Held);
        } else if since.elapsed() >= LEASE_TIME {
            break;
        }
        std::thread::sleep(LOOK_INTERVAL);
        let Some(found) = link.get(KEY)? else { return Ok(Sighting::Free(None)) };
        latest = (found.version, found.content);
    }
    Ok(Sighting::Free(Some(latest.0)))
}

/// Dropping it releases the lease.
pub struct Heartbeat {
    stop: Stop,
    is_lost: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Heartbeat {
    /// `None` if another process has the lease.
    pub fn take(mut link: Link) -> Result<Option<Self>> {
        let Sighting::Free(former) = watch(&mut link)? else { return Ok(None) };
        let Some(version) = link.put(KEY, former.as_deref(), random::id().as_bytes())? else { return Ok(None) };
        let (stop, is_lost) = (Stop::default(), Arc::<AtomicBool>::default());
        let (own_stop, own_loss) = (stop.clone(), is_lost.clone());
        let thread = std::thread::spawn(move || own_loss.store(!beat(link, version, &own_stop), Ordering::Relaxed));
        Ok(Some(Self { stop, is_lost, thread: Some(thread) }))
    }

    pub fn is_lost(&self) -> bool {
        self.is_lost.load(Ordering::Relaxed)
    }
}

/// Returns false if another process has taken the lease.
fn beat(mut link: Link, mut version: String, stop: &Stop) -> bool {
    let mut content = random::id();
    loop {
        stop.sleep(BEAT_INTERVAL);
        if stop.is_requested() {
            // If this fails, the lease runs out.
            let _ = link.put(KEY, Some(&version), format!("{RELEASED} {content}").as_bytes());
            return true;
        }
        match link.put(KEY, Some(&version), content.as_bytes()) {
            Ok(Some(new)) => (version, content) = (new, random::id()),
            Ok(None) => return false,
            // It may have landed, so the next try has the same content.
            Err(error) => log::debug!("the lease cannot be renewed: {}", error.message()),
        }
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.stop.request();
        self.thread.take().map(JoinHandle::join);
    }
}
