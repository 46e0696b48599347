//! Sets of GTIDs of either server.
//!
//! A *stream* is what a server numbers transactions within: a domain on MariaDB, a UUID and a tag on MySQL.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::intervals::Intervals;
use crate::binlog::event::{Event, flag, kind};
use crate::binlog::gtid::{self, Gtid, GtidSource, MariaDbGtid, MySqlGtid};
use crate::binlog::{Decoded, Malformed};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GtidSet {
    /// The last GTID of each domain and server, as in `gtid_binlog_state`. It stands for all before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mariadb: Vec<MariaDbGtid>,
    /// In the order of their sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    mysql: Vec<MySqlStream>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct MySqlStream {
    source: GtidSource,
    numbers: Intervals,
}

impl GtidSet {
    /// The GTIDs before a file, if this is the event that lists them.
    pub fn listed_in(event: &Event) -> Decoded<Option<Self>> {
        let mut set = Self::default();
        match event.header.kind {
            _ if event.header.flags & flag::ARTIFICIAL != 0 => return Ok(None),
            kind::GTID_LIST => set.mariadb = gtid::gtid_list(event.body)?,
            kind::PREVIOUS_GTIDS => {
                for (source, range) in gtid::previous_gtids(event.body)? {
                    set.insert(&source, range);
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(set))
    }

    fn numbers(&self, source: &GtidSource) -> Option<&Intervals> {
        let at = self.mysql.binary_search_by(|stream| stream.source.cmp(source)).ok()?;
        Some(&self.mysql[at].numbers)
    }

    fn insert(&mut self, source: &GtidSource, range: Range<u64>) {
        let at = self.mysql.binary_search_by(|stream| stream.source.cmp(source)).unwrap_or_else(|at| {
            self.mysql.insert(at, MySqlStream { source: source.clone(), numbers: Intervals::default() });
            at
        });
        self.mysql[at].numbers.insert(range);
    }

    #[inline]
    pub fn record(&mut self, gtid: &Gtid) {
        match gtid {
            Gtid::MySql(gtid) => self.insert(&gtid.source, gtid.number..gtid.number.saturating_add(1)),
            Gtid::MariaDb(gtid) => match self.mariadb.iter_mut().find(|known| has_same_origin(known, gtid)) {
                Some(known) => *known = *gtid,
                None => self.mariadb.push(*gtid),
            },
        }
    }

    /// Takes in what `other` has and this set has not.
    pub fn merge(&mut self, other: &Self) {
        for gtid in other.mariadb.iter().copied().map(Gtid::MariaDb) {
            if !self.includes(&gtid) {
                self.record(&gtid);
            }
        }
        for stream in &other.mysql {
            for range in stream.numbers.ranges() {
                self.insert(&stream.source, range);
            }
        }
    }

    /// Whether the GTID's stream has reached its number.
    #[inline]
    pub fn covers(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MariaDb(gtid) => {
                self.mariadb.iter().any(|known| known.domain == gtid.domain && known.sequence >= gtid.sequence)
            }
            Gtid::MySql(gtid) => self.numbers(&gtid.source).is_some_and(|numbers| numbers.contains(gtid.number)),
        }
    }

    /// Whether this very transaction is in the set. After a failover, another MariaDB can use the same numbers.
    #[inline]
    pub fn includes(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MariaDb(gtid) => {
                self.mariadb.iter().any(|known| has_same_origin(known, gtid) && known.sequence >= gtid.sequence)
            }
            Gtid::MySql(_) => self.covers(gtid),
        }
    }

    /// Whether MariaDB's numbers of this server and domain are further on. MySQL's sets have no such order.
    pub fn is_past(&self, gtid: &Gtid) -> bool {
        let Gtid::MariaDb(gtid) = gtid else { return false };
        self.mariadb.iter().any(|known| has_same_origin(known, gtid) && known.sequence > gtid.sequence)
    }

    pub fn includes_all(&self, other: &Self) -> bool {
        other.mariadb.iter().all(|gtid| self.includes(&Gtid::MariaDb(*gtid))) && self.first_missing(other).is_none()
    }

