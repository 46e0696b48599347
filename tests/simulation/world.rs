//! All that outlives a process, and the steps at which things happen to it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::receiver::Received;
use super::server::Server;
use super::store::Blobs;
use super::target::Copied;
use crate::base::clock::Timekeeper;
use crate::base::error::{Error, Result};
use crate::base::stop::Stop;
use crate::state::ProducerName;

const MOST_STEPS: usize = 20_000;

/// What the histories of a run must have had among them, so that no fault is out of reach.
pub const EVENTS: &[&str] = &[
    "a crash before a write",
    "a crash after a write",
    "a write that fails",
    "a write that lands and reports a failure",
    "a lost confirm",
    "a stop",
    "a failover",
    "a purge",
    "a gap",
    "an older state",
    "a second process that is refused",
    "a second process that takes over",
    "DDL during a load",
    "a copy that is compared",
    "a repeat",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Messages, at least once.
    Queue,
    /// Messages, to a receiver that can go back to a saved position.
    Positioned,
    /// Messages, to a receiver that drops repeats by their numbers. A standby may take over at any step.
    Stream,
    Copy {
        has_transactional_ddl: bool,
    },
}

/// What a seed decides once for its history.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub kind: Kind,
    /// It starts at the end of the log, and loads every table.
    pub loads_first: bool,
    pub takes_requests: bool,
    pub fails_over: bool,
    /// One step in this many has a fault.
    pub calm: u32,
    /// One step in this many has a write of the application.
    pub quiet: u32,
    pub chunk_bytes: u64,
    pub slice_messages: usize,
    pub window: usize,
    pub range_rows: usize,
}

pub struct World {
    pub plan: Plan,
    pub random: Rng,
    pub now: Instant,
    pub server: Server,
    pub blobs: Blobs,
    pub received: Received,
    pub last_numbers: HashMap<ProducerName, u64>,
    pub copied: Copied,
    /// Faults strike, and the application writes.
    pub is_stormy: bool,
    /// Since the last range was begun, no load has ended.
    pub is_loading: bool,
    pub steps: Vec<String>,
    pub events: BTreeMap<&'static str, u64>,
    pub breach: Option<String>,
    /// By their numbers.
    pub crashed: Vec<bool>,
    /// Runs a second process while the first is held at a step. `None` while one is running.
    pub intruder: Option<fn(&Shared)>,
}

#[derive(Clone)]
pub struct Shared(pub Arc<Mutex<World>>);

/// One process's way into the world.
#[derive(Clone)]
pub struct Actor {
    pub world: Shared,
    pub number: usize,
    pub stop: Stop,
}

impl Plan {
    /// Without streams, a seed has the plan under which a test names it.
    pub fn new(random: &mut Rng, has_streams: bool) -> Self {
        let copy = Kind::Copy { has_transactional_ddl: random.bool() };
        let kinds = [Kind::Queue, Kind::Positioned, copy, copy, Kind::Stream];
        let kind = *random.choice(&kinds[..if has_streams { 5 } else { 4 }]).unwrap();
        Self {
            kind,
            loads_first: kind == copy || random.u8(..3) == 0,
            takes_requests: random.bool(),
            fails_over: random.u8(..3) == 0,
            calm: random.choice([10, 30, 100]).unwrap(),
            quiet: random.choice([3, 8, 20]).unwrap(),
            chunk_bytes: random.choice([1, 300, 100_000]).unwrap(),
            slice_messages: random.usize(1..4),
            window: random.usize(1..5),
            range_rows: random.usize(1..4),
        }
    }

    pub fn is_copy(self) -> bool {
        matches!(self.kind, Kind::Copy { .. })
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }
}

impl World {
    pub fn note(&mut self, event: &'static str) {
        *self.events.entry(event).or_default() += 1;
        self.steps.push(format!("** {event}"));
    }

    pub fn has_had(&self, event: &str) -> bool {
        self.events.contains_key(event)
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn has_fault(&mut self) -> bool {
        self.is_stormy && self.one_in(self.plan.calm)
    }

    pub fn let_application_write(&mut self) {
        let (description, is_ddl) = self.server.write(&mut self.random);
        self.steps.push(format!("   the source: {description}"));
        if is_ddl && self.is_loading {
            self.note("DDL during a load");
        }
    }

    fn go_on(&mut self, stop: &Stop) {
        self.now += Duration::from_millis(self.random.choice([0, 1, 20, 150]).unwrap());
        if !self.is_stormy {
            return;
        }
        if self.one_in(self.plan.quiet) {
            self.let_application_write();
        }
        if self.plan.takes_requests && self.one_in(100) {
            let table = self.server.any_table(&mut self.random);
            self.steps.push(format!("   a request to load {table}"));
            self.blobs.request_load(table, self.steps.len() as u64);
        }
        if self.plan.fails_over && self.one_in(150) {
            self.server.fail_over(&mut self.random);
            self.note("a failover");
        }
        if self.one_in(200) {
            stop.request();
            self.note("a stop");
        }
    }
}

impl Actor {
    /// A call into a model, which fails once the process has crashed.
    pub fn step(&self, call: &str) -> Result<MutexGuard<'_, World>> {
        let mut world = self.world.lock();
        if world.is_stormy
            && world.one_in(300)
            && let Some(intrude) = world.intruder.take()
        {
            drop(world);
            intrude(&self.world);
            world = self.world.lock();
            world.intruder = Some(intrude);
        }
        if world.crashed[self.number] {
            return Err(Error::lasting("injected: a crash"));
        }
        if world.steps.len() > MOST_STEPS {
            world.breach.get_or_insert("it does not end".into());
            world.crashed[self.number] = true;
        }
        world.go_on(&self.stop);
        world.steps.push(format!("{}: {call}", self.number));
        Ok(world)
    }

    /// A call that may fail, and changes nothing.
    pub fn ask(&self, call: &str) -> Result<MutexGuard<'_, World>> {
        let mut world = self.step(call)?;
        if world.has_fault() && world.one_in(3) {
            world.steps.push("** no answer".into());
            return Err(Error::unavailable("injected: no answer"));
        }
        Ok(world)
    }

    /// A call whose change may or may not land, with a crash or a failure on either side of it.
    pub fn write<T>(&self, call: &str, change: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        let mut world = self.step(call)?;
        if !world.has_fault() {
            return change(&mut world);
        }
        let (crashes, lands) = (world.random.bool(), world.random.bool());
        world.note(match (crashes, lands) {
            (true, false) => "a crash before a write",
            (true, true) => "a crash after a write",
            (false, false) => "a write that fails",
            (false, true) => "a write that lands and reports a failure",
        });
        if lands {
            change(&mut world)?;
        }
        if crashes {
            world.crashed[self.number] = true;
            return Err(Error::lasting("injected: a crash"));
        }
        Err(Error::unavailable("injected: a failure"))
    }
}

impl Timekeeper for Actor {
    fn now(&self) -> Instant {
        let mut world = self.world.lock();
        // A signal needs no call into a model, and so can come between the parts of a transaction.
        if world.is_stormy && world.one_in(1500) {
            self.stop.request();
            world.note("a stop");
        }
        world.now
    }

    fn sleep(&self, duration: Duration, stop: &Stop) {
        // A reader's thread is looked in on with no pause, as often as the machine has it.
        if duration.is_zero() || stop.is_requested() {
            return;
        }
        match self.step("sleeps") {
            Ok(mut world) => world.now += duration,
            Err(_) => stop.request(),
        }
    }
}
