//! The threads of one pass.
//!
//! Each chunk has a short queue of its own for its batches, and the queues are read in the order of the chunks. Workers
//! take chunks in that order too, so the one being waited for is always running, and a full queue only holds back
//! a worker that is ahead. That bounds memory whatever a chunk expands to.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::sequencer::Sequencer;
use crate::decode::Decoder;
use crate::error::{Error, Result};
use crate::format::{Batch, CutQuery, Encoder, Options, Part};
use crate::scan::Chunk;
use crate::scan::Item;
use crate::scan::ReadOptions;
use crate::scan::Sizing;
use crate::scan::chunk;
use crate::state::ResumePoint;

/// Takes a pass's results in order.
pub trait Outlet {
    fn batch(&mut self, batch: Batch) -> Result<()>;
    fn mark(&mut self, mark: ResumePoint) -> Result<()>;

    /// DDL lies between the batches before and the next.
    fn ddl_passed(&mut self) {}

    /// Nothing has come for a moment.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }
}

enum Output {
    Batch(Batch, Option<CutQuery>),
    End(Result<()>),
}

struct Slot {
    work: Option<(Receiver<Output>, Option<chunk::Part>)>,
    mark: Option<ResumePoint>,
    follows_ddl: bool,
}

struct Worker {
    decoder: Decoder<Encoder>,
    encoder: Encoder,
}

pub struct WorkerPool {
    pool: rayon::ThreadPool,
    workers: Arc<Vec<Mutex<Worker>>>,
    options: Arc<Options>,
    pub sizing: Arc<Sizing>,
}

type Emit<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

impl WorkerPool {
    pub fn new(reading: &ReadOptions, options: Options, workers: usize, chunk_bytes: Option<u64>) -> Result<Self> {
        let (sizing, options) = (Arc::new(Sizing::new(workers, chunk_bytes)), Arc::new(options));
        let threads = workers.min(sizing.in_flight);
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("worker-{index}")).build();
        let pool = pool
            .map_err(|error| Error::lasting(format!("cannot start {threads} workers: {error}; lower MAX_CONSUMERS")))?;
        let worker = |_| {
            Mutex::new(Worker {
                decoder: Decoder::new(reading),
                encoder: Encoder::new(options.clone(), Sizing::BATCH_BYTES),
            })
        };
        Ok(Self { pool, workers: Arc::new((0..threads).map(worker).collect()), options, sizing })
    }

    /// The outer error is the outlet's or a worker's. The inner one is the scan's, and all before it has been handed on.
    pub fn run(&self, scan: impl FnOnce(Emit) -> Result<()> + Send, outlet: &mut dyn Outlet) -> Result<Result<()>> {
        let (slots, inbox) = mpsc::sync_channel(self.sizing.in_flight);
        std::thread::scope(|scope| {
            let scanner = scope.spawn(move || {
                let outcome = scan(&mut |item| self.dispatch(item, &slots));
                let spent = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
                log::debug!("the scan took {}.{:06} s of processor time", spent.tv_sec, spent.tv_nsec / 1000);
                outcome
            });
            let collected = self.collect(inbox, outlet);
            let scanned = scanner.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            collected.map(|()| scanned)
        })
    }

    fn dispatch(&self, Item { chunk, mark, follows_ddl }: Item, slots: &SyncSender<Slot>) -> Result<()> {
        let work = chunk.map(|chunk| {
            let (outbox, inbox) = mpsc::sync_channel(self.sizing.batches_per_chunk());
            let (part, workers, sizing) = (chunk.part.clone(), self.workers.clone(), self.sizing.clone());
            self.pool.spawn_fifo(move || {
                let mut worker =
                    workers[rayon::current_thread_index().unwrap_or(0)].lock().unwrap_or_else(PoisonError::into_inner);
                let outcome = worker.run(&chunk, &outbox, &sizing);
                let _ = outbox.send(Output::End(outcome));
            });
            (inbox, part)
        });
        slots.send(Slot { work, mark, follows_ddl }).map_err(|_| Error::stopped())
    }

    /// Dropping the queues on a failure is what ends the scan and the workers.
    fn collect(&self, slots: Receiver<Slot>, outlet: &mut dyn Outlet) -> Result<()> {
        let mut reorder = Sequencer::new(self.options.clone());
        while let Some(Slot { work, mark, follows_ddl }) = receive(&slots, outlet)? {
            if follows_ddl {
                outlet.ddl_passed();
            }
            if let Some((output, part)) = work {
                loop {
                    match (receive(&output, outlet)?, &part) {
                        (Some(Output::Batch(batch, _)), None) => outlet.batch(batch)?,
                        (Some(Output::Batch(batch, cut)), Some(part)) => {
                            reorder.take(part, batch, cut, &mut |batch| outlet.batch(batch))?
                        }
                        (Some(Output::End(outcome)), _) => break outcome?,
                        (None, _) => return Err(Error::lasting("a worker ended without a result")),
                    }
                }
                if part.is_some_and(|part| part.closes) {
                    reorder.end_transaction(&mut |batch| outlet.batch(batch))?;
                }
            }
            mark.map(|mark| outlet.mark(mark)).transpose()?;
        }
        Ok(())
    }
}

fn receive<T>(inbox: &Receiver<T>, outlet: &mut dyn Outlet) -> Result<Option<T>> {
    loop {
        match inbox.recv_timeout(Duration::from_millis(50)) {
            Ok(value) => return Ok(Some(value)),
            Err(RecvTimeoutError::Timeout) => outlet.idle()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
    }
}

impl Worker {
    fn run(&mut self, chunk: &Chunk, outbox: &SyncSender<Output>, sizing: &Sizing) -> Result<()> {
        let part = chunk
            .part
            .as_ref()
            .zip(chunk.pieces.first())
            .map(|(part, piece)| Part { commit: &piece.commit, continued: part.statement });
        let (segment, outbox) = (chunk.segment.clone(), outbox.clone());
        self.encoder.begin(
            part,
            Box::new(move |batch, cut_query| {
                segment.check_intact()?;
                outbox.send(Output::Batch(batch, cut_query)).map_err(|_| Error::stopped())
            }),
        );
        let decoded = self.decoder.run(chunk, &mut self.encoder);
        let written = self.encoder.finish()?;
        sizing.observe(chunk.bytes(), written);
        decoded.and_then(|()| chunk.segment.check_intact())
    }
}
