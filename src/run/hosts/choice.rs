//! Chooses the server to read from: the one that has the position, or else the first that has all that was published.

use std::time::Duration;

use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::base::settings::Pairs;
use crate::binlog::position::Bound;
use crate::input::options::ReadOptions;
use crate::input::reader::{LogReader, Published};
use crate::input::source::server::{Catalog, Condition};
use crate::pipeline::driver::Start;
use crate::run::config::{Host, database, hosts, read_options, source_settings, state_store};
use crate::run::require_whole_log;
use crate::state::Checkpoint;

const AWAIT_OR_CHOOSE: Remedy = Remedy::new(
    "It goes on once one has them. To go on without some, give DATABASE_HOST one server, and set RESUME_BY=gtid",
);

/// A server that is slower to say how it is counts as away.
const LONGEST_PROBE: Duration = Duration::from_secs(3);
/// A replica that has logged nothing for this long, while its primary has more, has stopped following it.
const STANDSTILL: Duration = Duration::from_secs(2);

pub(super) fn connect(pairs: &Pairs, host: &Host) -> Result<Catalog> {
    let mut server = database(&host.alone_in(pairs))?.expect("a host is set");
    server.timeout = server.timeout.min(LONGEST_PROBE);
    Catalog::connect(&server)
}

/// All are asked at once.
pub(super) fn conditions(pairs: &Pairs, hosts: &[Host]) -> Vec<Result<Condition>> {
    std::thread::scope(|scope| {
        let probes: Vec<_> =
            hosts.iter().map(|host| scope.spawn(|| connect(pairs, host)?.run_and_quit(Catalog::condition))).collect();
        probes.into_iter().map(|probe| probe.join().expect("a probe does not panic")).collect()
    })
}

/// For a command other than the poller. If no host is fit, the command meets the first one's trouble itself.
pub fn with_chosen_host(pairs: &Pairs) -> Pairs {
    let Some(hosts) = hosts(pairs).ok().filter(|hosts| hosts.len() > 1) else { return pairs.clone() };
    let saved = state_store(pairs).and_then(|store| Checkpoint::load(&*store)).ok().flatten().unwrap_or_default();
    let chosen = choose(pairs, &hosts, &saved).inspect_err(|error| log::warn!("{error}"));
    chosen.as_ref().unwrap_or(&hosts[0]).alone_in(pairs)
}

pub fn choose(pairs: &Pairs, hosts: &[Host], saved: &Checkpoint) -> Result<Host> {
    let is_first_start = saved.progress.bookmark.position.is_none();
    let hosts = if is_first_start && starts_at_place(pairs) { &hosts[..1] } else { hosts };
    let conditions = conditions(pairs, hosts);
    let is_led = |own: &Condition| conditions.iter().flatten().any(|other| other.leads(own));
    let mut candidates = Vec::new();
    let mut obstacles = Vec::new();
    for (host, condition) in hosts.iter().zip(&conditions) {
        match condition.clone().and_then(|condition| Candidate::new(pairs, host, condition, saved)) {
            Ok(candidate) => candidates.push(candidate),
            Err(error) => obstacles.push(error),
        }
    }
    let is_left_behind = candidates.iter().any(|own| own.has_position && is_led(&own.condition) && own.stands_still());
    candidates.sort_by_key(|candidate| (is_left_behind && is_led(&candidate.condition), !candidate.has_position));
    for candidate in candidates {
        match candidate.require_changes(saved) {
            Ok(()) => return Ok(candidate.host.clone()),
            Err(error) => obstacles.push(error),
        }
    }
    if obstacles.iter().all(|error| error.kind() != ErrorKind::Unavailable) {
        return Err(obstacles.swap_remove(0));
    }
    let reasons: Vec<_> = obstacles.iter().map(Error::message).collect();
    let error =
        Error::unavailable(format!("no server of DATABASE_HOST can give the next changes: {}", reasons.join("; ")));
    Err(if is_first_start { error } else { error.with_remedy(AWAIT_OR_CHOOSE) })
}

/// A place is one in the first server's logs. Offsets mean nothing on another, and on Galera neither do GTIDs.
fn starts_at_place(pairs: &Pairs) -> bool {
    match pairs.get("START_FROM").map(|start| start.parse()) {
        _ if pairs.is_set("SNAPSHOT_FILE") => true,
        None | Some(Ok(Start::Earliest | Start::Latest | Start::At(Bound::Time(_)))) => false,
        Some(_) => true,
    }
}

/// A server that answers.
struct Candidate<'a> {
    host: &'a Host,
    pairs: Pairs,
    options: ReadOptions,
    condition: Condition,
    has_position: bool,
}

impl<'a> Candidate<'a> {
    fn new(pairs: &Pairs, host: &'a Host, condition: Condition, saved: &Checkpoint) -> Result<Self> {
        // Under a poller's replica id, this would end that poller's dump.
        let pairs = host.alone_in(pairs).with("DATABASE_REPLICA_ID", 0);
        let options = read_options(&pairs)?;
        let mut candidate = Self { host, pairs, options, condition, has_position: false };
        candidate.has_position = candidate.ask_reader(saved, |reader| reader.has_position())?;
        Ok(candidate)
    }

    fn stands_still(&self) -> bool {
        std::thread::sleep(STANDSTILL);
        let later = connect(&self.pairs, self.host).and_then(|catalog| catalog.run_and_quit(Catalog::condition));
        later.is_ok_and(|later| later == self.condition)
    }

    fn ask_reader<T>(&self, saved: &Checkpoint, ask: impl FnOnce(LogReader) -> Result<T>) -> Result<T> {
        let bookmark = &saved.progress.bookmark;
        let mut source = source_settings(&self.pairs)?.open();
        let listing = source.list(bookmark.log())?;
        let sent = saved.delivered.cluster_place.or(saved.progress.sent_in_cluster);
        ask(LogReader::new(&mut *source, &listing, &self.options.reader, bookmark.clone()).having_sent(sent))
    }

    fn require_changes(&self, saved: &Checkpoint) -> Result<()> {
        require_whole_log(&self.options, self.options.schema.name_case()?)?;
        if self.has_position || saved.progress.bookmark.position.is_none() {
            return Ok(());
        }
        let mut published = Published { gtids: saved.progress.sent_elsewhere.clone(), cluster_place: None };
        published.gtids.merge(&saved.delivered.gtids);
        if let Some(part) = &saved.delivered.partly_sent {
            published.gtids.merge(&part.gtids);
            published.cluster_place = part.cluster_place;
        }
        match self.ask_reader(saved, |reader| reader.find_lack(&self.condition, &published))? {
            Some(lack) => Err(Error::unavailable(format!("the database server {} {lack}", self.host))),
            None => Ok(()),
        }
    }
}
