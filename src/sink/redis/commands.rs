//! The commands that carry one slice.

use std::sync::Arc;

use super::ledger::Entry;
use super::resp::Commands;
use super::settings::{Command, Settings};
use crate::message::BatchSlice;
use crate::sink::SinkSettings;
use crate::sink::template::fill_topic;

/// A ledger that no run comes back for is removed after 30 days.
pub const LEDGER_SECONDS: &[u8] = b"2592000";
/// The script is told each message's key in one byte.
pub const MOST_KEYS: usize = 256;

/// The keys of a slice's messages.
struct Keys {
    names: Vec<String>,
    /// For each message, an index into `names`.
    numbers: Vec<u8>,
}

pub struct Composer<'a> {
    pub settings: &'a Settings,
    pub common: &'a SinkSettings,
    pub out: &'a mut Commands,
}

impl Composer<'_> {
    /// One script, which also writes the ledger.
    pub fn with_ledger(&mut self, slice: &BatchSlice, ledger_key: &str, entry: &Entry) {
        let slice = &BatchSlice { range: slice.range.start + entry.present..slice.range.end, ..slice.clone() };
        let keys = self.keys(slice);
        let key_count = (1 + keys.names.len()).to_string();
        let kept_records = entry.kept_records.to_string();
        let mut words = vec![b"EVAL", &include_bytes!("append.lua")[..], key_count.as_bytes(), ledger_key.as_bytes()];
        words.extend(keys.names.iter().map(String::as_bytes));
        words.extend([&entry.expected_token[..], &entry.record, kept_records.as_bytes(), LEDGER_SECONDS]);
        words.extend([self.settings.command.name().as_bytes(), self.settings.field.as_bytes(), &keys.numbers]);
        words.extend(slice.range.clone().map(|index| slice.batch.body(index)));
        self.out.push(&words);
        self.trim(&keys);
    }

    /// One transaction, so that a server that is full refuses all of it.
    pub fn without_ledger(&mut self, slice: &BatchSlice) {
        let keys = self.keys(slice);
        let command = self.settings.command;
        self.out.push(&[b"MULTI"]);
        for (index, &number) in slice.range.clone().zip(&keys.numbers) {
            let key = keys.names[usize::from(number)].as_bytes();
            let body = slice.batch.body(index);
            match command {
                Command::Xadd => self.out.push(&[b"XADD", key, b"*", self.settings.field.as_bytes(), body]),
                _ => self.out.push(&[command.name().as_bytes(), key, body]),
            }
        }
        self.out.push(&[b"EXEC"]);
        self.trim(&keys);
    }

    fn trim(&mut self, keys: &Keys) {
        let Some(length) = self.settings.max_length else { return };
        for key in keys.names.iter().map(String::as_bytes) {
            match self.settings.command {
                Command::Xadd => self.out.push(&[b"XTRIM", key, b"MAXLEN", b"~", length.to_string().as_bytes()]),
                Command::Rpush => self.out.push(&[b"LTRIM", key, format!("-{length}").as_bytes(), b"-1"]),
                Command::Lpush => self.out.push(&[b"LTRIM", key, b"0", (length - 1).to_string().as_bytes()]),
                Command::Publish => {}
            }
        }
    }

    fn keys(&self, slice: &BatchSlice) -> Keys {
        if !is_template(&self.common.queue) {
            return Keys { names: vec![self.common.queue.clone()], numbers: vec![0; slice.range.len()] };
        }
        let mut keys = Keys { names: Vec::new(), numbers: Vec::new() };
        let mut kinds = Vec::new();
        for index in slice.range.clone() {
            let table = slice.batch.table(index);
            let operation = slice.batch.envelope(index).operation;
            let kind = (Arc::as_ptr(table), operation);
            let number = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
                kinds.push(kind);
                keys.names.push(fill_topic(&self.common.queue, table, operation, self.common.topics.as_ref()));
                kinds.len() - 1
            });
            keys.numbers.push(u8::try_from(number).expect("the sink's limits allow no more keys"));
        }
        keys
    }
}

pub fn is_template(key: &str) -> bool {
    key.contains("%{")
}
