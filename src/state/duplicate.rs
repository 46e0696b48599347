//! Copies a state from one store to another.

use std::io;

use super::Checkpoint;
use super::contract::{Lease, SharedStore};
use super::journal::JournalPoint;
use super::prepared::SavedTransaction;
use crate::base::error::{Error, Result};

/// It works beside a poller, and then gives the state of one moment. `to` must have none.
pub fn copy_state(from: &SharedStore, to: &SharedStore) -> Result<()> {
    let checkpoint = Checkpoint::load(&**from)?
        .ok_or_else(|| Error::usage(format!("{} holds no state", from.describe_in_full())))?;
    let lease = Lease { writer: to.take()?.into(), store: to.clone() };
    if Checkpoint::load(&**to)?.is_some() {
        return Err(Error::usage(format!(
            "{} holds a state already; remove that, or give another place",
            to.describe_in_full()
        )));
    }
    let names_in = |folder: &str| {
        let names = from.list(folder).map_err(|error| from.unreadable(folder, &error))?;
        Ok::<_, Error>(Vec::from_iter(
            names.iter().filter(|name| !name.ends_with(".tmp")).map(|name| format!("{folder}/{name}")),
        ))
    };
    let needed =
        checkpoint.prepared.iter().flat_map(SavedTransaction::file_names).chain([checkpoint.schema.file_name()]);
    let needed: Vec<_> = needed
        .filter(|name| checkpoint.schema != JournalPoint::default() || !name.starts_with(JournalPoint::PREFIX))
        .collect();
    for name in needed.iter().chain(&names_in("past")?).chain(&["sent", "routes.json"].map(String::from)) {
        let mut blob = match from.read(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && needed.contains(name) => {
                return Err(Error::unavailable(format!(
                    "{} has gone, as when a poller has just replaced it; try again",
                    from.locate(name)
                )));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            blob => blob.map_err(|error| from.unreadable(name, &error))?,
        };
        lease
            .writer
            .replace(name, &mut |out| io::copy(&mut blob, out).map(drop))
            .map_err(|error| to.unwritable(name, &error))?;
    }
    for name in names_in("requests")?.iter().filter(|name| name.ends_with(".json")) {
        if let Some(content) = from.read_whole(name).map_err(|error| from.unreadable(name, &error))? {
            to.add_request(name, &content)?;
        }
    }
    checkpoint.save(&lease)
}
