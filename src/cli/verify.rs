//! `binferry verify`. Only a repair writes, and only for that does it run a poller of its own.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::snapshot::table_name;
use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::pipeline::metrics::LoadStatus;
use crate::pipeline::progress::Bar;
use crate::run::copy_command::CopyCommand;
use crate::schema::sql::TableName;
use crate::tables::remedy::REPAIR_COPY;
use crate::tables::verify::{Difference, RepairEnd, Verdict, Verifier};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub fn verify(pairs: &Pairs, tables: &[String], repairs: bool) -> Result<()> {
    let named = tables.iter().map(|text| table_name(text)).collect::<Result<Vec<_>>>()?;
    let command = CopyCommand::new(pairs)?;
    let mut verifier = command.verifier()?;
    let names = verifier.tables(&named)?;
    match command.take_state()? {
        Some(state) if repairs => command.beside_poller(state, || compare(&mut verifier, &names, repairs)),
        state => {
            verifier.has_poller = state.is_none();
            drop(state);
            compare(&mut verifier, &names, repairs)
        }
    }
}

pub(super) fn compare(verifier: &mut Verifier, names: &[TableName], repairs: bool) -> Result<()> {
    let mut differing = 0;
    let mut unrepaired = 0;
    let mut waiting = 0;
    for (number, name) in (1..).zip(names) {
        let difference = match compare_table(verifier, name)? {
            Verdict::Equal { rows } => {
                log::info!("{name} is equal: rows={rows} table={number}/{}", names.len());
                continue;
            }
            Verdict::Differs(difference) => difference,
        };
        differing += 1;
        waiting += usize::from(matches!(difference, Difference::Waiting(_)));
        print_difference(name, &difference)?;
        if repairs && !repair(verifier, name, &difference)? {
            unrepaired += 1;
        }
    }
    let summary = format!("{differing} of {} tables", names.len());
    match (differing, repairs) {
        (0, _) => say(format!(
            "the copy equals its source in {}",
            if names.len() == 1 { "1 table".into() } else { format!("{} tables", names.len()) }
        )),
        (_, true) if unrepaired == 0 => Err(Error::lasting(format!("{summary} differed, and each is equal now"))),
        (_, true) => Err(Error::lasting(format!(
            "{summary} differed, and the repair has failed for {unrepaired}; see that only binferry writes to the copy, \
             and what `binferry status` says"
        ))),
        (_, false) if waiting == differing => Err(Error::lasting(format!(
            "{summary} cannot be compared, for the reasons above; remove those, and run binferry"
        ))),
        (_, false) if verifier.is_behind => Err(Error::lasting(format!(
            "the copy is behind its source, and differs in {summary}; run binferry, and verify beside it or after it"
        ))),
        (_, false) => Err(Error::lasting(format!("the copy differs in {summary}")).with_remedy(REPAIR_COPY)),
    }
}

fn compare_table(verifier: &mut Verifier, name: &TableName) -> Result<Verdict> {
    let progress = Mutex::new(Progress { bar: Bar::new(false), logged_at: Instant::now() });
    verifier.compare(name, &|status| progress.lock().unwrap_or_else(PoisonError::into_inner).show(status))
}

fn print_difference(name: &TableName, difference: &Difference) -> Result<()> {
    for line in difference.lines() {
        // A closed pipe must not turn a difference into success.
        say(format!("{name}: {line}")).map_err(|error| Error::lasting(format!("{name} differs, and {error}")))?;
    }
    Ok(())
}

/// Returns whether a comparison then finds the table equal.
fn repair(verifier: &mut Verifier, name: &TableName, difference: &Difference) -> Result<bool> {
    if verifier.repair(name, difference)? == RepairEnd::Cancelled {
        log::warn!("the load that was to repair {name} was cancelled");
    }
    let Verdict::Differs(left) = compare_table(verifier, name)? else {
        log::info!("{name} is repaired");
        return Ok(true);
    };
    log::warn!("{name} differs after its repair");
    print_difference(name, &left)?;
    Ok(false)
}

struct Progress {
    bar: Bar,
    logged_at: Instant,
}

impl Progress {
    fn show(&mut self, status: &LoadStatus) {
        self.bar.show_load(status);
        if !self.bar.is_wanted() && self.logged_at.elapsed() > LOG_INTERVAL {
            self.logged_at = Instant::now();
            log::info!("comparing {}: {} of about {} rows", status.name, status.rows, status.estimated_rows);
        }
    }
}
