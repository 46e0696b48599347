//! The server as a source: it lists the binlogs, and fetches them over the replication protocol.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::dump::Dump;
use super::listing::{ListedLog, cluster_of, show_binary_logs};
use super::transfer::{Ending, LONGEST_DELAY, Transfer, Wanted};
use super::{Settings, login};
use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::format::{FIRST_EVENT, Flavour};
use crate::binlog::position::{BinlogName, ClusterId, GtidSet};
use crate::input::source::spool::{Spool, SpoolFile};
use crate::input::source::{
    Fetched, Listing, Mapping, ServerGtids, Source, SpoolSettings, innodb_refusal, is_innodb_log,
};
use crate::input::storage::Damage;

/// The next pass starts at the last event that was read, so this much of the log is kept for it.
const KEPT_BYTES: u64 = 1 << 20;

pub struct ServerSource {
    settings: Settings,
    spool: Spool,
    /// For listing. A dump uses up its connection.
    lister: Option<Connection>,
    /// As of that connection's start.
    cluster: Option<ClusterId>,
    listed: HashMap<String, ListedLog>,
    newest: Option<BinlogName>,
    paused: Option<PausedDump>,
    is_following: bool,
}

/// A dump between two fetches.
struct PausedDump {
    dump: Dump,
    /// What it gave last. That ends where the dump stands.
    last: Fetched,
    /// There has been a listing since, and the server may have been reset or replaced before that.
    is_from_earlier_pass: bool,
}

impl ServerSource {
    pub fn new(settings: Settings, spool: SpoolSettings) -> Self {
        Self {
            settings,
            spool: Spool::new(spool),
            lister: None,
            cluster: None,
            listed: HashMap::new(),
            newest: None,
            paused: None,
            is_following: false,
        }
    }

    fn listed_size(&self, log: &BinlogName) -> u64 {
        self.listed.get(&log.name).map_or(0, |listed| listed.size)
    }

    /// Runs `work` on the connection that is kept between passes, and gives it up if the work fails.
    fn with_lister<T>(&mut self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut connection = match self.lister.take() {
            Some(connection) => connection,
            None => {
                let mut connection = login::connect(&self.settings)?;
                self.cluster = cluster_of(&mut connection)?;
                connection
            }
        };
        let result = work(&mut connection)?;
        self.lister = Some(connection);
        Ok(result)
    }

    /// `None` if the dump cannot give these bytes, so that a new one must.
    fn fetch_on(
        &mut self,
        paused: PausedDump,
        log: &BinlogName,
        from: u64,
        wanted: &Wanted,
    ) -> Result<Option<Fetched>> {
        let PausedDump { mut dump, last, is_from_earlier_pass } = paused;
        let is_in_last = dump.file.log == *log && (last.mapping.start()..=last.mapping.end()).contains(&from);
        let is_reset = is_from_earlier_pass && self.listed_size(&dump.file.log) < dump.file.offset;
        let is_usable = !is_reset && (is_in_last || from == 0 && dump.file.has_ended && dump.enter(log)?);
        if !is_usable {
            return Ok(None);
        }
        let mut spooled = self.spool.take(log, from);
        if is_in_last {
            spooled.head = last.head;
            for bytes in last.mapping.range(spooled.end, last.mapping.end()).chunks(1 << 20) {
                self.spool.append(&mut spooled, bytes)?;
                last.mapping.release_bytes(bytes);
            }
        }
        match (Transfer { wanted, dump: &mut dump, spool: &self.spool, file: &mut spooled }).run() {
            Ok(ending) if is_short(&ending, &spooled, wanted) => Ok(None),
            Ok(Ending::CutTail | Ending::Damage(_)) if is_from_earlier_pass => Ok(None),
            Ok(ending) => self.finish(dump, spooled, ending).map(Some),
            // The kept bytes would pass for proof that the saved position is still in the log.
            Err(error) if is_from_earlier_pass => Err(error),
            Err(error) => self.spool.salvage(spooled, wanted.beyond, error).map(Some),
        }
    }

    fn fetch_anew(&mut self, log: &BinlogName, from: u64, wanted: &Wanted) -> Result<Fetched> {
        let mut spooled = self.spool.take(log, from);
        match self.dump_all_listed(log, &mut spooled, wanted) {
            Ok((dump, ending)) => self.finish(dump, spooled, ending),
            Err(error) => self.spool.salvage(spooled, wanted.beyond, error),
        }
    }

