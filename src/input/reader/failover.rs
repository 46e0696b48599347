//! Checks that another server's log goes on exactly from what was read of the former one's.

use super::log_reader::LogReader;
use super::transaction::ScannedTransaction;
use crate::base::error::{Error, Result};
use crate::binlog::gtid::Gtid;
use crate::binlog::position::{Bookmark, GtidSet, Position};
use crate::input::source::ServerGtids;

impl LogReader<'_> {
    /// Holds a MySQL server to the rule of its own replicas: it must have all that was read, and have logs of all
    /// that was not. MariaDB's numbers are in order, so those are checked as they are met.
    pub(super) fn check_new_server(&mut self, saved: &Position) -> Result<()> {
        let read = self.bookmark.all_read();
        if self.source.has_own_gtids()? {
            let problem = format!(
                "{saved} is not in this server's logs, nor is the last transaction that was read. It is a Galera node \
                 with wsrep_gtid_mode off, so its GTIDs do not mean the same as another node's. Read from the former node"
            );
            self.options.check_gap(&format!("galera@{saved}"), &problem)?;
        }
        if !read.is_of_mysql() {
            return Ok(());
        }
        let server = self.gtids_of_server()?;
        let token = format!("failover@{saved}");
        if let Some(gtid) = read.first_missing(&server.purged) {
            let problem = format!("this server has run {gtid}, which was never read, and none of its logs holds it");
            self.options.check_gap(&token, &problem)?;
            self.boundary.follows_gap = true;
        } else if let Some(gtid) = server.executed.first_missing(&read) {
            if read.includes_all(&server.executed) {
                return Err(Error::unavailable(format!("this server has not caught up with {gtid}, which was read")));
            }
            let problem = format!("this server lacks changes that were published from the former one, such as {gtid}");
            self.options.check_gap(&token, &problem)?;
        }
        Ok(())
    }

    fn gtids_of_server(&mut self) -> Result<ServerGtids> {
        if let Some(server) = self.source.server_gtids()? {
            return Ok(server);
        }
        Ok(ServerGtids {
            executed: Self::gtids_at_end(self.source, self.listing, self.options)?,
            purged: GtidSet::default(),
        })
    }

    /// If so, what lies before it and was not read is no gap. It was written on this server while it was a replica.
    #[cold]
    fn has_last_read_ahead(&mut self, domain: u32) -> Result<bool> {
        let Bookmark { read_elsewhere, gtids, .. } = &self.bookmark;
        let Some(last) = read_elsewhere.last_of(domain).filter(|last| !gtids.includes(last)) else { return Ok(false) };
        Ok(self.gtids_of_server()?.executed.includes(&last))
    }

    /// Whether the transaction was read from the former server already. Fails if MariaDB's numbers show a gap.
    #[inline]
    pub fn was_read_elsewhere(&mut self, scanned: &ScannedTransaction) -> Result<bool> {
        let gtid = scanned.transaction.gtid.as_ref();
        let Some(gtid) = gtid.filter(|gtid| self.bookmark.read_elsewhere.has_stream_of(gtid)) else {
            return Ok(false);
        };
        if self.bookmark.read_elsewhere.includes(gtid) {
            return self.is_same_transaction(gtid, scanned);
        }
        let Gtid::MariaDb(first_new) = gtid else { return Ok(false) };
        if self.has_last_read_ahead(first_new.domain)? {
            return Ok(false);
        }
        let read = &mut self.bookmark.read_elsewhere;
        if !read.is_followed_by(gtid) {
            let consequence = if read.covers(gtid) {
                "so it lacks changes that were published from the former server"
            } else {
                "so some are missing; it may lack log_slave_updates"
            };
            let problem =
                format!("reading had come to {read}, but this server's log goes on with {gtid}, {consequence}");
            self.options.check_gap(&format!("before@{gtid}"), &problem)?;
        }
        read.drop_domain(first_new.domain);
        Ok(false)
    }

    /// A transaction that this server itself ran after all that was read only has the same GTID, as after RESET MASTER.
    fn is_same_transaction(&mut self, gtid: &Gtid, scanned: &ScannedTransaction) -> Result<bool> {
        // MariaDB keeps a transaction's time on every server.
        let is_own = scanned.server_id == self.open_file().description.server_id || matches!(gtid, Gtid::MariaDb(_));
        let is_later = self.bookmark.latest_time != 0 && scanned.transaction.timestamp > self.bookmark.latest_time;
        if !(is_own && is_later) {
            return Ok(true);
        }
        let problem = format!(
            "{gtid} was read before, but this log has a later transaction with that GTID: the server has begun its \
             numbers anew, as after RESET MASTER or under a new base name, or is a Galera node without \
             wsrep_gtid_mode, so changes may be missing"
        );
        self.options.check_gap(&format!("reused@{gtid}"), &problem)?;
        self.bookmark.read_elsewhere = GtidSet::default();
        Ok(false)
    }

    /// Forgets what was read from a former server once this one's log has passed it.
    #[inline]
    pub fn drop_reached_gtids(&mut self) {
        let Bookmark { read_elsewhere, gtids, .. } = &mut self.bookmark;
        if !read_elsewhere.is_empty() {
            read_elsewhere.drop_reached(gtids);
        }
    }
}