    /// For each server and domain, or UUID and tag, of which `other` has more, a GTID that this set does not include.
    pub fn not_included<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Gtid> + 'a {
        let mariadb = other.mariadb.iter().copied().map(Gtid::MariaDb).filter(|gtid| !self.includes(gtid));
        mariadb.chain(self.missing(other).filter(|gtid| matches!(gtid, Gtid::MySql(_))))
    }

    /// Whether it has any transaction that first ran on the same server as this one.
    pub fn has_server_of(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MariaDb(gtid) => self.mariadb.iter().any(|known| known.server == gtid.server),
            Gtid::MySql(gtid) => self.mysql.iter().any(|stream| stream.source.uuid == gtid.source.uuid),
        }
    }

    /// Whether the GTID is the next one of its stream.
    pub fn is_followed_by(&self, gtid: &Gtid) -> bool {
        let previous = match gtid {
            Gtid::MariaDb(gtid) => Gtid::MariaDb(MariaDbGtid { sequence: gtid.sequence.saturating_sub(1), ..*gtid }),
            Gtid::MySql(gtid) => mysql_gtid(&gtid.source, gtid.number.saturating_sub(1)),
        };
        self.covers(&previous) && !self.covers(gtid)
    }

    /// For each stream of `other` that this set does not cover, a GTID that shows it.
    pub fn missing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Gtid> + 'a {
        let mariadb = other.mariadb.iter().copied().map(Gtid::MariaDb).filter(|gtid| !self.covers(gtid));
        let mysql = other.mysql.iter().filter_map(|stream| {
            let number =
                self.numbers(&stream.source).unwrap_or(&Intervals::default()).first_missing(&stream.numbers)?;
            Some(mysql_gtid(&stream.source, number))
        });
        mariadb.chain(mysql)
    }

    pub fn first_missing(&self, other: &Self) -> Option<Gtid> {
        self.missing(other).next()
    }

    /// Whether each set covers the other.
    pub fn is_level_with(&self, other: &Self) -> bool {
        self.first_missing(other).is_none() && other.first_missing(self).is_none()
    }

    #[inline]
    pub fn has_stream_of(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MariaDb(gtid) => self.mariadb.iter().any(|known| known.domain == gtid.domain),
            Gtid::MySql(gtid) => self.numbers(&gtid.source).is_some(),
        }
    }

    /// How many transactions it stands for.
    pub fn count(&self) -> u128 {
        let is_last = |gtid: &&MariaDbGtid| {
            let place = |gtid: &MariaDbGtid| (gtid.sequence, gtid.server);
            !self.mariadb.iter().any(|other| other.domain == gtid.domain && place(other) > place(gtid))
        };
        let of_mysql =
            self.mysql.iter().flat_map(|stream| stream.numbers.ranges()).map(|range| range.end - range.start);
        self.mariadb.iter().filter(is_last).map(|gtid| gtid.sequence).chain(of_mysql).map(u128::from).sum()
    }

    pub fn has_one_stream(&self) -> bool {
        match (&self.mariadb[..], &self.mysql[..]) {
            ([first, rest @ ..], []) => rest.iter().all(|gtid| gtid.domain == first.domain),
            ([], [_]) => true,
            _ => false,
        }
    }

    pub fn is_of_mysql(&self) -> bool {
        !self.mysql.is_empty()
    }

    pub fn drop_domain(&mut self, domain: u32) {
        self.mariadb.retain(|known| known.domain != domain);
    }

    /// MariaDB's GTID with the highest number in this domain.
    pub fn last_of(&self, domain: u32) -> Option<Gtid> {
        self.mariadb
            .iter()
            .filter(|known| known.domain == domain)
            .max_by_key(|known| known.sequence)
            .copied()
            .map(Gtid::MariaDb)
    }

    /// Forgets the streams whose last transactions `reached` has.
    pub fn drop_reached(&mut self, reached: &Self) {
        let whole = self.clone();
        self.mariadb.retain(|known| whole.last_of(known.domain).is_some_and(|last| !reached.includes(&last)));
        let unreached: Vec<_> = reached.missing(self).collect();
        self.mysql.retain(|known| {
            unreached.iter().any(|gtid| matches!(gtid, Gtid::MySql(gtid) if gtid.source == known.source))
        });
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.mariadb.is_empty() && self.mysql.is_empty()
    }

    /// Reads a set as MySQL prints it, where `uuid:5` is that one transaction.
    pub fn parse_mysql(text: &str) -> Option<Self> {
        let mut set = Self::default();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (uuid, parts) = entry.split_once(':')?;
            let mut source = GtidSource { uuid: uuid.parse().ok()?, tag: String::new() };
            let mut ends_in_tag = false;
            for part in parts.split(':').map(str::trim) {
                ends_in_tag = is_tag(part);
                if ends_in_tag {
                    source.tag = part.to_ascii_lowercase();
                } else {
                    set.insert(&source, parse_range(part)?);
                }
            }
            if ends_in_tag {
                return None;
            }
        }
        Some(set)
    }
}

