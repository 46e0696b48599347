//! Whether reading could go on at a server, asked before anything is read from it.

use super::file_end::FirstTransaction;
use super::log_reader::LogReader;
use crate::base::error::Result;
use crate::binlog::gtid::Gtid;
use crate::binlog::position::{ClusterPlace, GtidSet};
use crate::input::source::server::Condition;

/// What has gone to the receiver, wholly or in part, past the bookmark.
pub struct Published {
    pub gtids: GtidSet,
    pub cluster_place: Option<ClusterPlace>,
}

impl LogReader<'_> {
    /// Whether the position is in this server's own logs.
    pub fn has_position(mut self) -> Result<bool> {
        let Some(saved) = self.bookmark.position.clone() else { return Ok(false) };
        let index = self.listing.logs.iter().position(|log| *log == saved.log);
        index.map_or(Ok(false), |index| self.resume(index, &saved))
    }

    /// For a server that has not. Says what it lacks, in words that follow its name.
    pub fn find_lack(mut self, server: &Condition, published: &Published) -> Result<Option<String>> {
        if self.translate()?.is_some()
            && published
                .cluster_place
                .map_or(Ok(true), |place| self.find_in_cluster(place).map(|found| found.is_some()))?
        {
            return Ok(None);
        } else if self.source.has_own_gtids()? {
            return Ok(Some("has no log of the last transaction that was read or sent".into()));
        } else if !self.can_resume_by_gtid() {
            return Ok(Some("is not the server that was read, and no GTIDs show where to go on".into()));
        }
        let mut needed = self.bookmark.all_read();
        needed.merge(&published.gtids);
        // A server that was made from a backup has logged nothing from before that.
        let (before_logs, first_logged) = match self.listing.logs.is_empty() {
            true => None,
            false => self.preamble_of(0)?.map(|oldest| (oldest.gtids_before, oldest.first_transaction)),
        }
        .unzip();
        let is_from_backup = |gtid: &Gtid| {
            let Gtid::MariaDb(own) = gtid else { return false };
            if !server.gtids.has_stream_of(gtid) {
                return server.applied.covers(gtid);
            }
            let begins_later = matches!(&first_logged, Some(FirstTransaction::With(Gtid::MariaDb(first)))
                if first.domain == own.domain && first.sequence > own.sequence);
            needed.last_of(own.domain).as_ref() != Some(gtid)
                && (begins_later || before_logs.iter().flatten().any(|before| before.covers(gtid)))
        };
        if let Some(gtid) = server.gtids.not_included(&needed).find(|gtid| !is_from_backup(gtid)) {
            return Ok(Some(format!("has not logged {gtid}, which was read")));
        }
        Ok(self.find_by_gtid()?.is_none().then(|| "has no logs from where reading stands".into()))
    }
}
