//! `binferry verify`. The copy must move to the position of each comparison, so if no poller runs, it runs one.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::pipeline::Pipeline;
use super::reporting::new_monitor;
use crate::cli::config::PollerConfig;
use crate::cli::output::say;
use crate::cli::progress::Bar;
use crate::cli::runtime;
use crate::cli::snapshot::table_name;
use crate::driver::Receiver;
use crate::error::{Error, ErrorKind, Remedy, Result};
use crate::metrics::{LoadStatus, SharedMetrics};
use crate::settings::Pairs;
use crate::sql::TableName;
use crate::stop::Stop;
use crate::verify::{Verdict, Verifier};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub fn verify(pairs: &Pairs, tables: &[String], repairs: bool) -> Result<()> {
    let named = tables.iter().map(|text| table_name(text)).collect::<Result<Vec<_>>>()?;
    let mut config = PollerConfig::new(pairs, true, false)?;
    config.schedule.interval = Some(Duration::from_millis(200));
    config.schedule.is_monitored = false;
    let monitor = new_monitor(None, SharedMetrics::default(), &config.monitoring);
    let stop = Stop::default();
    let pipeline = Pipeline::new(pairs, config, &monitor, &stop)?;
    let runtime = runtime::start()?;
    let (Receiver::Copy(context), Some(folder)) =
        (pipeline.receiver(runtime.handle())?, &pipeline.schedule.state_folder)
    else {
        return Err(pairs.invalid(
            "PRODUCER_HOST",
            "only a copy can be verified; expected a mariadb://, mysql:// or postgres:// URL",
        ));
    };
    let mut verifier = Verifier::new(*context, folder, pipeline.schedule.retry)?;
    let names = verifier.tables(&named)?;
    let store = match pipeline.lock_state() {
        Err(error) if error.kind() == ErrorKind::Unavailable => return compare(&mut verifier, &names, repairs),
        locked => locked?,
    };
    let outcome = std::thread::scope(|scope| {
        let comparison = scope.spawn(|| {
            let outcome = compare(&mut verifier, &names, repairs);
            stop.request();
            outcome
        });
        let polled = pipeline.run(store, runtime.handle());
        stop.request();
        polled.and(comparison.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    runtime::end(runtime);
    outcome
}

fn compare(verifier: &mut Verifier, names: &[TableName], repairs: bool) -> Result<()> {
    let mut differing = 0;
    for (number, name) in (1..).zip(names) {
        let progress = Mutex::new(Progress { bar: Bar::new(false), logged_at: Instant::now() });
        let verdict =
            verifier.compare(name, &|status| progress.lock().unwrap_or_else(PoisonError::into_inner).show(status))?;
        drop(progress);
        let difference = match verdict {
            Verdict::Equal { rows } => {
                log::info!("{name} is equal: rows={rows} table={number}/{}", names.len());
                continue;
            }
            Verdict::Differs(difference) => difference,
        };
        differing += 1;
        for line in difference.lines() {
            // A closed pipe must not turn a difference into success.
            say(format!("{name}: {line}")).map_err(|error| Error::lasting(format!("{name} differs, and {error}")))?;
        }
        if repairs {
            verifier.repair(name, &difference)?;
            log::info!("{name} is repaired");
        }
    }
    let summary = format!("{differing} of {} tables", names.len());
    match (differing, repairs) {
        (0, _) => say(format!(
            "the copy equals its source in {}",
            if names.len() == 1 { "1 table".into() } else { format!("{} tables", names.len()) }
        )),
        (_, true) => Err(Error::lasting(format!(
            "{summary} differed, and the rows are loaded again; verify once more to prove it"
        ))),
        (_, false) => Err(Error::lasting(format!("the copy differs in {summary}")).with_remedy(Remedy::RepairCopy)),
    }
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
