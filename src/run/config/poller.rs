//! The settings of the schedule, and all that the poller needs in one piece.

use std::path::PathBuf;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::copy::{copy_options, is_copy};
use super::destination::destination;
use super::inspection::inspection_options;
use super::monitoring::Monitoring;
use super::options::read_options;
use super::output::{WorkerSettings, output_format};
use super::snapshot::{bootstrap_settings, load_settings};
use super::source::{Host, source_settings};
use super::state::{client_id, state_store};
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::base::settings::value::{duration, expand_home, flag, parse_duration, parsed, with};
use crate::input::options::ReadOptions;
use crate::messages::delivery::DeliverySettings;
use crate::pipeline::destination::DestinationConfig;
use crate::pipeline::driver::Start;
use crate::pipeline::load::{Bootstrapper, FirstLoad};
use crate::pipeline::retry::RetryPolicy;
use crate::run::StartChoice;
use crate::run::poller::Schedule;
use crate::state::SharedStore;

#[derive(Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct ScheduleSettings {
    /// Time between the starts of passes. With `0`, changes are read as they are logged. Default: `3`.
    #[serde(deserialize_with = "interval")]
    execute_interval: Duration,
    /// Where a new state starts: `earliest`, `latest`, a place, `maxwell` or `debezium:FILE`. A place beyond the log is
    /// waited for, and can be corrected until it is reached. Default: `earliest`; `latest` with `SNAPSHOT=initial`.
    #[serde(deserialize_with = "parsed")]
    start_from: Option<StartSetting>,
    /// Start at `START_FROM` and save nothing, as `--replay` does. Default: `false`.
    #[serde(deserialize_with = "flag")]
    replay: bool,
    /// How long `--once` waits for a service before it exits with 75. The poller waits for ever. Default: `30`.
    #[serde(deserialize_with = "duration")]
    retry_timeout: Duration,
}

fn interval<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    with(input, |text| {
        let is_zero = text.trim_end_matches(char::is_alphabetic).trim().parse() == Ok(0.0);
        parse_duration(text)
            .or(is_zero.then_some(Duration::ZERO))
            .ok_or("expected a time, such as 3, 0.5, 200ms or 5m, or 0 for no schedule")
    })
}

enum StartSetting {
    Maxwell,
    Debezium(PathBuf),
    Given(Start),
}

impl std::str::FromStr for StartSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some((tool, file)) if tool.eq_ignore_ascii_case("debezium") => Ok(Self::Debezium(expand_home(file.trim()))),
            _ if text.eq_ignore_ascii_case("debezium") => {
                Err("expected debezium:FILE, with the file of its offsets".into())
            }
            _ if text.eq_ignore_ascii_case("maxwell") => Ok(Self::Maxwell),
            _ => text.parse().map(Self::Given),
        }
    }
}

impl Default for ScheduleSettings {
    fn default() -> Self {
        Self {
            execute_interval: Duration::from_secs(3),
            start_from: None,
            replay: false,
            retry_timeout: Duration::from_secs(30),
        }
    }
}

/// `once` and `replay` are the flags.
pub fn schedule(pairs: &Pairs, once: bool, replay: bool) -> Result<Schedule> {
    let settings: ScheduleSettings = pairs.parse()?;
    let source = source_settings(pairs)?;
    let saves_state = !replay && !settings.replay;
    let loads = load_settings(pairs)?;
    let maxwell_tables = bootstrap_settings(pairs, client_id(pairs)?)?;
    let is_loading = loads.snapshot == FirstLoad::Initial;
    let start = match settings.start_from {
        Some(StartSetting::Given(start)) => StartChoice::Given(Some(start)),
        // A dump has a position of its own.
        Some(StartSetting::Debezium(file)) if loads.dump.is_none() => StartChoice::Debezium(file),
        Some(StartSetting::Maxwell) if loads.dump.is_none() => {
            StartChoice::Maxwell { tables: maxwell_tables.clone(), may_start_at_end: is_loading }
        }
        _ => StartChoice::Given(is_loading.then_some(Start::Latest)),
    };
    Ok(Schedule {
        source,
        start,
        interval: (!once).then_some(settings.execute_interval),
        until: None,
        // The poller waits for ever. A single pass must end, so that the next one can start.
        retry: RetryPolicy { timeout: once.then_some(settings.retry_timeout), fixed_pause: None },
        is_monitored: false,
        // A replay must not mark another run's requests as done.
        bootstrap: maxwell_tables.filter(|_| saves_state && loads.bootstrapper != Bootstrapper::None),
        loads,
    })
}

/// How a poller with a state reads the log. A wrong PRODUCER_HOST does not keep them from being had.
pub fn poller_options(pairs: &Pairs) -> Result<ReadOptions> {
    fit_to_poller(pairs, read_options(pairs)?)
}

fn fit_to_poller(pairs: &Pairs, options: ReadOptions) -> Result<ReadOptions> {
    let loads = load_settings(pairs)?;
    let options = options.for_poller(loads.snapshot == FirstLoad::Initial || loads.dump.is_some());
    let options = options.addressed(destination(pairs).map(|destination| destination.addressing()).unwrap_or_default());
    Ok(if is_copy(pairs) { copy_options(pairs, options) } else { options.meeting(output_format(pairs)?.needs()) })
}

/// Every setting of a run, validated before anything is opened.
pub struct PollerConfig {
    pub destination: Box<dyn DestinationConfig>,
    /// `None` for a replay, which reads and writes no state.
    pub store: Option<SharedStore>,
    pub options: ReadOptions,
    pub schedule: Schedule,
    pub monitoring: Monitoring,
    pub workers: WorkerSettings,
    pub shutdown_timeout: Duration,
    /// These two are what it was made from.
    pub pairs: Pairs,
    replay: bool,
}

impl PollerConfig {
    pub fn new(pairs: &Pairs, once: bool, replay: bool) -> Result<Self> {
        let destination = destination(pairs)?;
        let monitoring = Monitoring::new(pairs)?;
        let schedule = Schedule { is_monitored: monitoring.is_live(), ..schedule(pairs, once, replay)? };
        let is_replay = replay || pairs.parse::<ScheduleSettings>()?.replay;
        let store = Some(state_store(pairs)?).filter(|_| !is_replay);
        let options = if is_replay { inspection_options(pairs)? } else { read_options(pairs)? };
        let options = fit_to_poller(pairs, options)?;
        if is_replay && is_copy(pairs) {
            return Err(Error::usage(
                "a copy takes each change once, so it has no replay; `binferry snapshot` loads a table again",
            ));
        }
        let shutdown_timeout = pairs.parse::<DeliverySettings>()?.shutdown_timeout;
        Ok(Self {
            destination,
            store,
            options,
            schedule,
            monitoring,
            workers: pairs.parse()?,
            shutdown_timeout,
            pairs: pairs.clone(),
            replay,
        })
    }

    pub fn on_host(&self, host: &Host) -> Result<Self> {
        let mut config = Self::new(&host.alone_in(&self.pairs), self.schedule.interval.is_none(), self.replay)?;
        config.schedule.until.clone_from(&self.schedule.until);
        Ok(config)
    }
}
