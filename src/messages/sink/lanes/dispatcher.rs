//! The sink that hands each message to its lane, and gives the replies back in the order sent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot};

use super::lane::{Job, Lane, ReplySender, RetryReasons, Ticket};
use super::transport::{Distribution, LaneOptions, Transport};
use crate::base::error::{Error, Result};
use crate::messages::sink::task::{Task, wait_for};
use crate::messages::sink::{Limits, Reply, Sink, SinkContext};
use crate::pipeline::message::BatchSlice;

pub struct Lanes<T> {
    transport: Arc<T>,
    options: LaneOptions,
    context: SinkContext,
    running: Option<Running>,
}

struct Running {
    submissions: mpsc::UnboundedSender<Submission>,
    replies: VecDeque<oneshot::Receiver<Result<Reply>>>,
    retry_reasons: Arc<RetryReasons>,
    _tasks: Vec<Task>,
}

struct Submission {
    slice: BatchSlice,
    reply: ReplySender,
}

impl<T: Transport> Lanes<T> {
    pub fn new(transport: T, options: LaneOptions, context: &SinkContext) -> Self {
        Self { transport: Arc::new(transport), options, context: context.clone(), running: None }
    }

    fn not_running(&self) -> Error {
        Error::unavailable(format!("{} is not connected", self.describe()))
    }
}

impl<T: Transport> Sink for Lanes<T> {
    fn describe(&self) -> String {
        self.transport.describe()
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        let runtime = &self.context.runtime;
        let retry_reasons = Arc::<RetryReasons>::default();
        let mut tasks = Vec::new();
        let mut queues = Vec::new();
        for number in 0..self.options.count {
            let lane = Lane {
                number,
                transport: self.transport.clone(),
                retry: self.options.retry,
                context: self.context.clone(),
                retry_reasons: retry_reasons.clone(),
            };
            let (queue, jobs) = mpsc::unbounded_channel();
            tasks.push(Task(runtime.spawn(lane.run(jobs))));
            queues.push(queue);
        }
        let (submissions, submitted) = mpsc::unbounded_channel();
        tasks.push(Task(runtime.spawn(dispatch(submitted, queues, self.options.distribution))));
        self.running = Some(Running { submissions, replies: VecDeque::new(), retry_reasons, _tasks: tasks });
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        let Some(running) = &mut self.running else { return Err(self.not_running()) };
        let (reply, awaited) = oneshot::channel();
        running.replies.push_back(awaited);
        running.submissions.send(Submission { slice, reply }).map_err(|_| self.not_running())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        let Some(running) = &mut self.running else { return Ok(Reply::Pending) };
        let Some(oldest) = running.replies.front_mut() else { return Ok(Reply::Pending) };
        let Some(reply) = wait_for(&self.context.runtime, timeout, oldest) else {
            return Ok(running.retry_reasons.first().map_or(Reply::Pending, Reply::Blocked));
        };
        running.replies.pop_front();
        reply.map_err(|_| self.not_running())?
    }

    fn limits(&self) -> Limits {
        // Lanes make their own batches, and a small window is quick to drain at a stop.
        let settings = &self.context.settings;
        let window = settings.window.min(self.options.count * settings.batch_rows.max(16) * 4);
        Limits { window, slice_messages: 1, ..Limits::default() }
    }

    fn close(&mut self) {
        self.running = None;
    }
}

/// A message that may concern the rows of several lanes goes alone: after all before it, and before all after it.
async fn dispatch(
    mut submissions: mpsc::UnboundedReceiver<Submission>,
    lanes: Vec<mpsc::UnboundedSender<Job>>,
    distribution: Distribution,
) {
    // A job holds one permit until it is done, or all of them if it must be alone.
    const ALL_PERMITS: u32 = 1 << 24;
    let permits = Arc::new(Semaphore::new(ALL_PERMITS as usize));
    while let Some(Submission { slice, reply }) = submissions.recv().await {
        let lane_of = |hash: u32| match distribution {
            Distribution::Hash => hash as usize % lanes.len(),
            Distribution::RoundRobin => slice.sequence as usize % lanes.len(),
        };
        let envelope = slice.first();
        let lane = lane_of(envelope.route.hash);
        let goes_alone = envelope.from_statement || slice.routes_changed || lane != lane_of(envelope.route.former_hash);
        let needed = if goes_alone { ALL_PERMITS } else { 1 };
        let Ok(permit) = permits.clone().acquire_many_owned(needed).await else { return };
        // A lane that has ended has replied with its error, which the caller meets before this job's reply.
        let _ = lanes[lane].send(Job { slice, ticket: Ticket { reply, _permit: permit } });
    }
}
