//! One run of the real poller on the models.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::Runtime;

use super::receiver::ModelSink;
use super::source::Connection;
use super::store::ModelStore;
use super::stream::StreamConfig;
use super::world::{Actor, Kind, Plan, Shared};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::input::options::ReadOptions;
use crate::input::source::shared::SharedSource;
use crate::input::source::{Location, SourceSettings, SpoolSettings};
use crate::messages::config::MessagesConfig;
use crate::messages::format::FORMATS;
use crate::pipeline::destination::{DestinationConfig, RunContext};
use crate::pipeline::driver::Start;
use crate::pipeline::load::{FirstLoad, LoadSettings};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::retry::RetryPolicy;
use crate::pipeline::scan::ChunkSizer;
use crate::pipeline::workers::WorkerPool;
use crate::run::StartChoice;
use crate::run::poller::{self, Parts, Schedule};
use crate::state::{HeldState, SharedStore};
use crate::tables::CopyConfig;

/// No model uses it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| tokio::runtime::Builder::new_current_thread().build().unwrap());

pub fn new_actor(shared: &Shared) -> Actor {
    let mut world = shared.lock();
    world.crashed.push(false);
    Actor { world: shared.clone(), number: world.crashed.len() - 1, stop: Stop::default() }
}

fn destination(actor: &Actor, plan: Plan) -> Box<dyn DestinationConfig> {
    if !plan.is_copy() {
        return Box::new(MessagesConfig {
            format: (FORMATS[0].configure)(&Pairs::default()).unwrap(),
            sink: match plan.kind {
                Kind::Stream => Box::new(StreamConfig(actor.clone(), plan)),
                _ => Box::new(ModelSink::new(actor, plan)),
            },
            sink_settings: Default::default(),
            addressing: Default::default(),
            delivery: Default::default(),
        });
    }
    let actor = actor.clone();
    Box::new(CopyConfig {
        restoring: None,
        target: Arc::new(actor.clone()),
        open_source: Arc::new(move || Box::new(Connection::new(&actor))),
        client: "client".into(),
        takes_over: false,
        rules: String::new(),
        layouts: Default::default(),
        renames: Default::default(),
        casts: Vec::new(),
        keeps_definitions: false,
        address: "the model".into(),
    })
}

fn schedule(actor: &Actor, plan: Plan, is_once: bool) -> Schedule {
    let shared = SharedSource::new(Box::new(Connection::new(actor)), SpoolSettings::default());
    let snapshot = if plan.loads_first { FirstLoad::Initial } else { FirstLoad::Never };
    Schedule {
        until: None,
        source: SourceSettings { shared: Some(shared), ..SourceSettings::at(Location::folder("model".as_ref())) },
        start: StartChoice::Given(plan.loads_first.then_some(Start::Latest)),
        interval: (!is_once).then_some(Duration::from_secs(3)),
        retry: RetryPolicy { timeout: is_once.then_some(Duration::from_secs(30)), fixed_pause: None },
        is_monitored: false,
        loads: LoadSettings { snapshot, ..LoadSettings::default() },
        bootstrap: None,
    }
}

/// Returns how many rows a copy has found otherwise than the log says.
pub fn run(actor: &Actor, is_once: bool) -> (Result<()>, u64) {
    let plan = actor.world.lock().plan;
    // Only these promise anything about an earlier writer that goes on, so only there may a later process take the state.
    let store: SharedStore =
        Arc::new(ModelStore { actor: actor.clone(), fences: plan.is_copy() || plan.kind == Kind::Stream });
    let destination = destination(actor, plan);
    let mut options =
        ReadOptions { stop: actor.stop.clone(), clock: Clock(Arc::new(actor.clone())), ..ReadOptions::default() };
    options.reader.resumes_by_gtid = plan.fails_over;
    let options = options.for_poller(plan.loads_first).meeting(destination.format().needs());
    let sizer = ChunkSizer::new(1, Some(plan.chunk_bytes));
    let pool = WorkerPool::on_threads_of(sizer, &options, destination.format(), &destination.routing());
    let context = RunContext { options, metrics: SharedMetrics::default(), runtime: RUNTIME.handle().clone() };
    let outcome = HeldState::take(&store).and_then(|state| {
        let tables = Some(Box::new(Connection::new(actor)) as _);
        let parts = Parts { context: &context, pool: &pool, destination: &*destination, state: Some(state), tables };
        poller::run(&schedule(actor, plan, is_once), parts)
    });
    (outcome, context.metrics.lock().drifted_rows)
}
