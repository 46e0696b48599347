//! The kernel's notices that a log was written to, or that its folder has a new file.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::base::files::folder_of;

/// A file system such as NFS takes a watch and then says nothing, so a caller looks for itself now and then.
pub struct Notices {
    queue: OwnedFd,
    /// A data folder's other files are written to all the time, so only the newest log is watched for that.
    watched: Option<(PathBuf, i32)>,
}

impl Notices {
    pub fn new() -> Option<Self> {
        Some(Self { queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?, watched: None })
    }

    pub fn await_any(&mut self, newest: &Path, timeout: Duration) -> Option<bool> {
        if self.watched.as_ref().is_none_or(|(path, _)| path != newest) {
            if let Some((_, watch)) = self.watched.take() {
                // It has ended by itself if the file is gone.
                let _ = inotify::remove_watch(&self.queue, watch);
            }
            inotify::add_watch(&self.queue, folder_of(newest), WatchFlags::CREATE | WatchFlags::MOVED_TO).ok()?;
            self.watched = Some((newest.into(), inotify::add_watch(&self.queue, newest, WatchFlags::MODIFY).ok()?));
            // It may have grown before the watch began.
            return Some(true);
        }
        let has_notice =
            poll(&mut [PollFd::new(&self.queue, PollFlags::IN)], Some(&timeout.try_into().ok()?)).ok()? > 0;
        while has_notice && rustix::io::read(&self.queue, &mut [0u8; 4096]).is_ok() {}
        Some(has_notice)
    }
}
