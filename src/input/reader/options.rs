//! What the reader needs beside the files, and how strict it is with them.

use std::sync::Arc;

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::key_file::Keys;

#[derive(Clone, Default)]
pub struct ReaderOptions {
    pub keys: Arc<Keys>,
    /// A token names one gap, so it can stay set.
    pub accepted_gaps: Vec<String>,
    /// A position whose file is gone or replaced is looked for by GTID.
    pub resumes_by_gtid: bool,
    /// The files were named one by one, so a gap between them was meant.
    pub hand_picked: bool,
    /// No more bytes are expected, so the newest file may not be cut short either if it was closed.
    pub ends_whole: bool,
    /// A start that lies before the oldest file is an error, and not just a warning.
    pub requires_start: bool,
}

impl ReaderOptions {
    /// Fails unless the gap's token has been accepted.
    pub fn check_gap(&self, token: &str, problem: &str) -> Result<()> {
        if !self.accepted_gaps.iter().any(|accepted| accepted == token) {
            return Err(Error::gap(problem, accept_gap(token)));
        }
        log::warn!("{problem}; going on, as this gap is accepted");
        Ok(())
    }
}

/// Go on without the changes that this token names.
fn accept_gap(token: &str) -> Remedy {
    format!("Bring the missing changes back if you can. To go on without them, set ACCEPT_GAP={token}").into()
}
