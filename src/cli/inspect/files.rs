//! `binferry files`.

use std::ops::ControlFlow;

use serde_json::{Value, json};

use super::each_file::{FileEvents, FoundEvent, each_file};
use super::table::Table;
use crate::base::error::Result;
use crate::binlog::event::{Role, kind};
use crate::binlog::gtid::GtidEvent;
use crate::binlog::position::local_time;
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;

pub fn files(options: &ReadOptions, log_range: &LogRange, as_json: bool) -> Result<()> {
    let mut table = Table::new(as_json);
    let outcome = each_file(options, log_range, LogBar::new(&log_range.sources, as_json)?, |events| {
        table.add(&summary(events)?)?;
        Ok(ControlFlow::Continue(()))
    });
    table.flush().and(outcome)
}

fn summary(mut events: FileEvents) -> Result<Value> {
    let mut first_time: Option<u32> = None;
    let mut last_time = None;
    let mut first_gtid = None;
    let mut last_gtid = None;
    let mut transactions = 0u64;
    let mut has_closing_event = false;
    while let Some(FoundEvent { event, .. }) = events.next()? {
        has_closing_event = matches!(event.header.kind, kind::ROTATE | kind::STOP);
        // Some events have no time.
        if let time @ 1.. = event.header.timestamp {
            first_time = Some(first_time.map_or(time, |first| first.min(time)));
            last_time = last_time.max(Some(time));
        }
        if event.header.role() == Role::Gtid {
            transactions += 1;
            last_gtid = GtidEvent::parse(&event).ok().and_then(|opening| opening.gtid);
            first_gtid = first_gtid.or_else(|| last_gtid.clone());
        }
    }
    let cursor = events.cursor;
    // A server does not send the flag that it has closed a file.
    let is_open = cursor.description.in_use && !has_closing_event;
    Ok(json!({
        "name": cursor.segment.log.name,
        "size": cursor.segment.end,
        "first_time": first_time.map(local_time),
        "last_time": last_time.map(local_time),
        "transactions": transactions,
        "first_gtid": first_gtid.map(|gtid| gtid.to_string()),
        "last_gtid": last_gtid.map(|gtid| gtid.to_string()),
        "state": if is_open { "open" } else { "closed" },
        "server_version": cursor.description.server_version,
    }))
}
