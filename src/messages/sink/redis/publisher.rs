//! The sink: slices go out one behind the other, and each is confirmed by the answers to its commands.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::commands::{ANSWERS_TO_CHECK, Composer};
use super::connection::Connection;
use super::failure::Failure;
use super::ledger::{Ledger, LedgerPosition};
use super::resp::{Answer, Commands, Resp2Frame, items};
use super::server::Server;
use super::settings::{Command, Settings};
use crate::base::error::{Error, Remedy, Result};
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink, SinkContext, SinkSettings};
use crate::pipeline::message::BatchSlice;
use crate::state::SinkPosition;

const MEND_REDIS_REPLICAS: Remedy = Remedy::new("Bring the replicas back, or lower REDIS_WAIT_REPLICAS");
const STOP_REDIS_EVICTION: Remedy =
    Remedy::new("Set maxmemory-policy to noeviction there, or to one of the volatile ones");

pub struct RedisPublisher {
    server: Server,
    settings: Settings,
    common: SinkSettings,
    ledger: Ledger,
    connection: Option<Connection>,
    unanswered: VecDeque<OpenSlice>,
    message_limit: usize,
    has_warned_of_no_subscriber: bool,
}

struct OpenSlice {
    /// Its commands, as far as they are not written yet.
    unwritten: Bytes,
    missing_answers: usize,
    awaited_check: Option<AwaitedCheck>,
    /// The ledger's number after its last message.
    end: u64,
    is_loaded: bool,
}

/// Holds back a slice's EXEC, and all that comes behind it.
struct AwaitedCheck {
    held_bytes: usize,
    /// How many answers of the slice are missing once the check has passed.
    later_answers: usize,
}

impl RedisPublisher {
    pub fn new(server: Server, settings: Settings, context: &SinkContext) -> Self {
        let common = &context.settings;
        let destination = [settings.command.name(), &settings.field, &common.queue].join("\n");
        Self {
            ledger: Ledger::new(&destination, !context.saves_state),
            server,
            settings,
            common: common.clone(),
            connection: None,
            unanswered: VecDeque::new(),
            message_limit: usize::MAX,
            has_warned_of_no_subscriber: false,
        }
    }

    fn prepare(&mut self, connection: &mut Connection) -> Result<(), Failure> {
        // A longer message would end the connection. Managed services keep their settings to themselves.
        match connection.ask(&[b"CONFIG", b"GET", b"proto-max-bulk-len"]) {
            Ok(answer) => {
                let limit = items(&answer).last().and_then(|bytes| bytes.as_str()?.parse().ok());
                self.message_limit = limit.unwrap_or(usize::MAX);
            }
            Err(Failure::Refusal(reason)) => log::debug!("the size limit of Redis is not known: {reason}"),
            Err(failure) => return Err(failure),
        }
        if self.settings.keeps_ledger() {
            let key = self.ledger.key();
            let record = self.ledger.opening_record();
            let script = include_bytes!("open.lua");
            let records = connection.ask(&[b"EVAL", script, b"1", key.as_bytes(), &record, self.ledger.seconds()])?;
            self.ledger.read(items(&records).iter().filter_map(Answer::as_bytes));
        }
        // If only MULTI were refused, the commands behind it would still run.
        connection.ask(&[b"MULTI"])?;
        connection.ask(&[b"EXEC"])?;
        Ok(())
    }

    fn compose(&mut self, slice: &BatchSlice) -> OpenSlice {
        let mut commands = Commands { bytes: Vec::with_capacity(slice.lines().len() * 9 / 8 + 4096), count: 0 };
        let mut composer = Composer { settings: &self.settings, common: &self.common, out: &mut commands };
        let mut exec_start = None;
        if !self.settings.keeps_ledger() {
            composer.without_ledger(slice);
        } else if let Some(entry) = self.ledger.enter(slice) {
            exec_start = Some(composer.with_ledger(slice, &self.ledger, &entry));
        }
        // It waits for this connection's last write, and so for all that the ledger showed before that.
        if self.settings.replicas > 0 {
            let milliseconds = (self.common.timeout / 2).as_millis().max(1).to_string();
            commands.push(&[b"WAIT", self.settings.replicas.to_string().as_bytes(), milliseconds.as_bytes()]);
        }
        OpenSlice {
            awaited_check: exec_start.map(|start| AwaitedCheck {
                held_bytes: commands.bytes.len() - start,
                later_answers: commands.count - ANSWERS_TO_CHECK,
            }),
            unwritten: commands.bytes.into(),
            missing_answers: commands.count,
            end: self.ledger.next(),
            is_loaded: slice.first().is_loaded,
        }
    }

