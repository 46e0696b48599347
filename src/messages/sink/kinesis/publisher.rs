//! The sink: one request at a time, after which only the records that failed are sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::client::{KinesisClient, StreamAccess};
use super::queue::Queue;
use super::record::{Aggregation, MOST_OVERHEAD_BYTES, RecordForm, USUAL_RECORD_BYTES};
use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::messages::sink::task::{Task, wait_for};
use crate::messages::sink::{Limits, Reply, Sink, SinkContext};
use crate::pipeline::message::BatchSlice;
use crate::pipeline::retry::{Decision, Retries, RetryPolicy};

/// One partition key holds most of the backlog.
const SPREAD_KINESIS_KEYS: Remedy =
    Remedy::new("To go faster, set PRODUCER_PARTITION_BY=primary_key, or KINESIS_AGGREGATION to lines or kpl");

/// A busy stream refuses some records as a matter of course. That is told only once it holds delivery up this long.
const SILENT_THROTTLING: Duration = Duration::from_millis(500);
/// After this many requests in a row that left nearly all behind, the user is told how to go faster.
const CROWDED_REQUESTS: u32 = 200;

pub struct KinesisSink {
    stream: StreamAccess,
    form: RecordForm,
    context: SinkContext,
    client: Option<Arc<KinesisClient>>,
    queue: Queue,
    under_way: Option<SentRequest>,
    /// They grow while Kinesis takes nothing at all.
    retries: Retries,
    next_request_at: Instant,
    /// Why the oldest message is not through.
    setback: Option<Setback>,
    crowded_requests: u32,
    /// Kinesis has accepted a record in this run.
    has_worked: bool,
}

struct SentRequest {
    numbers: Vec<Vec<usize>>,
    failures: oneshot::Receiver<Result<Vec<Option<String>>>>,
    _task: Task,
}

struct Setback {
    reason: String,
    since: Instant,
}

impl KinesisSink {
    pub fn new(stream: StreamAccess, form: RecordForm, context: &SinkContext) -> Self {
        Self {
            stream,
            form,
            context: context.clone(),
            client: None,
            queue: Queue::default(),
            under_way: None,
            retries: RetryPolicy::default().start(),
            next_request_at: Instant::now(),
            setback: None,
            crowded_requests: 0,
            has_worked: false,
        }
    }

    fn not_connected(&self) -> Error {
        Error::unavailable(format!("{} is not connected", self.describe()))
    }

    fn start_request(&mut self) -> Result<()> {
        let client = self.client.clone().ok_or_else(|| self.not_connected())?;
        let Some(request) = self.queue.next_request(self.form) else { return Ok(()) };
        self.warn_of_crowding(request.held_back > 100 * request.records.len());
        let (sender, failures) = oneshot::channel();
        let task = self.context.runtime.spawn(async move {
            // Nobody waits for the answer once the sink is closed.
            let _ = sender.send(client.put_records(&request.records).await);
        });
        self.under_way = Some(SentRequest { numbers: request.numbers, failures, _task: Task(task) });
        Ok(())
    }

    fn warn_of_crowding(&mut self, is_crowded: bool) {
        if self.form.aggregation != Aggregation::None || self.crowded_requests == CROWDED_REQUESTS {
            return;
        }
        self.crowded_requests = if is_crowded { self.crowded_requests + 1 } else { 0 };
        if self.crowded_requests == CROWDED_REQUESTS {
            let problem = "most changes share a partition key, so each waits for Kinesis to answer the one before it";
            log::warn!("{}", SPREAD_KINESIS_KEYS.after(problem));
        }
    }

    fn settle(&mut self, numbers: &[Vec<usize>], outcome: Result<Vec<Option<String>>>) -> Result<()> {
        let failures = match outcome {
            Ok(failures) => failures,
            Err(error) if error.kind() == ErrorKind::Usage => return Err(self.passing_if_it_has_worked(error)),
            Err(error) => {
                self.note_setback(error.to_string());
                return self.pause_after(error);
            }
        };
        for (numbers, _) in numbers.iter().zip(&failures).filter(|(_, failure)| failure.is_none()) {
            numbers.iter().for_each(|&number| self.queue.accept(number));
            self.has_worked = true;
            self.retries = RetryPolicy::default().start();
        }
        // The first record has the oldest message.
        if failures.first().is_some_and(Option::is_none) {
            self.setback = None;
        }
        let Some(code) = failures.iter().flatten().next() else { return Ok(()) };
        let reason = format!("{} refuses records: {code}", self.describe());
        if failures[0].is_some() {
            self.note_setback(reason.clone());
        }
        self.pause_after(Error::unavailable(reason))
    }

    /// Credentials that were good can be renewed from outside. Opening the sink again asks the chain anew.
    fn passing_if_it_has_worked(&self, error: Error) -> Error {
        if self.has_worked { Error::unavailable(error.to_string()) } else { error }
    }

    fn note_setback(&mut self, reason: String) {
        let since = self.setback.take().map_or_else(Instant::now, |setback| setback.since);
        self.setback = Some(Setback { reason, since });
    }

    /// Opening the sink again would also repeat the records that were accepted, so it retries by itself.
    fn pause_after(&mut self, error: Error) -> Result<()> {
        let Decision::TryAgainAfter(pause) = self.retries.decide(error.kind(), Duration::ZERO, None) else {
            return Err(error);
        };
        self.next_request_at = Instant::now() + pause;
        self.context.metrics.lock().retries += 1;
        Ok(())
    }

    fn unanswered(&self) -> Reply {
        match &self.setback {
            Some(setback) if setback.since.elapsed() >= SILENT_THROTTLING => Reply::Blocked(setback.reason.clone()),
            _ => Reply::Pending,
        }
    }
}

impl Sink for KinesisSink {
    fn describe(&self) -> String {
        self.stream.describe()
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        let connected =
            self.context.runtime.block_on(KinesisClient::connect(&self.stream, self.context.settings.timeout));
        let client = connected.map_err(|error| self.passing_if_it_has_worked(error))?;
        self.client = Some(Arc::new(client));
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        self.queue.push(slice);
        Ok(())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        if self.queue.pop_accepted() {
            return Ok(Reply::Confirmed);
        }
        if self.under_way.is_none() {
            let pause = self.next_request_at.saturating_duration_since(Instant::now());
            std::thread::sleep(pause.min(timeout));
            if pause > timeout {
                return Ok(self.unanswered());
            }
            self.start_request()?;
        }
        let Some(request) = &mut self.under_way else { return Ok(Reply::Pending) };
        let Some(outcome) = wait_for(&self.context.runtime, timeout, &mut request.failures) else {
            return Ok(self.unanswered());
        };
        let numbers = std::mem::take(&mut request.numbers);
        self.under_way = None;
        self.settle(&numbers, outcome.map_err(|_| self.not_connected())?)?;
        Ok(if self.queue.pop_accepted() { Reply::Confirmed } else { self.unanswered() })
    }

    fn limits(&self) -> Limits {
        Limits {
            window: self.context.settings.window,
            slice_messages: 1,
            message_bytes: self.client.as_ref().map_or(USUAL_RECORD_BYTES, |client| client.record_bytes)
                - MOST_OVERHEAD_BYTES,
            ..Limits::default()
        }
    }

    fn close(&mut self) {
        self.client = None;
        self.under_way = None;
        self.queue = Queue::default();
        self.setback = None;
    }
}
