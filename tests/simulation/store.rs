//! A store in memory that promises no more than the contract does.

use std::collections::BTreeMap;
use std::io::{self, Read};

use fastrand::Rng;

use super::world::{Actor, World};
use crate::base::error::{Error, Result};
use crate::schema::sql::TableName;
use crate::state::contract::{Content, StateStore, Writer};
use crate::state::loads::{Request, RequestId};

#[derive(Clone, Default)]
pub struct Blobs {
    pub present: BTreeMap<String, Vec<u8>>,
    /// For each blob with writes that are not synced, how many of its bytes are safe.
    unsynced: BTreeMap<String, usize>,
    removed: BTreeMap<String, Vec<u8>>,
    epoch: u64,
    is_taken: bool,
}

impl Blobs {
    pub fn request_load(&mut self, table: &str, number: u64) {
        let request = Request::new(RequestId::File(number), TableName::new("d", table));
        self.present.insert(format!("requests/{number}.json"), serde_json::to_vec(&request).unwrap());
    }

    /// What a power cut may do.
    pub fn lose_unsynced(&mut self, random: &mut Rng) {
        for (name, safe) in std::mem::take(&mut self.unsynced) {
            let blob = self.present.get_mut(&name).unwrap();
            blob.truncate(random.usize(safe..=blob.len()));
            blob.extend(b"?".repeat(random.usize(..2)));
        }
        self.present.extend(std::mem::take(&mut self.removed).into_iter().filter(|_| random.bool()));
    }
}

pub struct ModelStore {
    pub actor: Actor,
    /// It gives up on a holder as soon as another process comes.
    pub fences: bool,
}

struct ModelWriter {
    actor: Actor,
    epoch: u64,
}

impl StateStore for ModelStore {
    fn describe(&self) -> String {
        "the model".into()
    }

    fn take(&self) -> Result<Box<dyn Writer>> {
        let blobs = &mut self.actor.step("takes the state")?.blobs;
        if blobs.is_taken && !self.fences {
            return Err(Error::unavailable("another process has the state"));
        }
        blobs.is_taken = true;
        blobs.epoch += 1;
        Ok(Box::new(ModelWriter { actor: self.actor.clone(), epoch: blobs.epoch }))
    }

    fn read(&self, name: &str) -> io::Result<Box<dyn Read>> {
        let bytes = self.actor.world.lock().blobs.present.get(name).cloned();
        Ok(Box::new(io::Cursor::new(bytes.ok_or(io::ErrorKind::NotFound)?)))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let within = |name: &String| {
            let (own_folder, last) = name.split_once('/').unwrap_or(("", name));
            (own_folder == folder).then(|| last.to_owned())
        };
        Ok(self.actor.world.lock().blobs.present.keys().filter_map(within).collect())
    }

    fn add_request(&self, name: &str, content: &[u8]) -> Result<bool> {
        let present = &mut self.actor.world.lock().blobs.present;
        Ok(!present.contains_key(name) && present.insert(name.into(), content.into()).is_none())
    }

    fn remove_request(&self, name: &str) -> io::Result<()> {
        let remove = |world: &mut World| Ok(_ = world.blobs.present.remove(name));
        self.actor.write("removes a request", remove).map_err(io::Error::other)
    }
}

impl ModelWriter {
    fn write(&self, call: &str, change: impl FnOnce(&mut Blobs)) -> io::Result<()> {
        let if_mine = |world: &mut World| {
            let is_mine = world.blobs.epoch == self.epoch;
            Ok(is_mine.then(|| change(&mut world.blobs)))
        };
        self.actor.write(call, if_mine).map_err(io::Error::other)?.ok_or(io::ErrorKind::ResourceBusy.into())
    }
}

fn bytes_of(content: Content) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content(&mut bytes).map(|()| bytes)
}

impl Writer for ModelWriter {
    fn replace(&self, name: &str, content: Content) -> io::Result<()> {
        let bytes = bytes_of(content)?;
        self.write(&format!("replaces {name}"), |blobs| {
            blobs.unsynced.remove(name);
            blobs.removed.remove(name);
            blobs.present.insert(name.into(), bytes);
        })
    }

    fn write_from(&self, name: &str, offset: u64, content: Content) -> io::Result<()> {
        let (offset, bytes) = (offset as usize, bytes_of(content)?);
        self.write(&format!("writes to {name}"), |blobs| {
            blobs.removed.remove(name);
            blobs.unsynced.entry(name.into()).and_modify(|safe| *safe = offset.min(*safe)).or_insert(offset);
            blobs.present.entry(name.into()).or_default().splice(offset.., bytes);
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.write("syncs", |blobs| blobs.unsynced.clear())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.write(&format!("removes {name}"), |blobs| {
            blobs.unsynced.remove(name);
            blobs.removed.extend(blobs.present.remove_entry(name));
        })
    }
}

impl Drop for ModelWriter {
    fn drop(&mut self) {
        if let Ok(mut world) = self.actor.world.0.lock()
            && world.blobs.epoch == self.epoch
        {
            world.blobs.is_taken = false;
        }
    }
}
