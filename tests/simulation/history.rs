//! One seed's history: processes that come and go in a storm, and then one in peace.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use fastrand::Rng;

use super::server::Server;
use super::store::Blobs;
use super::world::{Plan, Shared, World};
use super::{process, promises};
use crate::base::error::{Cause, Error, ErrorKind};

pub struct Outcome {
    pub steps: Vec<String>,
    pub events: BTreeMap<&'static str, u64>,
    pub breach: Option<String>,
}

pub fn new_world(seed: u64, has_streams: bool) -> Shared {
    let mut random = Rng::with_seed(seed);
    let plan = Plan::new(&mut random, has_streams);
    Shared(Arc::new(Mutex::new(World {
        plan,
        random,
        now: Instant::now(),
        server: Server::new(),
        blobs: Blobs::default(),
        received: Vec::new(),
        last_numbers: Default::default(),
        copied: Default::default(),
        is_stormy: false,
        is_loading: false,
        steps: vec![format!("{plan:?}")],
        events: BTreeMap::new(),
        breach: None,
        crashed: Vec::new(),
        intruder: Some(intrude),
    })))
}

pub fn run(seed: u64) -> Outcome {
    run_in(new_world(seed, true))
}

pub fn run_in(shared: Shared) -> Outcome {
    let has_panicked = std::panic::catch_unwind(|| live_through(&shared)).is_err();
    let mut world = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
    let breach = world.breach.take().or(has_panicked.then(|| "a panic".into()));
    Outcome { steps: std::mem::take(&mut world.steps), events: world.events.clone(), breach }
}

fn live_through(shared: &Shared) {
    let mut backup = None;
    let process_count = shared.lock().random.u8(1..6);
    shared.lock().is_stormy = true;
    for _ in 0..process_count {
        let is_once = between_processes(&mut shared.lock(), &mut backup);
        run_process(shared, is_once);
    }
    shared.lock().is_stormy = false;
    let last = run_process(shared, true);
    let mut world = shared.lock();
    match last {
        Some(error) if !world.has_had("a gap") => _ = world.breach.get_or_insert(format!("it fails in peace: {error}")),
        last => promises::check_end(&mut world, last.is_none()),
    }
}

fn progress_in(blobs: &Blobs) -> Option<serde_json::Value> {
    let saved: serde_json::Value = serde_json::from_slice(blobs.present.get("checkpoint.json")?).unwrap();
    Some(saved["state"]["progress"].clone())
}

/// The last transaction that a state has read, if it has a position.
fn sequence_in(blobs: &Blobs) -> Option<usize> {
    let bookmark = &progress_in(blobs)?["bookmark"];
    (!bookmark["position"].is_null()).then(|| promises::last_sequence(&bookmark["gtids"]))
}

/// Returns whether the next process makes only one pass.
fn between_processes(world: &mut World, backup: &mut Option<Blobs>) -> bool {
    for _ in 0..world.random.u8(..8) {
        world.let_application_write();
    }
    world.blobs.lose_unsynced(&mut world.random);
    let Some(sequence) = sequence_in(&world.blobs) else { return world.random.bool() };
    match world.random.u8(..20) {
        0..3 => *backup = Some(world.blobs.clone()),
        3..9 if backup.is_some() => {
            world.blobs = backup.take().unwrap();
            world.note("an older state");
            if !progress_in(&world.blobs).unwrap()["start"].is_null() {
                world.note("a state from before the start");
            }
        }
        9 if world.server.purge_through(usize::MAX) => world.note("a purge of unread logs"),
        10..15
            if world.server.purge_through(backup.as_ref().and_then(sequence_in).unwrap_or(sequence).min(sequence)) =>
        {
            world.note("a purge");
        }
        _ => {}
    }
    world.random.bool()
}

fn run_process(shared: &Shared, is_once: bool) -> Option<Error> {
    let actor = process::new_actor(shared);
    let (outcome, drifted) = process::run(&actor, is_once);
    let mut world = shared.lock();
    world.steps.push(format!("{}: ends with {:?}", actor.number, outcome.as_ref().map_err(Error::message)));
    if drifted > 0 {
        world.breach.get_or_insert("the copy had a row otherwise than the log says".into());
    }
    let error = outcome.err()?;
    let was_taken_over =
        error.message().contains("over, so this one stops") && world.has_had("a second process that takes over");
    // Before the first GTID, nothing tells a replica's log from one that was reset, nor what a purged file held.
    let has_lost_its_way = world.has_had("a failover") && error.message().contains("GTIDs read so far: none")
        || world.has_had("a purge") && error.message().contains("no GTIDs show");
    if *error.cause() == Cause::UnreadableLog && (world.has_had("a purge of unread logs") || has_lost_its_way) {
        world.note("a gap");
    } else if !(error.message().contains("injected") || error.kind() == ErrorKind::Unavailable || was_taken_over) {
        world.breach.get_or_insert(format!("a process ends with: {error}"));
    }
    Some(error)
}

fn intrude(shared: &Shared) {
    let is_refused = run_process(shared, true).is_some_and(|error| error.message().contains("has the state"));
    shared.lock().note(if is_refused {
        "a second process that is refused"
    } else {
        "a second process that takes over"
    });
}