    /// A dump ends early if the server has not synced all that it listed, or is shutting down.
    fn dump_all_listed(&self, log: &BinlogName, spooled: &mut SpoolFile, wanted: &Wanted) -> Result<(Dump, Ending)> {
        let deadline = Instant::now() + LONGEST_DELAY;
        loop {
            // A request cannot name an offset past 4 GiB, or past the end, so the dump then starts from the top.
            let start = match u32::try_from(spooled.end) {
                Ok(offset) if spooled.end <= wanted.listed_size || !spooled.is_empty() => {
                    offset.max(FIRST_EVENT as u32)
                }
                _ => FIRST_EVENT as u32,
            };
            let mut dump = Dump::request(&self.settings, log, start, self.is_following)?;
            let ending = Transfer { wanted, dump: &mut dump, spool: &self.spool, file: spooled }.run()?;
            if !is_short(&ending, spooled, wanted) {
                return Ok((dump, ending));
            }
            if Instant::now() > deadline {
                return Err(Error::unavailable(format!("the database server stopped in the middle of {log}")));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn finish(&mut self, dump: Dump, spooled: SpoolFile, ending: Ending) -> Result<Fetched> {
        let can_go_on = matches!(ending, Ending::Enough | Ending::CaughtUp | Ending::FileEnded);
        let fetched = match ending {
            Ending::Enough => self.spool.finish(spooled, false, None)?,
            Ending::Damage(damage) => self.spool.finish(spooled, true, Some(Damage::Other(damage)))?,
            _ => self.spool.finish(spooled, true, None)?,
        };
        if can_go_on {
            self.paused = Some(PausedDump { dump, last: fetched.clone(), is_from_earlier_pass: false });
        }
        Ok(fetched)
    }
}

/// Whether the server has ended the file before its listed size.
fn is_short(ending: &Ending, spooled: &SpoolFile, wanted: &Wanted) -> bool {
    matches!(ending, Ending::FileEnded | Ending::DumpEnded)
        && (spooled.head.is_empty() || spooled.end < wanted.listed_size.min(wanted.target))
}

impl Source for ServerSource {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        if let Some(paused) = &mut self.paused {
            paused.is_from_earlier_pass = true;
        }
        // Whatever broke this connection has broken the dump's too, or has brought another server.
        let listed = self.with_lister(show_binary_logs).inspect_err(|_| self.paused = None)?;
        self.listed = listed.iter().map(|listed| (listed.log.name.clone(), listed.clone())).collect();
        self.newest = listed.last().map(|newest| newest.log.clone());
        let Some(newest) = listed.last() else { return Ok(Listing::default()) };
        // After a change of the base name, the index can hold both series.
        let saved = saved.filter(|saved| listed.iter().any(|listed| listed.log.stem() == saved.stem()));
        let stem = saved.unwrap_or(&newest.log).stem();
        if saved.is_none() && is_innodb_log(&newest.log.name) {
            return Err(innodb_refusal(&self.describe(&newest.log)));
        }
        let series: Vec<_> = listed.iter().filter(|listed| listed.log.stem() == stem).collect();
        Ok(Listing {
            logs: series.iter().map(|listed| listed.log.clone()).collect(),
            newest_size: series.last().map_or(0, |listed| listed.size),
            others: (newest.log.stem() != stem).then(|| newest.log.clone()).into_iter().collect(),
            is_partial: false,
            cluster: self.cluster,
        })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let listed_size = self.listed_size(log);
        // A file that is empty, or in the index but not on the disk, has nothing to send.
        if listed_size <= FIRST_EVENT {
            let spooled = self.spool.take(log, from);
            return self.spool.finish(spooled, true, None);
        }
        let is_newest = self.newest.as_ref() == Some(log);
        let target = self.spool.target(from, beyond);
        let wanted = Wanted { name: self.describe(log), listed_size, is_newest, beyond, target };
        if let Some(paused) = self.paused.take() {
            match self.fetch_on(paused, log, from, &wanted) {
                Ok(Some(fetched)) => return Ok(fetched),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Unavailable => log::warn!("{error}; connecting again"),
                Err(error) => return Err(error),
            }
        }
        self.fetch_anew(log, from, &wanted)
    }

    fn decrypts(&self, log: &BinlogName) -> bool {
        self.listed.get(&log.name).is_some_and(|listed| listed.is_encrypted)
    }

    fn hides_closing(&self) -> bool {
        true
    }

    fn has_own_gtids(&mut self) -> Result<bool> {
        super::Catalog::with(&self.settings, super::Catalog::has_own_gtids)
    }

    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        self.with_lister(|connection| {
            if connection.flavour != Flavour::MySql {
                let executed = connection.value("SELECT @@GLOBAL.gtid_binlog_state")?.parse().unwrap_or_default();
                return Ok(Some(ServerGtids { executed, purged: GtidSet::default() }));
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

    fn follow(&mut self) {
        self.is_following = true;
    }

    fn await_growth(&mut self, timeout: Duration) -> Option<bool> {
        let has_event = self.paused.as_mut().filter(|_| self.is_following)?.dump.await_event(timeout);
        self.paused.take_if(|_| has_event.is_none());
        has_event
    }

    fn release(&mut self) {
        self.spool.clear();
        if let Some(PausedDump { last: Fetched { mapping, .. }, .. }) = &mut self.paused {
            let start = mapping.end().saturating_sub(KEPT_BYTES).max(mapping.start());
            *mapping = Arc::new(Mapping::owned(start, mapping.range(start, mapping.end()).to_vec()));
        }
    }
}

impl Drop for ServerSource {
    fn drop(&mut self) {
        if let Some(mut connection) = self.lister.take() {
            connection.quit();
        }
    }
}
