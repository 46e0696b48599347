//! `binferry stats`: what filled the log, and when.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::table::Table;
use crate::change::{self, DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, Transaction};
use crate::cli::{local_time, say};
use crate::driver::LogRange;
use crate::error::Result;
use crate::scan::ReadOptions;
use crate::sql::TableName;

const TOP: usize = 10;
const MOST_BUCKETS: u32 = 48;
const BUCKET_SECONDS: [u32; 10] = [1, 10, 60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400, 365 * 86_400];

type Measure = fn(&TransactionStats) -> u64;

#[derive(Clone, Default)]
struct TransactionStats {
    commit: Transaction,
    /// `FILE:OFFSET` of its first change.
    place: String,
    first_table: Arc<TableName>,
    began: u32,
    changes: u64,
    bytes: u64,
}

#[derive(Default)]
struct Tally {
    /// Changes by operation, and bytes.
    tables: BTreeMap<Arc<TableName>, ([u64; Operation::ALL.len()], u64)>,
    /// Changes and bytes by commit time, in buckets that widen as the span grows.
    timeline: BTreeMap<u32, (u64, u64)>,
    bucket: usize,
    largest: Vec<TransactionStats>,
    longest: Vec<TransactionStats>,
    transactions: u64,
    current: TransactionStats,
    /// The event of the current transaction's last change.
    last_event: Option<u32>,
    /// The sizes of the chunk's pieces that are still to come, last first.
    piece_bytes: Vec<u64>,
    piece_has_changes: bool,
    /// The transaction goes on after this chunk.
    in_part: bool,
    /// The text of a large statement can be a part of its own, and counts towards the rows after it.
    carried_bytes: u64,
}

impl TransactionStats {
    fn seconds(&self) -> u64 {
        self.commit.timestamp.saturating_sub(self.began).into()
    }

    fn json(&self) -> Value {
        json!({
            "position": self.place,
            "gtid": self.commit.gtid.as_ref().map(ToString::to_string),
            "time": local_time(self.commit.timestamp),
            "changes": self.changes,
            "bytes": self.bytes,
            "seconds": self.seconds(),
            "first_table": self.first_table.to_string(),
        })
    }
}

impl Tally {
    fn count(&mut self, origin: &Origin, name: &Arc<TableName>, operation: Operation) -> EmitResult {
        if (origin.commit.file, origin.commit.offset) != (self.current.commit.file, self.current.commit.offset) {
            self.end_transaction();
            self.last_event = None;
            let place = format!("{}:{}", origin.file, origin.offset);
            self.current = TransactionStats {
                commit: origin.commit.clone(),
                place,
                first_table: name.clone(),
                began: origin.timestamp,
                changes: 0,
                bytes: 0,
            };
        }
        (self.current.changes, self.current.began) =
            (self.current.changes + 1, self.current.began.min(origin.timestamp));
        let (counts, bytes) = self.tables.entry(name.clone()).or_default();
        counts[operation as usize] += 1;
        if self.last_event.replace(origin.event) != Some(origin.event) {
            *bytes += origin.bytes;
        }
        self.piece_has_changes = true;
        Ok(())
    }

    fn end_transaction(&mut self) {
        let ended = std::mem::take(&mut self.current);
        if ended.changes == 0 {
            return;
        }
        self.transactions += 1;
        let measures: [(_, Measure); 2] =
            [(&mut self.largest, |transaction| transaction.bytes), (&mut self.longest, TransactionStats::seconds)];
        for (top, measure) in measures {
            let rank = top.partition_point(|known| measure(known) >= measure(&ended));
            if rank < TOP {
                top.insert(rank, ended.clone());
                top.truncate(TOP);
            }
        }
        let mut additions = vec![(ended.commit.timestamp, (ended.changes, ended.bytes))];
        loop {
            let width = BUCKET_SECONDS[self.bucket];
            for (time, (changes, bytes)) in additions {
                let bucket = self.timeline.entry(time - time % width).or_default();
                *bucket = (bucket.0 + changes, bucket.1 + bytes);
            }
            let span = self.timeline.keys().next_back().unwrap_or(&0) - self.timeline.keys().next().unwrap_or(&0);
            if span / width < MOST_BUCKETS || self.bucket + 1 == BUCKET_SECONDS.len() {
                return;
            }
            (self.bucket, additions) = (self.bucket + 1, std::mem::take(&mut self.timeline).into_iter().collect());
        }
    }
}