    /// Writes all commands up to the first EXEC that must wait.
    fn write_allowed(&mut self) -> Result<(), Failure> {
        let connection = self.connection.as_mut().ok_or_else(no_connection)?;
        for slice in &mut self.unanswered {
            let held_bytes = slice.awaited_check.as_ref().map_or(0, |check| check.held_bytes);
            connection.send(&slice.unwritten.split_to(slice.unwritten.len() - held_bytes))?;
            if held_bytes > 0 {
                break;
            }
        }
        Ok(())
    }

    /// The next slice's check is answered right behind the oldest slice. Its EXEC goes first, so that Redis is not idle.
    fn awaits_answer(&self) -> bool {
        self.unanswered.front().is_some_and(|oldest| oldest.missing_answers > 0)
            || self.unanswered.get(1).is_some_and(|next| next.awaited_check.is_some())
    }

    /// Takes the next answer, with how many more its slice has. `None` if none comes in time.
    fn receive(&mut self, timeout: Duration) -> Result<Option<(Answer, usize)>, Failure> {
        let Some(answer) = self.connection.as_mut().ok_or_else(no_connection)?.receive(timeout)? else {
            return Ok(None);
        };
        if answer == Answer::Null {
            return Err(Failure::refusal("its ledger has changed in the middle of a transaction"));
        }
        let slice = self.unanswered.iter_mut().find(|slice| slice.missing_answers > 0).expect("an answer is awaited");
        slice.missing_answers -= 1;
        let missing_answers = slice.missing_answers;
        if slice.awaited_check.take_if(|check| check.later_answers == missing_answers).is_some() {
            self.write_allowed()?;
        }
        Ok(Some((answer, missing_answers)))
    }

    fn failed(&mut self, failure: Failure) -> Error {
        self.connection = None;
        failure.into_error(&self.server.describe())
    }

    /// Looks at the answer to a slice's last command.
    fn check_replicas(&self, answer: &Answer) -> Result<()> {
        let wanted = self.settings.replicas as i64;
        match answer {
            Answer::Integer(reached) if *reached < wanted => {
                let message =
                    format!("{} has passed changes to {reached} of {wanted} replicas", self.server.describe());
                Err(Error::unavailable(message).with_remedy(MEND_REDIS_REPLICAS))
            }
            _ => Ok(()),
        }
    }

    fn check_subscribers(&mut self, answer: &Answer) {
        let is_unheard = self.settings.command == Command::Publish && items(answer).contains(&Answer::Integer(0));
        if is_unheard && !self.has_warned_of_no_subscriber {
            self.has_warned_of_no_subscriber = true;
            log::warn!("{} has no subscriber for some changes, and pub/sub does not keep them", self.describe());
        }
    }
}

/// The server's policy, if that can drop a key that has no expiry. `None` too if the account may not ask.
fn evicting_policy(connection: &mut Connection) -> Result<Option<String>, Failure> {
    let report = match connection.ask(&[b"INFO", b"memory"]) {
        Err(Failure::Refusal(_)) => return Ok(None),
        answer => answer?,
    };
    let value = |name: &str| report.as_str()?.lines().find_map(|line| line.strip_prefix(name));
    let is_limited = value("maxmemory:") != Some("0");
    Ok(value("maxmemory_policy:").filter(|policy| is_limited && policy.starts_with("allkeys")).map(str::to_owned))
}

fn no_connection() -> std::io::Error {
    std::io::Error::other("there is no connection")
}

impl Sink for RedisPublisher {
    fn describe(&self) -> String {
        format!("{} ({} {})", self.server.describe(), self.settings.command.name(), self.common.queue)
    }

