//! Holds the events of prepared XA transactions until they are committed or rolled back.

use std::sync::Arc;

use crate::base::error::Result;
use crate::input::reader::{ScannedTransaction, transaction_events};
use crate::input::source::SegmentRange;
use crate::state::{Prepared, PreparedByXid};

pub struct PreparedTransactions(pub PreparedByXid);

impl PreparedTransactions {
    pub fn add(&mut self, xid: &str, scanned: &ScannedTransaction, ranges: Vec<SegmentRange>) -> Result<()> {
        // No worker will see these events before the commit, and by then their file may be gone.
        transaction_events::verify(&ranges)?;
        let ranges = ranges.into_iter().map(Prepared::hold).collect::<Result<_>>()?;
        let end = scanned.transaction.end;
        let label = format!("{}-{}-{:08x}", end.file, end.offset, scanned.transaction.stamp);
        let prepared = Prepared { xid: xid.to_owned(), label, ranges, undone: scanned.undone.clone() };
        self.0.insert_mut(xid.to_owned(), Arc::new(prepared));
        Ok(())
    }

    pub fn find(&self, xid: &str) -> Option<Arc<Prepared>> {
        self.0.get(xid).cloned()
    }

    pub fn remove(&mut self, xid: &str) {
        self.0.remove_mut(xid);
    }
}