impl Emitter for Tally {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<change::TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        self.count(origin, &change.table.name, change.operation())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        self.count(origin, change.name, change.operation)
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        self.count(origin, &Arc::new(change.effect.name.clone()), Operation::Ddl)
    }

    fn end_piece(&mut self) {
        let bytes = self.piece_bytes.pop().unwrap_or(0) + std::mem::take(&mut self.carried_bytes);
        if std::mem::take(&mut self.piece_has_changes) {
            self.current.bytes += bytes;
        } else if self.in_part {
            self.carried_bytes = bytes;
        }
    }
}

pub fn stats(reading: &ReadOptions, log_range: &LogRange, as_json: bool) -> Result<()> {
    let mut tally = Tally::default();
    log_range.emit_to(reading, &mut tally, |chunk, tally| {
        tally.piece_bytes = chunk.pieces.iter().rev().map(|piece| piece.range.end - piece.range.start).collect();
        tally.in_part = chunk.part.as_ref().is_some_and(|part| !part.closes);
        Ok(())
    })?;
    tally.end_transaction();

    let mut tables: Vec<_> = tally.tables.iter().collect();
    tables.sort_by_key(|(_, (_, bytes))| std::cmp::Reverse(*bytes));
    let table = |(name, (counts, bytes)): (&Arc<TableName>, &([u64; 5], u64))| {
        let [inserts, updates, deletes, truncates, ddl] = counts;
        json!({
            "database": name.database,
            "table": name.table,
            "inserts": inserts,
            "updates": updates,
            "deletes": deletes,
            "other": truncates + ddl,
            "bytes": bytes,
        })
    };
    let (width, peak) =
        (BUCKET_SECONDS[tally.bucket], tally.timeline.values().map(|(_, bytes)| *bytes).max().unwrap_or(1).max(1));
    let times = tally
        .timeline
        .keys()
        .next()
        .zip(tally.timeline.keys().next_back())
        .into_iter()
        .flat_map(|(&first, &last)| (first..=last).step_by(width as usize));
    let bucket = |time| {
        let (changes, bytes) = tally.timeline.get(&time).copied().unwrap_or_default();
        let mut row = json!({ "time": local_time(time), "changes": changes, "bytes": bytes });
        if !as_json {
            row[""] = json!("#".repeat((bytes * 40).div_ceil(peak) as usize));
        }
        row
    };
    let sections: [(_, _, Vec<_>); 4] = [
        ("tables", "Changes per table".to_owned(), tables.into_iter().map(table).collect()),
        (
            "largest_transactions",
            "Largest transactions".into(),
            tally.largest.iter().map(TransactionStats::json).collect(),
        ),
        (
            "longest_transactions",
            "Longest transactions".into(),
            tally.longest.iter().map(TransactionStats::json).collect(),
        ),
        ("histogram", format!("Per {width} s"), times.map(bucket).collect()),
    ];
    if as_json {
        let mut report = json!({ "transactions": tally.transactions, "histogram_seconds": width });
        sections.into_iter().for_each(|(key, _, rows)| report[key] = json!(rows));
        return say(report);
    }
    say(format!("{} transactions", tally.transactions))?;
    sections.into_iter().filter(|(.., rows)| !rows.is_empty()).try_for_each(|(_, title, rows)| {
        say(format!("\n{title}"))?;
        let mut table = Table::new(false);
        rows.iter().try_for_each(|row| table.add(row)).and_then(|()| table.flush())
    })
}
