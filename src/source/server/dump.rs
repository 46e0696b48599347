//! The server as a source: it lists the binlogs, and fetches them over the replication protocol.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::listing::show_binary_logs;
use super::transfer::{Ending, Transfer};
use super::{Settings, login};
use crate::binlog::format::{FIRST_EVENT, Flavour};
use crate::error::{Error, Result};
use crate::position::{BinlogName, GtidSet};
use crate::source::spool::{Spool, SpoolFile};
use crate::source::{Fetched, Listing, ServerGtids, SizedLog, Source, SpoolSettings, innodb_refusal, is_innodb_log};

pub struct ServerSource {
    settings: Settings,
    spool: Spool,
    /// For listing. A dump uses up its connection, so each has a new one.
    lister: Option<Connection>,
    listed: Vec<SizedLog>,
}

impl ServerSource {
    pub fn new(settings: Settings, spool: SpoolSettings) -> Self {
        Self { settings, spool: Spool::new(spool), lister: None, listed: Vec::new() }
    }

    fn listed_size(&self, log: &BinlogName) -> u64 {
        self.listed.iter().rev().find(|listed| listed.log == *log).map_or(0, |listed| listed.size)
    }

    /// Runs `work` on the connection that is kept between passes, and gives it up if the work fails.
    fn with_lister<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = self.lister.take().map_or_else(|| login::connect(&self.settings), Ok)?;
        let result = work(&mut connection)?;
        self.lister = Some(connection);
        Ok(result)
    }

    /// MySQL lists what it has written, but sends only what it has synced, which a group commit can delay by a
    /// second. A server that is shutting down also ends a stream early.
    fn stream_all_listed(&self, log: &BinlogName, spooled: &mut SpoolFile, target: u64) -> Result<Ending> {
        let deadline = Instant::now() + Duration::from_secs(3);
        loop {
            let listed_size = self.listed_size(log);
            let transfer =
                Transfer { log, name: self.describe(log), listed_size, target, spool: &self.spool, file: spooled };
            let ending = transfer.run(&self.settings)?;
            let is_short = spooled.head.is_empty() || spooled.end < self.listed_size(log).min(target);
            if !matches!(ending, Ending::FileEnded) || !is_short {
                return Ok(ending);
            }
            if Instant::now() > deadline {
                return Err(Error::unavailable(format!("the database server stopped in the middle of {log}")));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Source for ServerSource {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        self.listed = self.with_lister(show_binary_logs)?;
        let Some(newest) = self.listed.last() else { return Ok(Listing::default()) };
        // After a change of the base name, the index can hold both series.
        let saved = saved.filter(|saved| self.listed.iter().any(|listed| listed.log.stem() == saved.stem()));
        let stem = saved.unwrap_or(&newest.log).stem();
        if saved.is_none() && is_innodb_log(&newest.log.name) {
            return Err(innodb_refusal(&self.describe(&newest.log)));
        }
        let series: Vec<_> = self.listed.iter().filter(|listed| listed.log.stem() == stem).collect();
        Ok(Listing {
            logs: series.iter().map(|listed| listed.log.clone()).collect(),
            newest_size: series.last().map_or(0, |listed| listed.size),
            others: (newest.log.stem() != stem).then(|| newest.log.clone()).into_iter().collect(),
        })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let mut spooled = self.spool.take(log, from)?;
        let target = self.spool.target(from, beyond);
        // A file that is empty, or in the index but not on the disk, has nothing to send.
        if self.listed_size(log) <= FIRST_EVENT {
            return self.spool.finish(spooled, true, None);
        }
        let ending =
            if spooled.end >= target { Ok(Ending::Enough) } else { self.stream_all_listed(log, &mut spooled, target) };
        match ending {
            Ok(Ending::Enough) => self.spool.finish(spooled, false, None),
            Ok(Ending::FileEnded | Ending::CutTail) => self.spool.finish(spooled, true, None),
            Ok(Ending::Damage(damage)) => self.spool.finish(spooled, true, Some(damage)),
            Err(error) => self.spool.salvage(spooled, beyond, error),
        }
    }

    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        self.with_lister(|connection| {
            if connection.flavour != Flavour::MySql {
                return Ok(None);
            }
            let mut ask = |name: &str| {
                let text = connection.value(&format!("SELECT @@GLOBAL.{name}"))?;
                GtidSet::parse_mysql(&text).ok_or_else(|| connection.broken(format!("its {name} is garbled")))
            };
            Ok(Some(ServerGtids { executed: ask("gtid_executed")?, purged: ask("gtid_purged")? }))
        })
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        Ok(self.listed_size(log))
    }

    fn describe(&self, log: &BinlogName) -> String {
        format!("{log} on {}", self.settings.address())
    }

    fn release(&mut self) {
        self.spool.clear();
    }
}

impl Drop for ServerSource {
    fn drop(&mut self) {
        if let Some(mut connection) = self.lister.take() {
            connection.quit();
        }
    }
}
