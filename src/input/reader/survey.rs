//! The GTIDs at either end of a listing, found by a reader of its own.

use super::log_reader::{Encounter, LogReader};
use super::options::ReaderOptions;
use super::transaction::ScannedTransaction;
use crate::base::error::Result;
use crate::binlog::position::{Bookmark, GtidSet};
use crate::input::source::{Listing, Source};

impl LogReader<'_> {
    /// Up to and with the first transaction.
    pub fn gtids_at_start(source: &mut dyn Source, listing: &Listing, options: &ReaderOptions) -> Result<GtidSet> {
        LogReader::new(source, listing, options, Bookmark::default()).gtids_after(1)
    }

    /// Those that the oldest file lists as coming before it.
    pub fn gtids_before(
        source: &mut dyn Source,
        listing: &Listing,
        options: &ReaderOptions,
    ) -> Result<Option<GtidSet>> {
        let mut reader = LogReader::new(source, listing, options, Bookmark::default());
        Ok(match reader.next(&mut ScannedTransaction::default())? {
            Encounter::Boundary(boundary) => boundary.opened.and_then(|opened| opened.gtids_before),
            Encounter::Transaction | Encounter::End => None,
        })
    }

    /// It goes through the newest file.
    pub fn gtids_at_end(source: &mut dyn Source, listing: &Listing, options: &ReaderOptions) -> Result<GtidSet> {
        let newest = listing.logs.len().saturating_sub(1);
        LogReader::new(source, listing, options, Bookmark::default()).starting_with(newest).gtids_after(u64::MAX)
    }

    fn gtids_after(mut self, mut transactions: u64) -> Result<GtidSet> {
        let mut scanned = ScannedTransaction::default();
        while transactions > 0 {
            match self.next(&mut scanned)? {
                Encounter::Transaction => {
                    self.pass(&scanned);
                    transactions -= 1;
                }
                Encounter::Boundary(_) => {}
                Encounter::End => break,
            }
        }
        Ok(self.bookmark.gtids)
    }
}
