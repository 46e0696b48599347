//! Holds the events of prepared XA transactions until they are committed or rolled back.

use std::sync::Arc;

use crate::error::Result;
use crate::reader::{ScannedTransaction, transaction_events};
use crate::source::SegmentRange;
use crate::state::Prepared;

pub struct PreparedTransactions(pub Vec<Arc<Prepared>>);

impl PreparedTransactions {
    pub fn add(&mut self, xid: &str, scanned: &ScannedTransaction, ranges: Vec<SegmentRange>) -> Result<()> {
        // No worker will see these events before the commit, and by then their file may be gone.
        transaction_events::verify(&ranges)?;
        let ranges = ranges.into_iter().map(Prepared::hold).collect::<Result<_>>()?;
        let end = scanned.transaction.end;
        let label = format!("{}-{}-{:08x}", end.file, end.offset, scanned.transaction.stamp);
        self.remove(xid);
        self.0.push(Arc::new(Prepared { xid: xid.to_owned(), label, ranges, undone: scanned.undone.clone() }));
        Ok(())
    }

    pub fn find(&self, xid: &str) -> Option<Arc<Prepared>> {
        self.0.iter().find(|prepared| prepared.xid == xid).cloned()
    }

    pub fn remove(&mut self, xid: &str) {
        self.0.retain(|prepared| prepared.xid != xid);
    }
}
