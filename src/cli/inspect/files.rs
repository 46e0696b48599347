//! `binferry files`.

use serde_json::json;

use super::each_file;
use super::table::Table;
use crate::binlog::event::Role;
use crate::binlog::gtid::GtidEvent;
use crate::cli::local_time;
use crate::driver::LogRange;
use crate::error::Result;
use crate::scan::ReadOptions;

pub fn files(reading: &ReadOptions, log_range: &LogRange, as_json: bool) -> Result<()> {
    let mut table = Table::new(as_json);
    let outcome = each_file(reading, log_range, |mut cursor| {
        let (mut times, mut first_gtid, mut last_gtid, mut transactions) = (None, None, None, 0u64);
        while let Some((_, event)) = cursor.next_event()? {
            if let time @ 1.. = event.header.timestamp {
                times = Some(times.map_or((time, time), |(first, last): (u32, u32)| (first.min(time), last.max(time))));
            }
            if event.header.role() == Role::Gtid {
                (last_gtid, transactions) =
                    (GtidEvent::parse(&event).ok().and_then(|opening| opening.gtid), transactions + 1);
                first_gtid = first_gtid.or_else(|| last_gtid.clone());
            }
        }
        table.add(&json!({
            "name": cursor.segment.log.name,
            "size": cursor.segment.end,
            "first_time": times.map(|(first, _)| local_time(first)),
            "last_time": times.map(|(_, last)| local_time(last)),
            "transactions": transactions,
            "first_gtid": first_gtid.map(|gtid| gtid.to_string()),
            "last_gtid": last_gtid.map(|gtid| gtid.to_string()),
            "state": if cursor.description.in_use { "open" } else { "closed" },
            "server_version": cursor.description.server_version,
        }))?;
        Ok(true)
    });
    table.flush().and(outcome)
}
