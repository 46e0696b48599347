//! The error that last ended a poller, kept with its state so that the next one's status page can show it.

use crate::base::error::{Error, ErrorKind};
use crate::pipeline::metrics::{Notice, SharedMetrics};
use crate::state::Lease;

const NAME: &str = "last-stop.json";

/// It only informs, so one that cannot be read is passed over.
pub fn recall(lease: &Lease, metrics: &SharedMetrics) {
    let content = lease.store.read_whole(NAME).ok().flatten();
    metrics.lock().last_stop = content.and_then(|content| serde_json::from_slice(&content).ok());
}

/// For a failure that needs a person.
pub fn keep(lease: &Lease, error: &Error) {
    if matches!(error.kind(), ErrorKind::Lasting | ErrorKind::Usage) {
        let notice = Notice::now(error.to_string());
        // The error itself is reported in any case, and may be that the state cannot be written.
        let _ = lease.writer.replace(NAME, &mut |out| Ok(serde_json::to_writer(out, &notice)?));
    }
}
