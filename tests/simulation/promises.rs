//! Order, wholeness and exactly once, held against what the application did.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::server::{self, Content, Server, TABLES};
use super::target;
use super::world::{Kind, World};
use crate::binlog::position::GtidSet;

/// A change is known by the versions of its row before and after.
type Versions = [Option<i32>; 2];

pub fn last_sequence(gtids: &Value) -> usize {
    let text = serde_json::from_value::<GtidSet>(gtids.clone()).unwrap().to_string();
    text.split(',').filter_map(|gtid| gtid.rsplit('-').next()?.parse().ok()).max().unwrap_or(0)
}

/// `has_caught_up` says that the last run has reached the end of the log.
pub fn check_end(world: &mut World, has_caught_up: bool) {
    let verdict =
        if world.plan.is_copy() { check_copy(world, has_caught_up) } else { check_messages(world, has_caught_up) };
    world.breach = world.breach.take().or(verdict.err());
}

fn number(message: &Value, side: &str, column: &str) -> Option<i32> {
    message[side][column].as_str()?.parse().ok()
}

fn logged_changes(server: &Server) -> Vec<Versions> {
    let changes = server.transactions.iter().flat_map(|transaction| match &transaction.content {
        Content::Rows(changes) => &changes[..],
        Content::Ddl(_) => &[],
    });
    changes.map(|change| [&change.before, &change.after].map(|row| row.as_ref().map(|row| row[1]))).collect()
}

fn check_messages(world: &mut World, has_caught_up: bool) -> Result<(), String> {
    let of_log = world.received.iter().filter(|message| message["Snapshot"].is_null());
    let versions = of_log.map(|message| ["Old", "Data"].map(|side| number(message, side, "version")));
    let arrived: Vec<Versions> = versions.filter(|versions| *versions != [None, None]).collect();
    let mut seen = BTreeSet::new();
    let mut first_copies: Vec<_> = arrived.iter().copied().filter(|&change| seen.insert(change)).collect();
    let logged = logged_changes(&world.server);
    let start = match first_copies.first() {
        _ if !world.plan.loads_first => 0,
        Some(first) => logged.iter().position(|change| change == first).ok_or("a change was made up")?,
        None => logged.len(),
    };
    // Such a state cannot find its start in another server's log, so it sends what lies before that too.
    if world.plan.fails_over && world.has_had("a state from before the start") {
        first_copies.retain(|change| !logged[..start].contains(change));
    }
    if !logged[start..].starts_with(&first_copies) || has_caught_up && start + first_copies.len() < logged.len() {
        return Err(format!("the log has {:?}, and the receiver {first_copies:?}", &logged[start..]));
    }
    if arrived.len() > first_copies.len() {
        if world.plan.kind == Kind::Positioned || world.plan.kind == Kind::Stream && !world.has_had("an older state") {
            return Err(format!("a change has come twice: {arrived:?}"));
        }
        world.note("a repeat");
    }
    // An older state knows nothing of the loads that have begun since.
    let may_lack_rows = world.has_had("an older state");
    // A stream drops a former holder's late changes, but not its loaded rows.
    let may_have_late_rows = world.plan.kind == Kind::Stream && world.has_had("a second process that takes over");
    let loads = world.plan.loads_first || world.plan.takes_requests;
    if has_caught_up && !(loads && (may_lack_rows || may_have_late_rows)) { check_consumer(world) } else { Ok(()) }
}

/// One that writes each row over the one with its id, repeats and all, must end with the source's rows.
fn check_consumer(world: &World) -> Result<(), String> {
    for (name, table) in world.server.tables() {
        let mut rows = BTreeMap::new();
        for message in world.received.iter().filter(|message| message["Table"] == *name) {
            if ["SNAPSHOT BEGIN", "TRUNCATE", "DROP TABLE"].iter().any(|kind| message["Type"] == *kind) {
                rows.clear();
            }
            number(message, "Old", "id").inspect(|id| _ = rows.remove(id));
            rows.extend(number(message, "Data", "id").zip(number(message, "Data", "version")));
        }
        let expected: BTreeMap<_, _> = table.rows.values().map(|row| (row[0], row[1])).collect();
        if rows != expected {
            return Err(format!("the source's {name} has {expected:?}, and a consumer's {rows:?}"));
        }
    }
    Ok(())
}

fn compare(copied: &target::Tables, table: &server::Table) -> Result<(), String> {
    let copy = copied.get(table.name).cloned().unwrap_or_default();
    let mut rows: Vec<Vec<i32>> =
        copy.rows.iter().map(|row| row.iter().map(|text| text.parse().unwrap()).collect()).collect();
    rows.sort();
    if copy.columns != table.columns || !rows.iter().eq(table.rows.values()) {
        return Err(format!("the source's {} has {:?}, and the copy {rows:?}", table.name, table.rows.values()));
    }
    Ok(())
}

fn complete_tables(copied: &target::Tables) -> Vec<&str> {
    let records = copied.get("binferry_tables").into_iter().flat_map(|table| &table.rows);
    records.filter(|row| row[2] == "complete").map(|row| row[0].as_str()).collect()
}

fn check_copy(world: &World, has_caught_up: bool) -> Result<(), String> {
    if !has_caught_up {
        return Ok(());
    }
    let copied = &world.copied.tables;
    if complete_tables(copied).len() < TABLES.len() {
        return Err(format!("only {:?} are complete", complete_tables(copied)));
    }
    if copied.len() > TABLES.len() + 2 {
        return Err("a hidden table is left".into());
    }
    world.server.tables().values().try_for_each(|table| compare(copied, table))
}

/// A table that the ledger calls complete is exactly as the source's was at the ledger's position.
pub fn check_commit(world: &mut World) {
    let copied = &world.copied.tables;
    let Some(row) = copied["binferry_positions"].rows.first() else { return };
    let sequence = last_sequence(&serde_json::from_str::<Value>(&row[3]).unwrap()["gtids"]);
    let complete = complete_tables(copied);
    let verdict = complete.iter().try_for_each(|name| {
        let then = world.server.transactions[..sequence].last().and_then(|last| last.tables_after.get(name));
        compare(copied, then.ok_or(format!("{name} is complete before it is made"))?)
    });
    *world.events.entry("a copy that is compared").or_default() += complete.len() as u64;
    world.breach = world.breach.take().or(verdict.err().map(|breach| format!("at transaction {sequence}, {breach}")));
}
