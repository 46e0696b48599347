//! Reads the workers' queues in the order of their chunks, and hands the batches on.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::budget::Account;
use super::worker::WorkerOutput;
use crate::base::error::{Error, Result};
use crate::pipeline::encode::{Framer, Sequencer};
use crate::pipeline::message::Batch;
use crate::pipeline::scan::chunk::TransactionPart;
use crate::state::ResumePoint;

const IDLE_AFTER: Duration = Duration::from_millis(50);

/// Takes a pass's results in the log's order.
pub trait BatchConsumer {
    fn batch(&mut self, batch: Batch) -> Result<()>;

    fn resume_point(&mut self, point: ResumePoint) -> Result<()>;

    /// DDL lies between the batches before and the next.
    fn ddl_passed(&mut self) {}

    /// All that the scan has found so far has been given.
    fn caught_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// Nothing has come for a moment.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }
}

/// An item of the scan, whose chunk has been given to a worker.
pub struct DispatchedItem {
    pub chunk: Option<DispatchedChunk>,
    pub resume_point: Option<ResumePoint>,
    pub follows_ddl: bool,
}

pub struct DispatchedChunk {
    pub queue: Receiver<WorkerOutput>,
    pub account: Account,
    pub part: Option<TransactionPart>,
}

pub struct Collector<'a> {
    pub sequencer: Sequencer,
    pub framer: Option<Framer>,
    pub consumer: &'a mut dyn BatchConsumer,
}

impl Collector<'_> {
    /// Returning drops the queues, which is what ends the scan after a failure.
    pub fn run(mut self, items: Receiver<DispatchedItem>) -> Result<()> {
        while let Some(item) = self.next_item(&items)? {
            self.take(item)?;
        }
        self.finish()
    }

    pub fn take(&mut self, item: DispatchedItem) -> Result<()> {
        if item.follows_ddl {
            self.consumer.ddl_passed();
        }
        if let Some(chunk) = item.chunk {
            self.collect_chunk(&chunk)?;
        }
        if let Some(point) = item.resume_point {
            self.consumer.resume_point(point)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        // Something is left only if the scan failed inside a transaction.
        let rest = self.sequencer.salvage();
        self.hand_on(rest)
    }

    fn collect_chunk(&mut self, chunk: &DispatchedChunk) -> Result<()> {
        loop {
            match (self.next_output(chunk)?, &chunk.part) {
                (Some(WorkerOutput::Batch(encoded, _reserved)), None) => self.hand_on(Some(encoded.batch))?,
                (Some(WorkerOutput::Batch(encoded, _reserved)), Some(part)) => {
                    let earlier = self.sequencer.push(part, *encoded)?;
                    self.hand_on(earlier)?;
                }
                (Some(WorkerOutput::Announcement), _) => {
                    let earlier = self.sequencer.release();
                    self.hand_on(earlier)?;
                }
                (Some(WorkerOutput::End(Ok(()))), Some(part)) if part.is_last => {
                    let last = self.sequencer.end_transaction();
                    return self.hand_on(last);
                }
                (Some(WorkerOutput::End(Ok(()))), _) => return Ok(()),
                (Some(WorkerOutput::End(Err(error))), _) => {
                    let rest = self.sequencer.salvage();
                    self.hand_on(rest)?;
                    return Err(error);
                }
                (None, _) => return Err(Error::lasting("a worker ended without a result")),
            }
        }
    }

    fn next_item(&mut self, items: &Receiver<DispatchedItem>) -> Result<Option<DispatchedItem>> {
        if let Ok(item) = items.try_recv() {
            return Ok(Some(item));
        }
        self.consumer.caught_up()?;
        self.receive(items)
    }

    fn next_output(&mut self, chunk: &DispatchedChunk) -> Result<Option<WorkerOutput>> {
        if let Ok(output) = chunk.queue.try_recv() {
            return Ok(Some(output));
        }
        chunk.account.allow_overdraft();
        self.receive(&chunk.queue)
    }

    fn hand_on(&mut self, batch: Option<Batch>) -> Result<()> {
        let Some(mut batch) = batch else { return Ok(()) };
        if let Some(framer) = &mut self.framer {
            batch = framer.frame(&batch);
        }
        self.consumer.batch(batch)
    }

    /// `None` once the sender has gone.
    fn receive<T>(&mut self, queue: &Receiver<T>) -> Result<Option<T>> {
        loop {
            match queue.recv_timeout(IDLE_AFTER) {
                Ok(value) => return Ok(Some(value)),
                Err(RecvTimeoutError::Timeout) => self.consumer.idle()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
            }
        }
    }
}
