//! A list in Redis that says which messages it has, beyond those that the checkpoint counts.
//!
//! One transaction adds a slice's messages and their record, so after any failure both are there or neither is. A message
//! is left out only if the ledger has its fingerprint under its number, and had those of all before it. Loaded rows have
//! no numbers, since a restart sends the log's changes without them.
//!
//! A state's ledger stays, so that its absence shows that Redis has lost data.
//!
//! A record is a token, the number of its first message, and a fingerprint for each, all big-endian and of 64 bits. The
//! transaction runs only if the last record has the token that it expects. So no slice passes one that was refused, and
//! none that an earlier connection still had under way comes after the ledger is read.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::base::random;
use crate::messages::sink::fingerprint::fingerprints;
use crate::pipeline::message::BatchSlice;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LedgerPosition {
    /// Made up for each state, so that a replay or a new state finds no ledger.
    redis_ledger: u64,
    /// The number after the last confirmed message.
    confirmed: u64,
    /// The destination whose ledger must have that number, if any must.
    #[serde(default)]
    kept_by: Option<u64>,
}

pub struct Ledger {
    position: LedgerPosition,
    /// Stands for the keys and the form of the entries. What went elsewhere is in another ledger.
    destination: u64,
    /// The number after the last message that a checkpoint counts.
    checkpointed: u64,
    /// The number that the next message gets.
    next: u64,
    /// The run saves no state, so no later one comes back for the list.
    pub is_throwaway: bool,
    /// The fingerprints of messages that Redis has and that may come again, by their numbers.
    present: BTreeMap<u64, u64>,
    /// For each record that is still needed, the number after its last message.
    record_ends: VecDeque<u64>,
    last_token: u64,
}

/// What the script needs for one slice.
pub struct Entry {
    /// How many of its first messages Redis has already.
    pub present: usize,
    pub expected_token: [u8; 8],
    pub record: Vec<u8>,
    /// How many of the latest records to keep.
    pub kept_records: usize,
}

fn key_of(position: LedgerPosition, destination: u64) -> String {
    format!("binferry:ledger:{:016x}", position.redis_ledger ^ destination)
}

impl LedgerPosition {
    /// What is missing if these are all records of its ledger, in words.
    pub fn loss_in<'a>(self, records: impl Iterator<Item = &'a [u8]>) -> Option<String> {
        let end_of = |record: &[u8]| match record.as_chunks().0 {
            [_token, first, fingerprints @ ..] => {
                Some(u64::from_be_bytes(*first).saturating_add(fingerprints.len() as u64))
            }
            _ => None,
        };
        match records.filter_map(end_of).max() {
            None => Some("changes".into()),
            Some(end) => (end < self.confirmed).then(|| format!("the last {} changes", self.confirmed - end)),
        }
    }
}

impl Ledger {
    pub fn new(destination: &str, is_throwaway: bool) -> Self {
        Self {
            position: LedgerPosition { redis_ledger: random::number(), confirmed: 0, kept_by: None },
            destination: XxHash3_64::oneshot(destination.as_bytes()),
            checkpointed: 0,
            next: 0,
            is_throwaway,
            present: BTreeMap::new(),
            record_ends: VecDeque::new(),
            last_token: 0,
        }
    }

    pub fn key(&self) -> String {
        key_of(self.position, self.destination)
    }

    /// The key of a list with one item: the mark of the state that has last fed this destination for the client.
    pub fn key_of_mark(&self, client_id: &str) -> String {
        format!("binferry:ledger:mark:{client_id}:{:016x}", self.destination)
    }

    /// How long Redis is to keep the list; 0 for ever.
    pub fn seconds(&self) -> &'static [u8] {
        if self.is_throwaway { b"2592000" } else { b"0" }
    }

    /// The key of the list that must have all messages up to this position, if one must.
    pub fn key_at(&self, position: LedgerPosition) -> Option<String> {
        (position.kept_by == Some(self.destination)).then(|| key_of(position, self.destination))
    }

    pub fn accept_loss(&mut self) {
        self.position.kept_by = None;
    }

    pub fn position(&self) -> LedgerPosition {
        self.position
    }

    pub fn restore(&mut self, position: LedgerPosition) {
        self.position = position;
        self.note_checkpoint();
    }

    /// The record that a connection adds before it reads the ledger. It has a new token and no message.
    pub fn opening_record(&mut self) -> [u8; 8] {
        self.last_token = random::number();
        self.last_token.to_be_bytes()
    }

    /// A record takes the place of all that earlier ones say from its first number on.
    pub fn read<'a>(&mut self, records: impl Iterator<Item = &'a [u8]>) {
        self.next = self.position.confirmed;
        self.present.clear();
        self.record_ends.clear();
        for record in records {
            let mut words = record.as_chunks().0.iter().skip(1).copied().map(u64::from_be_bytes);
            let mut number = 0;
            if let Some(first) = words.next() {
                number = first;
                self.present.split_off(&first);
            }
            for fingerprint in words {
                self.present.insert(number, fingerprint);
                number = number.saturating_add(1);
            }
            self.record_ends.push_back(number);
        }
    }

    /// The number after the last message that was entered.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// `None` if Redis has all of the slice.
    pub fn enter(&mut self, slice: &BatchSlice) -> Option<Entry> {
        let is_loaded = slice.first().is_loaded;
        let fingerprints: Vec<_> = if is_loaded { Vec::new() } else { fingerprints(slice, 0).collect() };
        let first = self.next;
        self.next += fingerprints.len() as u64;
        let is_present = |(fingerprint, number): &(&u64, u64)| self.present.get(number) == Some(fingerprint);
        let present = fingerprints.iter().zip(first..).take_while(is_present).count();
        if present == slice.range.len() {
            return None;
        }
        // What follows is new to Redis. After loaded rows, a change that was left out could leave an older row standing.
        self.present.clear();
        let expected_token = self.last_token.to_be_bytes();
        self.last_token = self.last_token.wrapping_add(1);
        let head = [self.last_token, first + present as u64];
        let record = head.iter().chain(&fingerprints[present..]).flat_map(|word| word.to_be_bytes()).collect();
        while self.record_ends.pop_front_if(|end| *end <= self.checkpointed).is_some() {}
        self.record_ends.push_back(self.next);
        Some(Entry { present, expected_token, record, kept_records: self.record_ends.len() })
    }

    pub fn confirm_up_to(&mut self, number: u64) {
        self.position.confirmed = number;
        self.position.kept_by = Some(self.destination);
    }

    pub fn note_checkpoint(&mut self) {
        self.checkpointed = self.position.confirmed;
    }
}
