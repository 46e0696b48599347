//! The messages that are not yet confirmed: it numbers them, puts them on record, and counts their confirms.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::numbering::Numbering;
use crate::base::error::Result;
use crate::base::random;
use crate::messages::sink::fingerprint::fingerprints;
use crate::pipeline::message::{Batch, BatchSlice};
use crate::state::{ProducerName, SentFile};

/// Loaded rows have numbers of their own, since a later run reads other rows at other places between the changes.
const FIRST_LOADED_NUMBER: u64 = 1 << 62;

/// Messages of one batch that go to one stream under one producer.
pub struct Run {
    pub batch: Arc<Batch>,
    /// Their indexes in the batch, and their numbers.
    pub messages: Vec<(usize, u64)>,
    pub producer: ProducerName,
    pub stream: StreamId,
}

/// One of the streams that a connection writes to.
#[derive(Clone)]
pub struct StreamId {
    pub index: usize,
    pub name: Arc<str>,
    /// A number that one stream has seen says nothing about another. It is 0 for a sink's only stream.
    pub seed: u64,
}

/// It is part of the checkpoint, so a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StreamPosition {
    /// That of the last confirmed change; 0 before the first.
    pub number: u64,
    /// The last that each stream is expected to hold.
    #[serde(default)]
    pub streams: BTreeMap<Arc<str>, (u64, ProducerName)>,
}

/// A slice that has been numbered, and not answered for.
struct Awaited {
    numbers: Range<u64>,
    unconfirmed: usize,
    last_of_runs: Vec<(Arc<str>, (u64, ProducerName))>,
}

pub struct Outbox {
    changes: Numbering,
    loaded_rows: Numbering,
    pub last_in_streams: BTreeMap<Arc<str>, (u64, ProducerName)>,
    /// `None` if the run saves nothing.
    pub sent_file: Option<SentFile>,
    has_read_sent_file: bool,
    /// It is 0 unless this connection's messages must never pass for repeats.
    seed: u64,
    unrecorded: Vec<Run>,
    awaited: VecDeque<Awaited>,
}

impl Outbox {
    pub fn new() -> Self {
        Self {
            changes: Numbering::new(1, Vec::new()),
            loaded_rows: Numbering::new(FIRST_LOADED_NUMBER, Vec::new()),
            last_in_streams: BTreeMap::new(),
            sent_file: None,
            has_read_sent_file: false,
            seed: 0,
            unrecorded: Vec::new(),
            awaited: VecDeque::new(),
        }
    }

    pub fn restore(&mut self, position: StreamPosition) {
        self.changes = Numbering::new(position.number + 1, Vec::new());
        self.last_in_streams = position.streams;
    }

    pub fn position(&self) -> StreamPosition {
        StreamPosition { number: self.changes.first_unconfirmed() - 1, streams: self.last_in_streams.clone() }
    }

    /// The position has been saved.
    pub fn drop_confirmed(&mut self) {
        self.changes.drop_confirmed();
        self.loaded_rows.drop_confirmed();
    }

    /// Expects all that is not confirmed to come again. Returns the names that the new connection may use.
    pub fn begin_connection(&mut self) -> Result<Vec<ProducerName>> {
        if let Some(file) = &self.sent_file
            && !self.has_read_sent_file
        {
            let first = self.changes.first_unconfirmed();
            self.changes = Numbering::new(first, file.read_from(first)?);
            self.has_read_sent_file = true;
        }
        self.unrecorded.clear();
        self.awaited.clear();
        self.seed = 0;
        Ok([self.changes.begin_connection(), self.loaded_rows.begin_connection()].concat())
    }

    /// No message of this connection is taken for the repeat of another, and none is taken for a repeat of these.
    pub fn distrust_connection(&mut self) {
        self.seed = random::number();
    }

    /// `stream_of` gives the stream of a message by its index.
    pub fn push<'s>(&mut self, slice: &BatchSlice, stream_of: impl Fn(usize) -> &'s StreamId) {
        let numbering = if slice.first().is_loaded { &mut self.loaded_rows } else { &mut self.changes };
        let first_number = numbering.next();
        let mut runs: Vec<Run> = Vec::new();
        for (index, fingerprint) in slice.range.clone().zip(fingerprints(slice, self.seed)) {
            let stream = stream_of(index);
            let fingerprint = fingerprint ^ stream.seed;
            if numbering.expects_another(fingerprint) {
                log::warn!(
                    "the messages that come now are not proved to be those that were sent and not seen confirmed, as \
                     after a change of settings or with the leader out of reach; the stream may hold both"
                );
            }
            let number = numbering.next();
            let producer = numbering.assign(fingerprint);
            match runs.iter_mut().rfind(|run| run.stream.index == stream.index) {
                Some(run) if run.producer == producer => run.messages.push((index, number)),
                _ => runs.push(Run {
                    batch: slice.batch.clone(),
                    messages: vec![(index, number)],
                    producer,
                    stream: stream.clone(),
                }),
            }
        }
        let last_of = |run: &Run| Some((run.stream.name.clone(), (run.messages.last()?.1, run.producer)));
        let last_of_runs = runs.iter().filter_map(last_of).collect();
        self.awaited.push_back(Awaited {
            numbers: first_number..numbering.next(),
            unconfirmed: slice.range.len(),
            last_of_runs,
        });
        self.unrecorded.append(&mut runs);
    }

    pub fn has_unrecorded(&self) -> bool {
        !self.unrecorded.is_empty()
    }

    /// Puts what is newly numbered on record, and returns it to be sent.
    pub fn record(&mut self) -> Result<Vec<Run>> {
        if let (Some(changed_from), Some(file)) = (self.changes.changed_from(), &mut self.sent_file) {
            let first = if file.starts_anew() { self.changes.first() } else { changed_from };
            file.write(first, self.changes.sent_from(first))?;
        }
        self.changes.note_recorded();
        Ok(std::mem::take(&mut self.unrecorded))
    }

    /// The broker has turned this message down, and perhaps later ones. If it took one after those, it would drop
    /// their repeats.
    pub fn burn_numbers_from(&mut self, number: u64) -> Result<()> {
        for slice in self.awaited.iter().skip_while(|slice| !slice.numbers.contains(&number)) {
            let first = if slice.numbers.contains(&number) { number } else { slice.numbers.start };
            let numbering = if first >= FIRST_LOADED_NUMBER { &mut self.loaded_rows } else { &mut self.changes };
            numbering.forget_from(first);
        }
        self.record().map(drop)
    }

    pub fn count_confirms(&mut self, numbers: &[u64]) {
        let mut index = 0;
        for number in numbers {
            let holds_it = |slice: &Awaited| slice.numbers.contains(number);
            // It nearly always belongs to the same slice as the one before.
            if !self.awaited.get(index).is_some_and(holds_it) {
                index = self.awaited.iter().position(holds_it).unwrap_or(usize::MAX);
            }
            if let Some(slice) = self.awaited.get_mut(index) {
                slice.unconfirmed = slice.unconfirmed.saturating_sub(1);
            }
        }
    }

    /// Takes the oldest slice away if it is wholly confirmed, and returns whether it was.
    pub fn pop_confirmed(&mut self) -> bool {
        let Some(Awaited { numbers, last_of_runs, .. }) = self.awaited.pop_front_if(|slice| slice.unconfirmed == 0)
        else {
            return false;
        };
        if numbers.start < FIRST_LOADED_NUMBER {
            self.changes.confirm(numbers);
            self.last_in_streams.extend(last_of_runs);
        } else {
            self.loaded_rows.confirm(numbers);
        }
        true
    }
}
