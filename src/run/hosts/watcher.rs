//! Ends a run whose server has gone or has fallen behind for good, while another server answers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::choice::{conditions, connect};
use crate::base::error::ErrorKind;
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::input::source::server::{Catalog, Condition};
use crate::run::config::Host;

const PERIOD: Duration = Duration::from_secs(1);
/// One failure may be only a broken connection.
const FAILURES_TO_LEAVE: u32 = 2;
const QUIET_PERIODS_BETWEEN_LOOKS: u32 = 5;

/// Its thread is not joined, since a server may keep that waiting.
pub struct HostWatcher {
    run: Stop,
    verdict: Arc<OnceLock<String>>,
}

impl HostWatcher {
    /// `run` stops the run alone, and is requested when this is dropped.
    pub fn start(pairs: &Pairs, hosts: &[Host], host: &Host, run: &Stop) -> Self {
        let watcher = Self { run: run.clone(), verdict: Arc::default() };
        let others: Vec<_> = hosts.iter().filter(|other| *other != host).cloned().collect();
        let (pairs, host, run, verdict) = (pairs.clone(), host.clone(), run.clone(), watcher.verdict.clone());
        std::thread::spawn(move || {
            if let Some(reason) = watch(&pairs, &host, &others, &run) {
                verdict.get_or_init(|| reason);
                run.request();
            }
        });
        watcher
    }

    /// Why it has ended the run, if it has.
    pub fn verdict(&self) -> Option<&str> {
        self.verdict.get().map(String::as_str)
    }
}

impl Drop for HostWatcher {
    fn drop(&mut self) {
        self.run.request();
    }
}

fn watch(pairs: &Pairs, host: &Host, others: &[Host], run: &Stop) -> Option<String> {
    let mut catalog: Option<Catalog> = None;
    let mut last: Option<Condition> = None;
    let (mut failures, mut quiet_periods, mut was_led) = (0, 0, false);
    loop {
        run.sleep(PERIOD);
        if run.is_requested() {
            catalog?.connection().quit();
            return None;
        }
        let asked =
            catalog.take().map_or_else(|| connect(pairs, host), Ok).and_then(|open| catalog.insert(open).condition());
        let own = match asked {
            Ok(own) => own,
            Err(error) => {
                catalog = None;
                failures += u32::from(error.kind() == ErrorKind::Unavailable);
                if failures >= FAILURES_TO_LEAVE && conditions(pairs, others).iter().any(Result::is_ok) {
                    return Some(error.message().into());
                }
                continue;
            }
        };
        failures = 0;
        if last.replace(own.clone()).as_ref() != Some(&own) {
            (quiet_periods, was_led) = (0, false);
        }
        quiet_periods += 1;
        if was_led || quiet_periods % QUIET_PERIODS_BETWEEN_LOOKS == 0 {
            let is_led = conditions(pairs, others).iter().flatten().any(|other| other.leads(&own));
            if is_led && was_led {
                return Some(format!("the database server {host} logs nothing, while another has more"));
            }
            was_led = is_led;
        }
    }
}
