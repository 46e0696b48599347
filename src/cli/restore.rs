//! `binferry restore`.

use super::arguments::{Range, RestoreArguments};
use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::binlog::position::parse_gtid;
use crate::input::options::ReadOptions;
use crate::pipeline::runtime;
use crate::run::config::{restore_options, restore_target};
use crate::schema::sql::TableName;
use crate::tables::restore::{self, Outcome, Request};
use crate::tables::target::CopySettings;

pub fn restore(pairs: &Pairs, arguments: RestoreArguments) -> Result<()> {
    let request = request(pairs, arguments)?;
    let runtime = runtime::start()?;
    let outcome = restore::restore(&request, runtime.handle());
    runtime::end(runtime);
    let Outcome { tables, last_transaction } = outcome?;
    for (name, rows) in tables {
        say(format!("{name}: {rows} {}", if rows == 1 { "row" } else { "rows" }))?;
    }
    say(match last_transaction {
        Some(last) => format!("restored up to the transaction {last}"),
        None => "restored from the dump alone, as no transaction follows it".into(),
    })
}

fn request(pairs: &Pairs, arguments: RestoreArguments) -> Result<Request> {
    let RestoreArguments { paths, dump, from, to, into, table, skip, rename, time_zone } = arguments;
    let range = Range { paths, from, to, transaction: None }.log_range(pairs)?;
    let Ok([logs]) = <[_; 1]>::try_from(range.sources) else {
        return Err(Error::usage("a restore reads one series of logs; give one folder, tar or URL that has them all"));
    };
    let name = |text: &String| {
        TableName::from_typed(text).ok_or_else(|| Error::usage(format!("--table {text}: expected DB.TABLE")))
    };
    let gtid = |text: &String| {
        parse_gtid(text)
            .ok_or_else(|| Error::usage(format!("--skip {text}: expected one GTID, such as 0-1-4712 or UUID:4712")))
    };
    Ok(Request {
        logs,
        dump,
        from: range.from,
        to: range.to,
        tables: table.iter().map(name).collect::<Result<_>>()?,
        target: restore_target(into.as_deref(), pairs)?,
        renames: match rename.is_empty() {
            true => pairs.parse::<CopySettings>()?.copy_rename.unwrap_or_default(),
            false => rename.join(",").parse().map_err(|problem| Error::usage(format!("--rename: {problem}")))?,
        },
        system_zone: time_zone,
        options: ReadOptions { skipped: skip.iter().map(gtid).collect::<Result<_>>()?, ..restore_options(pairs)? },
    })
}
