//! The commands that carry one slice.

use std::sync::Arc;

use super::ledger::{Entry, Ledger};
use super::resp::Commands;
use super::settings::{Command, Settings};
use crate::messages::sink::SinkSettings;
use crate::messages::sink::template::fill_topic;
use crate::pipeline::message::BatchSlice;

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
        let mut bodies = slice.range.clone().map(|index| slice.batch.body(index));
        for run in keys.numbers.chunk_by(usize::eq) {
            let key = keys.names[run[0]].as_bytes();
            let bodies = bodies.by_ref().take(run.len());
            match command {
                Command::Xadd => {
                    bodies.for_each(|body| self.out.push(&[b"XADD", key, b"*", self.settings.field.as_bytes(), body]));
                }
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
            keys.numbers.push(number);
        }
        keys
    }
}

fn is_template(key: &str) -> bool {
    key.contains("%{")
}
