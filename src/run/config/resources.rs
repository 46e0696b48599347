//! Refuses two pipelines that would spoil each other's state, file or connection.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::poller::PollerConfig;
use crate::base::error::{Error, Result};
use crate::input::source::Location;

/// Who has claimed what.
#[derive(Default)]
pub struct Resources(HashMap<Resource, String>);

#[derive(PartialEq, Eq, Hash)]
enum Resource {
    Path(PathBuf),
    /// A server drops a reader when another comes with its id.
    Replica {
        server: String,
        id: u32,
    },
}

impl Resources {
    pub fn claim(&mut self, pipeline: &str, config: &PollerConfig) -> Result<()> {
        let folder = config.store.as_ref().and_then(|store| store.local_folder());
        for (setting, path) in
            folder.map(|folder| ("CLIENT_ID or STATE_DIR", folder)).into_iter().chain(config.destination.files())
        {
            let path = resolved(path);
            self.claim_one(pipeline, &path.display().to_string(), Resource::Path(path), setting)?;
        }
        if let Location::Server(server) = &config.schedule.source.location
            && server.replica_id != 0
        {
            let described = format!("the replica id {} on {}", server.replica_id, server.address());
            let replica = Resource::Replica { server: server.address(), id: server.replica_id };
            self.claim_one(pipeline, &described, replica, "DATABASE_REPLICA_ID")?;
        }
        Ok(())
    }

    fn claim_one(&mut self, pipeline: &str, described: &str, resource: Resource, setting: &str) -> Result<()> {
        match self.0.insert(resource, pipeline.to_owned()).filter(|other| other != pipeline) {
            Some(other) => Err(Error::usage(format!(
                "the pipelines {other} and {pipeline} would share {described}; give each its own {setting}"
            ))),
            None => Ok(()),
        }
    }
}

/// The same for all spellings of a path, which need not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}
