//! One suite for every store and every clock. The histories are the suite for both kinds of destination.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::history::new_world;
use super::process::new_actor;
use super::store::ModelStore;
use crate::base::clock::Clock;
use crate::base::error::{Error, Result};
use crate::base::stop::Stop;
use crate::state::contract::Writer;
use crate::state::leased::{LeasedStore, Record, Records};
use crate::state::{STORES, SharedStore};

/// A store that needs a server has its URL in `TEST_STORE_` and its scheme in upper case.
fn each_store(test: impl Fn(&SharedStore)) {
    for kind in STORES {
        let folder = tempfile::tempdir().unwrap();
        let given = std::env::var(format!("TEST_STORE_{}", kind.scheme.to_uppercase()));
        let url = given.unwrap_or(format!("{}://{}", kind.scheme, folder.path().display()));
        println!("the store {}", kind.scheme);
        test(&(kind.open)(&url.parse().unwrap(), &crate::base::random::id()).unwrap());
    }
    let records = InMemory::default();
    test(&LeasedStore::on("memory".into(), Arc::new(move || Ok(Box::new(records.clone())))));
    test(&(Arc::new(ModelStore { actor: new_actor(&new_world(1, true)), fences: false }) as _));
}

/// Every third write lands and reports a failure.
#[derive(Clone, Default)]
struct InMemory(Arc<Mutex<(BTreeMap<String, Record>, u64)>>);

impl Records for InMemory {
    fn get(&mut self, key: &str) -> Result<Option<Record>> {
        Ok(self.0.lock().unwrap().0.get(key).cloned())
    }

    fn put(&mut self, key: &str, expected: Option<&str>, content: &[u8]) -> Result<Option<String>> {
        let (records, writes) = &mut *self.0.lock().unwrap();
        if records.get(key).map(|record| record.version.as_str()) != expected {
            return Ok(None);
        }
        *writes += 1;
        records.insert(key.into(), Record { version: writes.to_string(), content: content.into() });
        if *writes % 3 == 0 { Err(Error::unavailable("the answer is lost")) } else { Ok(Some(writes.to_string())) }
    }

    fn remove(&mut self, key: &str) -> Result<()> {
        self.0.lock().unwrap().0.remove(key);
        Ok(())
    }

    fn list(&mut self, folder: &str) -> Result<Vec<String>> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .0
            .keys()
            .filter_map(|key| key.strip_prefix(&format!("{folder}/")).map(String::from))
            .collect())
    }
}

fn replace(writer: &dyn Writer, name: &str, text: &str) -> std::io::Result<()> {
    writer.replace(name, &mut |out| out.write_all(text.as_bytes()))
}

fn text(store: &SharedStore, name: &str) -> Option<String> {
    store.read_whole(name).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn a_blob_is_as_it_was_last_written() {
    each_store(|store| {
        assert_eq!(store.read("a").err().unwrap().kind(), ErrorKind::NotFound);
        assert!(store.list("").unwrap().is_empty() && store.list("past").unwrap().is_empty());
        let writer = store.take().unwrap();
        replace(&*writer, "a", "first").unwrap();
        replace(&*writer, "past/b", "kept").unwrap();
        replace(&*writer, "a", "second").unwrap();
        for (name, offset, more) in [("a", 3, "X"), ("new", 0, "abc"), ("new", 3, "d")] {
            writer.write_from(name, offset, &mut |out| out.write_all(more.as_bytes())).unwrap();
        }
        writer.sync().unwrap();
        assert_eq!(["a", "new", "past/b"].map(|name| text(store, name).unwrap()), ["secX", "abcd", "kept"]);
        assert_eq!(store.list("past").unwrap(), ["b"]);
        assert!(store.list("").unwrap().contains(&"new".into()));
        for _ in 0..2 {
            writer.remove("a").unwrap();
            assert_eq!(text(store, "a"), None);
        }
    });
}

#[test]
fn a_replacement_that_fails_halfway_leaves_the_former_blob() {
    each_store(|store| {
        let writer = store.take().unwrap();
        replace(&*writer, "a", "whole").unwrap();
        let outcome = writer.replace("a", &mut |out| out.write_all(&[0; 100_000]).and(Err(ErrorKind::Other.into())));
        assert!(outcome.is_err());
        assert_eq!(text(store, "a").unwrap(), "whole");
    });
}

#[test]
fn appends_and_cuts_of_any_size_leave_the_same_bytes() {
    each_store(|store| {
        let (writer, mut random, mut expected) = (store.take().unwrap(), fastrand::Rng::with_seed(1), Vec::new());
        for turn in 0..120 {
            expected.truncate(if turn % 40 == 39 { random.usize(..=expected.len()) } else { expected.len() });
            let more = vec![turn; random.usize(..if turn % 50 == 49 { 1_200_000 } else { 9000 })];
            writer.write_from("a", expected.len() as u64, &mut |out| out.write_all(&more)).unwrap();
            writer.sync().unwrap();
            expected.extend(more);
        }
        drop(writer);
        assert!(store.read_whole("a").unwrap() == Some(expected));
    });
}

#[test]
fn content_may_come_from_the_same_store() {
    each_store(|store| {
        let writer = store.take().unwrap();
        replace(&*writer, "a", "first").unwrap();
        let mut copy = |out: &mut dyn std::io::Write| out.write_all(&store.read_whole("a")?.unwrap());
        writer.replace("b", &mut copy).unwrap();
        writer.write_from("b", 5, &mut copy).unwrap();
        writer.sync().unwrap();
        assert_eq!(text(store, "b").unwrap(), "firstfirst");
    });
}

#[test]
fn only_one_writer_writes() {
    each_store(|store| {
        let first = store.take().unwrap();
        assert_eq!(store.take().err().unwrap().kind(), crate::ErrorKind::Unavailable);
        replace(&*first, "a", "first").unwrap();
        drop(first);
        replace(&*store.take().unwrap(), "a", "next").unwrap();
    });
}

#[test]
fn a_request_needs_no_writer_and_takes_no_other_requests_place() {
    each_store(|store| {
        let add = |text: &str| store.add_request("requests/1.json", text.as_bytes()).unwrap();
        assert_eq!([add("first"), add("second")], [true, false]);
        assert_eq!(text(store, "requests/1.json").unwrap(), "first");
        for _ in 0..2 {
            store.remove_request("requests/1.json").unwrap();
            assert!(store.list("requests").unwrap().is_empty());
        }
    });
}

#[test]
fn a_clock_sleeps_for_its_time_unless_it_is_stopped() {
    for clock in [Clock::default(), Clock(Arc::new(new_actor(&new_world(1, true))))] {
        let (stop, start) = (Stop::default(), clock.now());
        clock.sleep(Duration::from_millis(5), &stop);
        assert!(clock.since(start) >= Duration::from_millis(5));
        stop.request();
        clock.sleep(Duration::from_secs(86_400), &stop);
        assert!(clock.since(start) < Duration::from_secs(86_400));
    }
}
