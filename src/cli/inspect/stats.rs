//! `binferry stats`: what filled the log, and when.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::table::Table;
use super::tally::{Histogram, Tally, TransactionStats};
use crate::base::error::Result;
use crate::base::output::say;
use crate::binlog::position::local_time;
use crate::change::Operation;
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;

const LONGEST_BAR: u64 = 40;

pub fn stats(options: &ReadOptions, log_range: &LogRange, as_json: bool) -> Result<()> {
    let mut tally = Tally::default();
    let mut bar = LogBar::new(&log_range.sources, false)?;
    log_range.emit_to(options, &mut tally, move |item, tally| {
        bar.follow(item);
        if let Some(chunk) = &item.chunk {
            tally.begin_chunk(chunk);
        }
    })?;
    tally.end_transaction();
    let bucket_seconds = tally.histogram.bucket_seconds();
    if as_json {
        return say(json!({
            "transactions": tally.transactions,
            "histogram_seconds": bucket_seconds,
            "tables": table_rows(&tally),
            "largest_transactions": transaction_rows(&tally.largest),
            "longest_transactions": transaction_rows(&tally.longest),
            "histogram": histogram_rows(&tally.histogram, false),
        }));
    }
    say(format!("{} transactions", tally.transactions))?;
    print_section("Changes per table", &table_rows(&tally))?;
    print_section("Largest transactions", &transaction_rows(&tally.largest))?;
    print_section("Longest transactions", &transaction_rows(&tally.longest))?;
    print_section(&format!("Per {bucket_seconds} s"), &histogram_rows(&tally.histogram, true))
}

fn print_section(title: &str, rows: &[Value]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    say(format!("\n{title}"))?;
    let mut table = Table::new(false);
    for row in rows {
        table.add(row)?;
    }
    table.flush()
}

fn table_rows(tally: &Tally) -> Vec<Value> {
    let mut tables: Vec<_> = tally.tables.iter().collect();
    tables.sort_by_key(|(_, stats)| Reverse(stats.bytes));
    let mut rows = Vec::new();
    for (name, stats) in tables {
        rows.push(json!({
            "database": name.database,
            "table": name.table,
            "inserts": stats.counts[Operation::Insert],
            "updates": stats.counts[Operation::Update],
            "deletes": stats.counts[Operation::Delete],
            "other": stats.counts[Operation::Truncate] + stats.counts[Operation::Ddl],
            "bytes": stats.bytes,
        }));
    }
    rows
}

fn transaction_rows(transactions: &[TransactionStats]) -> Vec<Value> {
    let row = |stats: &TransactionStats| {
        json!({
            "position": stats.position,
            "gtid": stats.transaction.gtid.as_ref().map(ToString::to_string),
            "time": local_time(stats.transaction.timestamp),
            "changes": stats.volume.changes,
            "bytes": stats.volume.bytes,
            "seconds": stats.seconds(),
            "first_table": stats.first_table.to_string(),
        })
    };
    transactions.iter().map(row).collect()
}

fn histogram_rows(histogram: &Histogram, with_bars: bool) -> Vec<Value> {
    let peak = histogram.buckets.values().map(|volume| volume.bytes).max().unwrap_or(1).max(1);
    let mut rows = Vec::new();
    for time in histogram.times() {
        let volume = histogram.buckets.get(&time).copied().unwrap_or_default();
        let mut row = json!({ "time": local_time(time), "changes": volume.changes, "bytes": volume.bytes });
        if with_bars {
            row[""] = json!("#".repeat((volume.bytes * LONGEST_BAR).div_ceil(peak) as usize));
        }
        rows.push(row);
    }
    rows
}
