//! The threads of one pass: the scan's, the workers', and the caller's own, which collects.
//!
//! Each chunk has a queue of its own for its batches, and the queues are read in the order of the chunks. Workers take
//! chunks in that order too. So the chunk that is waited for is always running, and a spent budget only holds back the
//! workers that are ahead.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::time::{ClockId, clock_gettime};

use super::budget::Budget;
use super::collector::{BatchConsumer, Collector, DispatchedChunk, DispatchedItem};
use super::turns::Turns;
use super::worker::{Queue, Worker, WorkerOutput};
use crate::base::error::{Error, Remedy, Result};
use crate::change::addressing::Addressing;
use crate::input::options::ReadOptions;
use crate::pipeline::decode::{Decoder, SharedPlans};
use crate::pipeline::encode::{Encoder, Framer, Sequencer};
use crate::pipeline::format::AnyFormat;
use crate::pipeline::metrics::PipelineLabel;
use crate::pipeline::routing::{KeyedRouting, Routing};
use crate::pipeline::scan::chunk::TransactionPart;
use crate::pipeline::scan::{ChunkSizer, EmitScanItem, ScanItem};

const USE_FEWER_WORKERS: Remedy = Remedy::new("Lower MAX_CONSUMERS");

pub enum PassError {
    /// The scan failed. All that it gave before has been handed to the consumer.
    Scan(Error),
    /// A worker or the consumer failed.
    Downstream(Error),
}

impl From<PassError> for Error {
    fn from(error: PassError) -> Self {
        let (PassError::Scan(error) | PassError::Downstream(error)) = error;
        error
    }
}

pub struct WorkerPool {
    /// `None` if the scan, the work and the consumer take turns on the caller's thread.
    threads: Option<Arc<rayon::ThreadPool>>,
    /// One for each thread.
    workers: Arc<Vec<Mutex<Worker>>>,
    format: Box<dyn AnyFormat>,
    routing: Routing,
    addressing: Arc<Addressing>,
    sizer: Arc<ChunkSizer>,
    turns: Arc<Turns>,
}

impl WorkerPool {
    pub fn new(
        options: &ReadOptions,
        format: Box<dyn AnyFormat>,
        routing: &Routing,
        mut sizer: ChunkSizer,
    ) -> Result<Self> {
        let count = sizer.workers();
        let builder = rayon::ThreadPoolBuilder::new().num_threads(count).thread_name(|index| format!("worker-{index}"));
        let label = PipelineLabel::current();
        let threads = builder.start_handler(move |_| label.apply()).build().map(Arc::new).map_err(|error| {
            Error::lasting(format!("cannot start {count} workers: {error}")).with_remedy(USE_FEWER_WORKERS)
        })?;
        sizer.threads = Some(threads);
        Ok(Self::on_threads_of(sizer, options, format, routing))
    }

    /// If the sizer has no threads, nothing runs beside the caller, so a pass is the same each time.
    pub fn on_threads_of(
        sizer: ChunkSizer,
        options: &ReadOptions,
        format: Box<dyn AnyFormat>,
        routing: &Routing,
    ) -> Self {
        let count = sizer.workers();
        let plans = Arc::new(SharedPlans::default());
        let new_worker = || {
            let encoder = Encoder::new(format.boxed_clone(), routing.clone(), &options.policy.addressing);
            Mutex::new(Worker { decoder: Decoder::one_of(count, plans.clone(), options), encoder })
        };
        let workers = std::iter::repeat_with(new_worker).take(count).collect();
        Self {
            threads: sizer.threads.clone(),
            workers: Arc::new(workers),
            format,
            routing: routing.clone(),
            addressing: options.policy.addressing.clone(),
            sizer: Arc::new(sizer),
            turns: Turns::new(count),
        }
    }

    /// Its workers take turns with those of other pools.
    pub fn sharing(self, turns: Arc<Turns>) -> Self {
        Self { turns, ..self }
    }

