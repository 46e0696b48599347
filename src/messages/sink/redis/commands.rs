//! The commands that carry one slice.

use rustc_hash::FxHashMap;

use super::ledger::{Entry, Ledger};
use super::resp::Commands;
use super::settings::{Command, Settings};
use crate::messages::sink::SinkSettings;
use crate::pipeline::message::{Batch, BatchSlice};

/// How many answers come up to that of the check, in a slice with a ledger.
pub const ANSWERS_TO_CHECK: usize = 2;

/// The keys of a slice's messages.
struct Keys {
    names: Vec<String>,
    /// For each message, an index into `names`.
    numbers: Vec<usize>,
}

pub struct Composer<'a> {
    pub settings: &'a Settings,
    pub common: &'a SinkSettings,
    pub out: &'a mut Commands,
}

impl Composer<'_> {
    /// One transaction that also writes the ledger, after a check. Redis undoes nothing, so the EXEC must wait for the
    /// check's answer. Returns where the EXEC starts.
    pub fn with_ledger(&mut self, slice: &BatchSlice, ledger: &Ledger, entry: &Entry) -> usize {
        let ledger_key = ledger.key();
        let slice = &BatchSlice { range: slice.range.start + entry.present..slice.range.end, ..slice.clone() };
        let keys = self.keys(slice);
        let key_count = (1 + keys.names.len()).to_string();
        let kept_records = entry.kept_records.to_string();
        let key_type: &[u8] = if self.settings.command == Command::Xadd { b"stream" } else { b"list" };
        let mut script = vec![b"EVAL", &include_bytes!("record.lua")[..], key_count.as_bytes(), ledger_key.as_bytes()];
        script.extend(keys.names.iter().map(String::as_bytes));
        script.extend([&entry.expected_token[..], key_type]);

        self.out.push(&[b"WATCH", ledger_key.as_bytes()]);
        self.out.push(&script);
        self.begin_with_messages(slice, &keys);
        script.extend([&entry.record, kept_records.as_bytes(), ledger.seconds()]);
        self.out.push(&script);
        let exec_start = self.out.bytes.len();
        self.end(&keys);
        exec_start
    }

    /// One transaction, so that a server that is full refuses all of it.
    pub fn without_ledger(&mut self, slice: &BatchSlice) {
        let keys = self.keys(slice);
        self.begin_with_messages(slice, &keys);
        self.end(&keys);
    }

    fn begin_with_messages(&mut self, slice: &BatchSlice, keys: &Keys) {
        let command = self.settings.command;
        self.out.push(&[b"MULTI"]);
        let mut start = slice.range.start;
        for run in keys.numbers.chunk_by(usize::eq) {
            let key = keys.names[run[0]].as_bytes();
            let indexes = start..start + run.len();
            let bodies = indexes.clone().map(|index| slice.batch.body(index));
            start = indexes.end;
            match command {
                Command::Xadd => indexes.for_each(|index| self.add_entry(key, &slice.batch, index)),
                Command::Publish => bodies.for_each(|body| self.out.push(&[b"PUBLISH", key, body])),
                Command::Rpush | Command::Lpush => {
                    let words: Vec<_> = [command.name().as_bytes(), key].into_iter().chain(bodies).collect();
                    self.out.push(&words);
                }
            }
        }
    }

    fn end(&mut self, keys: &Keys) {
        self.out.push(&[b"EXEC"]);
        self.trim(keys);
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
        let mut keys = Keys { names: Vec::new(), numbers: Vec::new() };
        let mut numbers = FxHashMap::default();
        for address in slice.range.clone().map(|index| slice.batch.address(index)) {
            keys.numbers.push(*numbers.entry(address).or_insert_with(|| {
                keys.names.push(if address.is_empty() {
                    self.common.queue.clone()
                } else {
                    String::from_utf8_lossy(address).into()
                });
                keys.names.len() - 1
            }));
        }
        keys
    }

    /// Headers are further fields. Debezium's own are not, as they are for receivers with keys.
    fn add_entry(&mut self, key: &[u8], batch: &Batch, index: usize) {
        let entry = [b"XADD", key, b"*", self.settings.field.as_bytes(), batch.body(index)];
        let mut headers = batch.headers(index).filter(|header| !header.name.starts_with("__debezium")).peekable();
        if headers.peek().is_none() {
            return self.out.push(&entry);
        }
        let fields = headers.flat_map(|header| [header.name.as_bytes(), &header.value]);
        self.out.push(&Vec::from_iter(entry.into_iter().chain(fields)));
    }
}
