//! Finds a place of a Galera cluster in the logs of one node, by a reader of its own.

use super::log_reader::{Encounter, LogReader};
use super::transaction::ScannedTransaction;
use crate::base::error::Result;
use crate::binlog::position::{Bookmark, ClusterPlace, GtidSet};

/// A write that stays on its node has an unrelated number. This many in a row on one side of the wanted number are
/// taken to be the cluster's.
const TELLING_RUN: u32 = 1000;

/// Where reading goes on at this node.
pub(super) struct Translation {
    pub bookmark: Bookmark,
    /// Its GTIDs for what was sent past that.
    pub sent: GtidSet,
}

enum Search {
    Found(Box<Bookmark>),
    MayBeEarlier,
    Absent,
}

impl LogReader<'_> {
    /// `None` unless this node has logged the last transaction that was read, and the last that was sent.
    pub(super) fn translate(&mut self) -> Result<Option<Translation>> {
        let Some(read) = self.bookmark.cluster_place.filter(|_| self.listing.cluster.is_some()) else {
            return Ok(None);
        };
        let Some(bookmark) = self.find_in_cluster(read)? else { return Ok(None) };
        let sent = match self.sent_in_cluster.filter(|sent| sent.seqno >= read.seqno) {
            Some(sent) => self.find_in_cluster(sent)?.map(|found| found.gtids),
            None => Some(GtidSet::default()),
        };
        Ok(sent.map(|sent| Translation { bookmark, sent }))
    }

    /// The bookmark right after that transaction.
    pub(super) fn find_in_cluster(&mut self, place: ClusterPlace) -> Result<Option<Bookmark>> {
        for index in (0..self.listing.logs.len()).rev() {
            match self.search_from(index, place)? {
                Search::Found(bookmark) => return Ok(Some(*bookmark)),
                Search::MayBeEarlier => {}
                Search::Absent => break,
            }
        }
        Ok(None)
    }

    /// It goes past the file only for the statements that follow the wanted commit.
    fn search_from(&mut self, index: usize, wanted: ClusterPlace) -> Result<Search> {
        let log = &self.listing.logs[index];
        let mut reader =
            LogReader::new(self.source, self.listing, self.options, Bookmark::default()).starting_with(index);
        let mut scanned = ScannedTransaction::default();
        let (mut lower_run, mut higher_run, mut has_begun_before) = (0, 0, false);
        while higher_run < TELLING_RUN {
            let is_at_commit = reader.bookmark.cluster_place.is_some_and(|place| place.seqno == wanted.seqno);
            match reader.next(&mut scanned)? {
                Encounter::Transaction => reader.pass(&scanned),
                Encounter::Boundary(_) if is_at_commit || reader.bookmark.log() == Some(log) => continue,
                Encounter::Boundary(_) | Encounter::End => break,
            }
            if reader.bookmark.cluster_place == Some(wanted) {
                return Ok(Search::Found(Box::new(reader.bookmark)));
            }
            match scanned.transaction.xid {
                Some(seqno) if seqno < wanted.seqno => (lower_run, higher_run) = (lower_run + 1, 0),
                Some(_) => (lower_run, higher_run) = (0, higher_run + 1),
                None => {}
            }
            has_begun_before |= lower_run >= TELLING_RUN;
        }
        Ok(if has_begun_before { Search::Absent } else { Search::MayBeEarlier })
    }
}
