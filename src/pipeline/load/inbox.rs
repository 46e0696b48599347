//! The requests for loads. Each stays where it was made until its load has ended, and to remove it cancels the load.

use std::time::{Duration, Instant};

use super::bootstrap_table::{BootstrapSettings, BootstrapTable};
use crate::base::error::Result;
use crate::state::Requests;
use crate::state::loads::{Loads, Request, RequestId};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A server that does not answer holds up the stream for its timeout, so it is asked seldom.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

pub struct Inbox {
    /// `None` when replaying.
    folder: Option<Requests>,
    files: Vec<Request>,
    bootstrap: Option<BootstrapRows>,
}

struct BootstrapRows {
    settings: BootstrapSettings,
    table: Option<BootstrapTable>,
    /// `None` until the table has been read.
    requests: Option<Vec<Request>>,
    next_poll: Instant,
    last_failure: String,
}

impl Inbox {
    pub fn new(folder: Option<Requests>, bootstrap: Option<BootstrapSettings>) -> Self {
        let rows = |settings| BootstrapRows {
            settings,
            table: None,
            requests: None,
            next_poll: Instant::now(),
            last_failure: String::new(),
        };
        Self { folder, files: Vec::new(), bootstrap: bootstrap.map(rows) }
    }

    /// `saved` must be in the checkpoint, since the requests that it has ended are removed.
    pub fn refresh(&mut self, saved: &Loads) -> Result<()> {
        if let Some(folder) = &self.folder {
            self.files = folder.list_again(std::mem::take(&mut self.files))?;
            for ended in self.files.extract_if(.., |request| saved.end_of(request.id).is_some()) {
                if let RequestId::File(number) = ended.id {
                    folder.remove(number)?;
                }
            }
        }
        if let Some(bootstrap) = &mut self.bootstrap {
            bootstrap.refresh(saved);
        }
        Ok(())
    }

    /// As of the last refresh, in the order in which they are served.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.files.iter().chain(self.bootstrap.iter().flat_map(|bootstrap| bootstrap.requests.iter().flatten()))
    }

    /// Whether the request is known to be gone.
    pub fn lacks(&self, id: RequestId) -> bool {
        match id {
            RequestId::Initial => false,
            RequestId::File(number) => !self.folder.as_ref().is_some_and(|folder| folder.has(number)),
            RequestId::Bootstrap(_) => match &self.bootstrap {
                Some(bootstrap) => bootstrap.requests.as_ref().is_some_and(|rows| rows.iter().all(|row| row.id != id)),
                None => true,
            },
        }
    }
}

impl BootstrapRows {
    /// The stream does not depend on this table, so a failure is only told.
    fn refresh(&mut self, saved: &Loads) {
        let has_news = self.requests.iter().flatten().any(|request| saved.end_of(request.id).is_some());
        if Instant::now() < self.next_poll && !(has_news && self.table.is_some()) {
            return;
        }
        self.next_poll = Instant::now() + POLL_INTERVAL;
        let was_connected = self.table.is_some();
        let Err(error) = self.exchange(saved) else { return self.last_failure.clear() };
        if !was_connected {
            self.next_poll = Instant::now() + PAUSE_AFTER_FAILURE;
        }
        if error.to_string() != self.last_failure {
            self.last_failure = error.to_string();
            log::warn!("Maxwell's bootstrap requests cannot be followed: {error}");
        }
    }

    fn exchange(&mut self, saved: &Loads) -> Result<()> {
        let mut table = self.table.take().map_or_else(|| BootstrapTable::connect(&self.settings), Ok)?;
        let requests = self.requests.insert(table.due()?);
        for request in requests.clone() {
            let RequestId::Bootstrap(id) = request.id else { continue };
            if let Some(ended) = saved.end_of(request.id) {
                table.write_progress(id, ended.rows, true)?;
                requests.retain(|other| other.id != request.id);
            } else if let Some(active) = saved.active.as_ref().filter(|active| active.request.id == request.id) {
                table.write_progress(id, active.rows, false)?;
            }
        }
        self.table = Some(table);
        Ok(())
    }
}
