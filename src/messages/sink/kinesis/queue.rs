//! The messages that wait for Kinesis, and the choice of those that may go together.
//!
//! Kinesis takes a request's records in any order, and may take only some. So a request has one record of a key at
//! most, with that key's oldest messages, and the next request waits for its answer.

use std::collections::{HashMap, VecDeque};

use super::record::{Aggregation, MESSAGE_OVERHEAD, Record, RecordForm};
use crate::pipeline::message::BatchSlice;

const MOST_RECORDS: usize = 500;
/// Kinesis takes 5 MiB. A shard takes 1 MB a second, and a request is held several times over while it is made.
const MOST_REQUEST_BYTES: usize = 2 << 20;
/// A throttled record is sent again whole, so it stays far below what a shard takes in a second.
const MOST_AGGREGATED_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Queue {
    /// Each slice has one message.
    messages: VecDeque<Waiting>,
    /// The number of the first of them.
    first: usize,
}

struct Waiting {
    slice: BatchSlice,
    is_accepted: bool,
}

pub struct Request {
    pub records: Vec<Record>,
    /// The numbers of the messages in each record.
    pub numbers: Vec<Vec<usize>>,
    /// How many messages stay behind.
    pub held_back: usize,
}

/// The messages that are chosen for one key.
struct Pack<'a> {
    key: &'a [u8],
    numbers: Vec<usize>,
    bodies: Vec<&'a [u8]>,
    bytes: usize,
    /// One of the key's messages stays behind, and so must all after it.
    is_closed: bool,
}

impl Queue {
    pub fn push(&mut self, slice: BatchSlice) {
        self.messages.push_back(Waiting { slice, is_accepted: false });
    }

    pub fn accept(&mut self, number: usize) {
        self.messages[number - self.first].is_accepted = true;
    }

    /// Removes the oldest message if Kinesis has it.
    pub fn pop_accepted(&mut self) -> bool {
        let is_popped = self.messages.pop_front_if(|oldest| oldest.is_accepted).is_some();
        self.first += usize::from(is_popped);
        is_popped
    }

    /// `None` if nothing waits.
    pub fn next_request(&self, form: RecordForm) -> Option<Request> {
        let packs = self.choose(form.aggregation);
        let waiting = self.messages.iter().filter(|message| !message.is_accepted).count();
        let request = Request {
            records: packs.iter().map(|pack| form.record(pack.key, &pack.bodies)).collect(),
            held_back: waiting - packs.iter().map(|pack| pack.numbers.len()).sum::<usize>(),
            numbers: packs.into_iter().map(|pack| pack.numbers).collect(),
        };
        (waiting > 0).then_some(request)
    }

    fn choose(&self, aggregation: Aggregation) -> Vec<Pack<'_>> {
        let mut packs: Vec<Pack> = Vec::new();
        let mut indexes = HashMap::new();
        let mut request_bytes = 0;
        let waiting = self.messages.iter().zip(self.first..).filter(|(message, _)| !message.is_accepted);
        for (Waiting { slice, .. }, number) in waiting {
            let key = slice.first_key();
            let body = slice.first_body();
            let bytes = body.len() + MESSAGE_OVERHEAD;
            if request_bytes > 0 && request_bytes + bytes + RecordForm::overhead(key) > MOST_REQUEST_BYTES {
                break;
            }
            if let Some(&index) = indexes.get(key) {
                let pack: &mut Pack = &mut packs[index];
                pack.is_closed |= aggregation == Aggregation::None || pack.bytes + bytes > MOST_AGGREGATED_BYTES;
                if !pack.is_closed {
                    pack.numbers.push(number);
                    pack.bodies.push(body);
                    pack.bytes += bytes;
                    request_bytes += bytes;
                }
            } else if packs.len() < MOST_RECORDS {
                indexes.insert(key, packs.len());
                packs.push(Pack { key, numbers: vec![number], bodies: vec![body], bytes, is_closed: false });
                request_bytes += bytes + RecordForm::overhead(key);
            }
        }
        packs
    }
}