    pub fn run(
        &self,
        scan: impl FnOnce(&ChunkSizer, EmitScanItem) -> Result<()> + Send,
        consumer: &mut dyn BatchConsumer,
    ) -> Result<(), PassError> {
        let budget = &Budget::new(ChunkSizer::output_budget());
        let load_budget = &Budget::new(ChunkSizer::input_budget());
        let dispatcher = Dispatcher {
            threads: self.threads.as_deref(),
            workers: &self.workers,
            sizer: &self.sizer,
            turns: &self.turns,
            budget,
            load_budget,
        };
        let framer = self
            .format
            .framing()
            .map(|framing| Framer::new(framing, KeyedRouting::of(self.routing.clone()), self.addressing.clone()));
        let collector = Collector { sequencer: Sequencer::new(self.format.boxed_clone()), framer, consumer };
        if self.threads.is_none() {
            return run_in_turns(&dispatcher, scan, collector);
        }
        // The scan waits while as many chunks as are allowed are under way.
        let (sender, items) = mpsc::sync_channel(self.sizer.in_flight());
        let label = PipelineLabel::current();
        std::thread::scope(|scope| {
            let scan_thread = scope.spawn(move || {
                label.apply();
                let outcome = scan(dispatcher.sizer, &mut |item| {
                    sender.send(dispatcher.dispatch(item)).map_err(|_| Error::stopped())
                });
                let spent = clock_gettime(ClockId::ThreadCPUTime);
                log::debug!("the scan took {}.{:06} s of processor time", spent.tv_sec, spent.tv_nsec / 1000);
                outcome
            });
            let collected = collector.run(items);
            budget.close();
            load_budget.close();
            let scanned = scan_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            collected.map_err(PassError::Downstream)?;
            scanned.map_err(PassError::Scan)
        })
    }
}

fn run_in_turns(
    dispatcher: &Dispatcher,
    scan: impl FnOnce(&ChunkSizer, EmitScanItem) -> Result<()>,
    mut collector: Collector,
) -> Result<(), PassError> {
    let mut failure = None;
    let scanned = scan(dispatcher.sizer, &mut |item| {
        collector.take(dispatcher.dispatch(item)).map_err(|error| {
            failure = Some(error);
            Error::stopped()
        })
    });
    failure.map_or_else(|| collector.finish(), Err).map_err(PassError::Downstream)?;
    scanned.map_err(PassError::Scan)
}

/// What the scan's thread needs to start work.
struct Dispatcher<'a> {
    threads: Option<&'a rayon::ThreadPool>,
    workers: &'a Arc<Vec<Mutex<Worker>>>,
    sizer: &'a Arc<ChunkSizer>,
    turns: &'a Arc<Turns>,
    budget: &'a Arc<Budget>,
    /// For loaded rows that wait for a worker. Unlike the log's, they are not in a mapping.
    load_budget: &'a Arc<Budget>,
}

impl Dispatcher<'_> {
    fn dispatch(&self, item: ScanItem) -> DispatchedItem {
        let chunk = match (item.chunk, item.loaded) {
            (Some(chunk), _) => {
                let part = chunk.part.clone();
                Some(self.start(part, move |worker, queue, sizer| worker.run(&chunk, queue, sizer)))
            }
            (None, Some(chunk)) => {
                let room = self.load_budget.open_account().reserve(chunk.bytes().min(ChunkSizer::input_budget()));
                Some(self.start(None, move |worker, queue, sizer| {
                    room.and_then(|_reserved| worker.run_loaded(&chunk, queue, sizer))
                }))
            }
            (None, None) => None,
        };
        DispatchedItem { chunk, resume_point: item.resume_point, follows_ddl: item.follows_ddl }
    }

    fn start(
        &self,
        part: Option<TransactionPart>,
        work: impl FnOnce(&mut Worker, Queue, &ChunkSizer) -> Result<()> + Send + 'static,
    ) -> DispatchedChunk {
        let (sender, queue) = mpsc::channel();
        let account = self.budget.open_account();
        let worker_account = account.clone();
        let turns = self.turns.clone();
        let workers = self.workers.clone();
        let sizer = self.sizer.clone();
        let job = move || {
            let thread = rayon::current_thread_index().unwrap_or(0);
            let mut worker = workers[thread].lock().unwrap_or_else(PoisonError::into_inner);
            let output = Queue::new(sender.clone(), worker_account, turns.take());
            // A panic that left this thread would end the process, and all of its pipelines.
            let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut worker, output, &sizer))).unwrap_or_else(|_| {
                worker.encoder.abandon_chunk();
                Err(Error::lasting("a worker has crashed; please report the lines before this one"))
            });
            // The collector has gone only if the pass has failed already.
            let _ = sender.send(WorkerOutput::End(outcome));
        };
        match self.threads {
            Some(threads) => threads.spawn_fifo(job),
            None => job(),
        }
        DispatchedChunk { queue, account, part }
    }
}
