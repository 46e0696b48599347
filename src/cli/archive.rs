//! `binferry archive`.

use std::time::{Duration, Instant};

use super::arguments::ArchiveArguments;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::input::options::ReadOptions;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::retry::Waiter;
use crate::pipeline::runtime;
use crate::recovery::archive::{check, reindex};
use crate::run::config::{self, archive_to_inspect, read_options};
use crate::run::signals::stop_on_signals;

pub fn archive(pairs: &Pairs, arguments: &ArchiveArguments) -> Result<()> {
    if !arguments.check && !arguments.reindex {
        return fill(pairs, arguments.once);
    }
    let (archive, settings) = archive_to_inspect(pairs)?;
    let reader = read_options(pairs)?.reader;
    if arguments.reindex {
        say(format!("made {} indexes", reindex(&archive, &settings, &reader)?))
    } else {
        say(check(&archive, &settings, &reader)?)
    }
}

fn fill(pairs: &Pairs, once: bool) -> Result<()> {
    let mut archiver = config::archiver(pairs)?;
    let schedule = config::schedule(pairs, once, false)?;
    let options = ReadOptions::default();
    let runtime = runtime::start()?;
    // It may be cut off at any moment, so nothing is waited for long.
    stop_on_signals(&runtime, options.stop.clone(), Duration::from_secs(3), once)?;
    let mut waiter = Waiter::new(schedule.retry, &options, &SharedMetrics::default());
    let Some(interval) = schedule.interval else {
        return match waiter.retry(|| archiver.pass(&options.stop)) {
            Err(error) if error.kind() == ErrorKind::Stopped => {
                Err(Error::unavailable("the pass was stopped before its end"))
            }
            Ok(()) if archiver.flaws > 0 => {
                Err(Error::lasting("all that could be read is archived, but see the errors above"))
            }
            outcome => outcome,
        };
    };
    log::info!("archiving {}", archiver.describe());
    archiver.follow();
    while !options.stop.is_requested() {
        let started = Instant::now();
        waiter.retry(|| archiver.pass(&options.stop))?;
        waiter.succeeded();
        options.sleep(interval.saturating_sub(started.elapsed()));
    }
    Ok(())
}
