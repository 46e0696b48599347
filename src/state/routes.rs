//! `routes.json`: a hash of each queue or topic that values have made.

use std::collections::HashSet;

use super::contract::Lease;
use crate::base::error::Result;

const NAME: &str = "routes.json";

pub fn load_routes(Lease { store, .. }: &Lease) -> Result<HashSet<u64>> {
    let content = store.read_whole(NAME).map_err(|error| store.unreadable(NAME, &error))?;
    content.map_or(Ok(HashSet::new()), |content| {
        serde_json::from_slice(&content).map_err(|error| store.damaged(NAME, error))
    })
}

pub fn save_routes(lease: &Lease, hashes: &HashSet<u64>) -> Result<()> {
    let written = lease.writer.replace(NAME, &mut |out| Ok(serde_json::to_writer(out, hashes)?));
    written.map_err(|error| lease.store.unwritable(NAME, &error))
}