    fn open(&mut self) -> Result<()> {
        self.connection = None;
        self.unanswered.clear();
        let mut connection = self.server.connect(self.common.timeout)?;
        if self.settings.command != Command::Publish
            && let Some(policy) = evicting_policy(&mut connection).map_err(|failure| self.failed(failure))?
        {
            let problem =
                format!("{} has maxmemory-policy {policy}, so it drops changes when it is full", self.describe());
            return Err(Error::usage(problem).with_remedy(STOP_REDIS_EVICTION));
        }
        self.prepare(&mut connection).map_err(|failure| self.failed(failure))?;
        self.connection = Some(connection);
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        let open = self.compose(&slice);
        self.unanswered.push_back(open);
        self.write_allowed().map_err(|failure| self.failed(failure))
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        while self.awaits_answer() {
            let received = self.receive(timeout).map_err(|failure| self.failed(failure))?;
            let Some((answer, missing_answers)) = received else { return Ok(Reply::Pending) };
            self.check_subscribers(&answer);
            if missing_answers == 0 {
                self.check_replicas(&answer)?;
            }
        }
        let Some(confirmed) = self.unanswered.pop_front() else { return Ok(Reply::Pending) };
        self.ledger.confirm_up_to(confirmed.end);
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        // Without the ledger, a slice could get into a key behind one that was refused.
        let may_overlap = self.settings.keeps_ledger() || self.settings.command == Command::Publish;
        // Loaded rows are sent again after a failure, and whatever had followed them would have to be too.
        let awaits_load = self.unanswered.back().is_some_and(|last| last.is_loaded);
        Limits {
            window: if may_overlap && !awaits_load { 4 } else { 1 },
            // Redis does nothing else while it adds a slice.
            slice_messages: 1000,
            slice_bytes: 1 << 20,
            message_bytes: self.message_limit,
            reply_timeout: Some(self.common.timeout),
            ..Limits::default()
        }
    }

    fn holds_back(&self) -> bool {
        self.unanswered.iter().any(|slice| slice.awaited_check.is_some())
    }

    fn is_connected(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| !self.unanswered.is_empty() || connection.is_quiet())
    }

    fn close(&mut self) {
        let is_ledger_spent = self.settings.keeps_ledger() && self.ledger.is_throwaway;
        if let Some(mut connection) = self.connection.take().filter(|_| is_ledger_spent) {
            // A ledger that stays does no harm, and expires.
            let _ = connection.ask(&[b"DEL", self.ledger.key().as_bytes()]);
        }
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        if self.settings.keeps_ledger() { Some(self) } else { None }
    }
}

impl PositionedSink for RedisPublisher {
    /// The position of another kind of sink says nothing about this one.
    fn restore(&mut self, position: &SinkPosition) {
        if let Ok(saved) = LedgerPosition::deserialize(position) {
            self.ledger.restore(saved);
        }
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        Ok(Some(serde_json::to_value(self.ledger.position()).expect("it is made of numbers")))
    }

    fn find_loss(&mut self, position: &SinkPosition) -> Result<Option<String>> {
        let saved = LedgerPosition::deserialize(position).ok();
        let Some((saved, key)) = saved.and_then(|saved| Some((saved, self.ledger.key_at(saved)?))) else {
            return Ok(None);
        };
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let records =
            connection.ask(&[b"LRANGE", key.as_bytes(), b"0", b"-1"]).map_err(|failure| self.failed(failure))?;
        let lost = saved.loss_in(items(&records).iter().filter_map(Answer::as_bytes));
        Ok(lost.map(|lost| format!("has lost {lost} that it had confirmed, as in a restart or a failover")))
    }

    fn find_mark(&mut self) -> Result<Option<u32>> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let key = self.ledger.key_of_mark(&self.common.client_id);
        let marks =
            connection.ask(&[b"LRANGE", key.as_bytes(), b"-1", b"-1"]).map_err(|failure| self.failed(failure))?;
        Ok(items(&marks).first().and_then(|mark| mark.as_str()?.parse().ok()))
    }

    fn leave_mark(&mut self, mark: u32) -> bool {
        let Some(connection) = self.connection.as_mut().filter(|_| self.unanswered.is_empty()) else { return false };
        let key = self.ledger.key_of_mark(&self.common.client_id);
        let added = connection.ask(&[b"RPUSH", key.as_bytes(), mark.to_string().as_bytes()]);
        let trimmed = added.and_then(|_| connection.ask(&[b"LTRIM", key.as_bytes(), b"-1", b"-1"]));
        trimmed.map_err(|failure| self.failed(failure)).is_ok()
    }

    fn accept_loss(&mut self) {
        self.ledger.accept_loss();
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        self.ledger.note_checkpoint();
        Ok(false)
    }
}
