//! Inflates runs of small compressed transactions ahead of the reader, on the workers' threads.
//!
//! It gives only what is sound. The reader takes any other transaction itself, and reports what is wrong with it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use rayon::ThreadPool;

use crate::binlog::compress::Payload;
use crate::binlog::event::Role;
use crate::input::source::{Mapping, Segment};

/// A run ends once it has this many bytes, inflated or not. A larger transaction is in no run.
const RUN_BYTES: u64 = 128 << 10;
const MOST_RUNS_AHEAD: usize = 8;

#[derive(Default)]
pub struct Inflater {
    threads: Option<Arc<ThreadPool>>,
    /// In the log's order. The reader is in the first.
    runs: VecDeque<Arc<Run>>,
}

struct Run {
    segment: Arc<Segment>,
    /// Of its Transaction_payload events.
    offsets: Vec<u64>,
    end: u64,
    /// One for each offset. Whoever needs them first makes them, so the reader never waits for a worker to be free.
    inflated: OnceLock<Vec<Option<Arc<Segment>>>>,
}

impl Inflater {
    /// With no threads, all is inflated by the caller.
    pub fn new(threads: Option<Arc<ThreadPool>>) -> Self {
        Self { threads, runs: VecDeque::new() }
    }

    /// The events inside the Transaction_payload event at `offset`, which is then verified.
    pub fn take(&mut self, segment: &Arc<Segment>, offset: u64) -> Option<Arc<Segment>> {
        let is_passed = |run: &mut Arc<Run>| run.end <= offset || !Arc::ptr_eq(&run.segment, segment);
        while self.runs.pop_front_if(is_passed).is_some() {}
        self.plan_ahead(segment, offset);
        let run = self.runs.front()?;
        let index = run.offsets.binary_search(&offset).ok()?;
        run.inflate()[index].clone()
    }

    fn plan_ahead(&mut self, segment: &Arc<Segment>, offset: u64) {
        let wanted = self.threads.as_ref().map_or(1, |threads| 2 * threads.current_num_threads() + 1);
        while self.runs.len() < wanted.min(MOST_RUNS_AHEAD) {
            let start = self.runs.back().map_or(offset, |last| last.end);
            let Some(run) = Run::starting_at(segment, start).map(Arc::new) else { return };
            if let Some(threads) = self.threads.as_ref().filter(|_| !self.runs.is_empty()) {
                // A run that the reader has left is not kept in memory for a worker that comes late.
                let waiting = Arc::downgrade(&run);
                threads.spawn(move || _ = waiting.upgrade().as_deref().map(Run::inflate));
            }
            self.runs.push_back(run);
        }
    }
}

impl Run {
    /// `None` if no whole event starts there.
    fn starting_at(segment: &Arc<Segment>, start: u64) -> Option<Self> {
        let mut offsets = Vec::new();
        let mut end = start;
        let mut inflated_bytes = 0;
        let mut decrypted = Vec::new();
        while (end - start).max(inflated_bytes) < RUN_BYTES
            && let Ok(Some(event)) = segment.event(end, &mut decrypted)
        {
            if event.header.role() == Role::Payload
                && let Ok(payload) = Payload::parse(event.body)
                && payload.inflated_len.max(event.header.length.into()) <= RUN_BYTES
            {
                offsets.push(end);
                inflated_bytes += payload.inflated_len;
            }
            end += u64::from(event.header.length);
        }
        (end > start).then(|| Self { segment: segment.clone(), offsets, end, inflated: OnceLock::new() })
    }

    fn inflate(&self) -> &[Option<Arc<Segment>>] {
        self.inflated.get_or_init(|| {
            let mut context = zstd::bulk::Decompressor::default();
            self.offsets.iter().map(|&offset| self.inflate_one(offset, &mut context)).collect()
        })
    }

    fn inflate_one(&self, offset: u64, context: &mut zstd::bulk::Decompressor) -> Option<Arc<Segment>> {
        let mut decrypted = Vec::new();
        let event = self.segment.event(offset, &mut decrypted).ok()??;
        event.verify().ok()?;
        let events = Payload::parse(event.body).ok()?.small_events(context).ok()?;
        Some(Arc::new(self.segment.unpacked(offset, Mapping::owned(0, events))))
    }
}
