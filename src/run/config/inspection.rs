//! The settings of the runs that only look: the inspecting commands, and a replay.

use std::sync::Arc;

use super::options::read_options;
use super::source::source_settings;
use super::state::state_store;
use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::input::options::{PastSchemas, ReadOptions};
use crate::input::source::{Location, SourceSettings};
use crate::state::StoredArchive;

/// A server ends the dump of a replica when another comes with the same id, and 0 is no replica's.
const NO_REPLICA: u32 = 0;

/// With the past schemas of the state, if there is one.
pub fn inspection_options(pairs: &Pairs) -> Result<ReadOptions> {
    let mut options = read_options(pairs)?;
    if let Some(server) = &mut options.schema.server {
        server.replica_id = NO_REPLICA;
    }
    match state_store(pairs).and_then(|store| StoredArchive::open(&store)) {
        Ok(None) => {}
        Ok(Some(archive)) => {
            options.schema.past = Some(PastSchemas { archive: Arc::new(archive), restores_loads: false })
        }
        Err(error) => log::warn!("the state's past schemas are not used: {}", error.message()),
    }
    Ok(options)
}

/// The poller's source, read in a way that does not disturb it.
pub fn inspected_source(pairs: &Pairs) -> Result<SourceSettings> {
    let mut source = source_settings(pairs)?;
    if let Location::Server(server) = &mut source.location {
        server.replica_id = NO_REPLICA;
    }
    Ok(source)
}
