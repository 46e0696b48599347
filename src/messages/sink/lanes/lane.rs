//! One lane: a request at a time, repeated until the receiver takes or refuses it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::transport::{Attempt, Transport};
use crate::base::error::Result;
use crate::messages::sink::{Reply, SinkContext};
use crate::pipeline::message::BatchSlice;
use crate::pipeline::retry::{Decision, RetryPolicy};

pub type ReplySender = oneshot::Sender<Result<Reply>>;

pub struct Job {
    pub slice: BatchSlice,
    pub ticket: Ticket,
}

/// Where a job's reply goes. Dropping it lets the dispatcher know that the job is done.
pub struct Ticket {
    pub reply: ReplySender,
    pub _permit: OwnedSemaphorePermit,
}

/// Why each lane that is retrying does so, by its number.
#[derive(Default)]
pub struct RetryReasons(Mutex<BTreeMap<usize, String>>);

impl RetryReasons {
    pub fn first(&self) -> Option<String> {
        self.lock().values().next().cloned()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Lane<T> {
    pub number: usize,
    pub transport: Arc<T>,
    pub retry: RetryPolicy,
    pub context: SinkContext,
    pub retry_reasons: Arc<RetryReasons>,
}

impl<T: Transport> Lane<T> {
    /// Ends at a failure that no retry mends, so that no later message of a key passes the one that failed.
    pub async fn run(self, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let mut next = jobs.recv().await;
        while let Some(first) = next.take() {
            let mut bytes = first.slice.lines().len();
            let mut request = vec![first.slice];
            let mut tickets = vec![first.ticket];
            // A request is whatever has queued up, so none ever waits to be filled.
            while request.len() < self.context.settings.batch_rows
                && let Ok(job) = jobs.try_recv()
            {
                bytes += job.slice.lines().len();
                if bytes > self.context.settings.batch_bytes || !self.transport.may_join(&request, &job.slice) {
                    next = Some(job);
                    break;
                }
                request.push(job.slice);
                tickets.push(job.ticket);
            }
            if !self.answer(&request, tickets).await {
                return;
            }
            if next.is_none() {
                next = jobs.recv().await;
            }
        }
    }

    /// Returns whether the lane can go on.
    async fn answer(&self, request: &[BatchSlice], tickets: Vec<Ticket>) -> bool {
        let of_all = self.deliver(request).await;
        // The messages of a refused request are tried one by one, so that only those at fault become dead letters.
        let tries_each = request.len() > 1 && matches!(of_all, Ok(Reply::Refused(_)));
        for (slice, ticket) in request.iter().zip(tickets) {
            let reply = if tries_each { self.deliver(std::slice::from_ref(slice)).await } else { of_all.clone() };
            let has_failed = reply.is_err();
            if ticket.reply.send(reply).is_err() || has_failed {
                return false;
            }
        }
        true
    }

    async fn deliver(&self, request: &[BatchSlice]) -> Result<Reply> {
        let started = Instant::now();
        let mut retries = self.retry.start();
        let reply = loop {
            let (error, retry_after) = match self.transport.attempt(self.number, request).await {
                Attempt::Confirmed => break Reply::Confirmed,
                Attempt::Refused(reason) => break Reply::Refused(reason),
                Attempt::Failed { error, retry_after } => (error, retry_after),
            };
            let Decision::TryAgainAfter(pause) = retries.decide(error.kind(), started.elapsed(), retry_after) else {
                return Err(error);
            };
            self.retry_reasons.lock().insert(self.number, error.to_string());
            self.context.metrics.lock().retries += 1;
            tokio::time::sleep(pause).await;
        };
        self.retry_reasons.lock().remove(&self.number);
        Ok(reply)
    }
}