/// One GTID of either server.
pub fn parse_gtid(text: &str) -> Option<Gtid> {
    let text = text.trim();
    if !text.contains(':') {
        return parse_mariadb(text).map(Gtid::MariaDb);
    }
    let set = GtidSet::parse_mysql(text)?;
    let [stream] = &set.mysql[..] else { return None };
    let [only] = &stream.numbers.ranges().collect::<Vec<_>>()[..] else { return None };
    (only.start + 1 == only.end).then(|| mysql_gtid(&stream.source, only.start))
}

fn has_same_origin(a: &MariaDbGtid, b: &MariaDbGtid) -> bool {
    a.domain == b.domain && a.server == b.server
}

fn mysql_gtid(source: &GtidSource, number: u64) -> Gtid {
    Gtid::MySql(Arc::new(MySqlGtid { source: source.clone(), number }))
}

fn is_tag(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn parse_range(text: &str) -> Option<Range<u64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
    (range.start > 0 && !range.is_empty()).then_some(range)
}

fn parse_mariadb(text: &str) -> Option<MariaDbGtid> {
    let (domain, rest) = text.split_once('-')?;
    let (server, sequence) = rest.split_once('-')?;
    let gtid =
        MariaDbGtid { domain: domain.parse().ok()?, server: server.parse().ok()?, sequence: sequence.parse().ok()? };
    // A date such as 2026-01-05 has the same shape, but no GTID is written with leading zeros.
    (gtid.to_string() == text).then_some(gtid)
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut entries: Vec<_> = self.mariadb.iter().map(ToString::to_string).collect();
        for MySqlStream { source, numbers } in &self.mysql {
            let mut entry = source.to_string();
            for Range { start, end } in numbers.ranges() {
                entry += &if start + 1 == end { format!(":{start}") } else { format!(":{start}-{}", end - 1) };
            }
            entries.push(entry);
        }
        f.write_str(&entries.join(","))
    }
}

impl FromStr for GtidSet {
    type Err = Malformed;

    /// Reads a place in the log. On either server a single GTID stands for its stream up to there.
    fn from_str(text: &str) -> Decoded<Self> {
        const EXPECTED: Malformed = Malformed::new("not a GTID such as 0-1-42 or UUID:1-42");
        // The client's batch mode prints the line breaks of a long set so.
        let text = text.replace("\\n", "");
        if !text.contains(':') {
            let mariadb = text.split(',').map(str::trim).map(parse_mariadb).collect::<Option<_>>();
            return Ok(Self { mariadb: mariadb.ok_or(EXPECTED)?, mysql: Vec::new() });
        }
        let mut set = Self::parse_mysql(&text).ok_or(EXPECTED)?;
        for stream in &mut set.mysql {
            let ranges: Vec<_> = stream.numbers.ranges().collect();
            if let [only] = &ranges[..]
                && only.start + 1 == only.end
            {
                stream.numbers.insert(1..only.end);
            }
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(text: &str) -> GtidSet {
        text.replace('A', A).parse().unwrap()
    }

    #[test]
    fn sets_read_as_people_paste_them() {
        for (given, shown) in [
            ("0-1-5, 7-2-9", "0-1-5,7-2-9"),
            ("A:1-5:7", "A:1-5:7"),
            ("A:5", "A:1-5"),
            ("A:1-3:Mine:1-2,\nA:4-6", "A:1-6,A:mine:1-2"),
            ("A:1-3,\\nA:t:2", "A:1-3,A:t:1-2"),
        ] {
            assert_eq!(set(given).to_string(), shown.replace('A', A), "{given}");
        }
        for wrong in ["", "2026-01-05", "0-1", "A", "A:", "A:0", "A:5-3", "A:tag", "bin.000001:4"] {
            assert!(wrong.replace('A', A).parse::<GtidSet>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_first_missing_gtid_is_found_in_any_stream() {
        for (ours, theirs, missing) in [
            ("0-1-5", "0-2-5", None),
            ("0-1-5", "0-1-5,7-1-1", Some("7-1-1")),
            ("A:1-9", "A:2-4:8", None),
            ("A:1-3:5-9", "A:1-9", Some("A:4")),
            ("A:1-9", "A:1-9:t:1", Some("A:t:1")),
        ] {
            let found = set(ours).first_missing(&set(theirs)).map(|gtid| gtid.to_string());
            assert_eq!(found, missing.map(|gtid| gtid.replace('A', A)), "{ours} against {theirs}");
        }
    }
}
