//! Limits how many queues or topics values can make. The state keeps a hash of each, so the limit holds through restarts.

use std::collections::HashSet;

use twox_hash::XxHash3_64;

use crate::base::error::{Error, Remedy, Result};
use crate::pipeline::message::Batch;
use crate::state::{Lease, load_routes, save_routes};

const RAISE_LIMIT: Remedy =
    Remedy::new("Check that the template takes the right column. If it does, raise PRODUCER_MAX_ROUTES");

pub struct Routes {
    known: HashSet<u64>,
    limit: usize,
    /// `None` when replaying.
    lease: Option<Lease>,
}

impl Routes {
    pub fn load(lease: Option<&Lease>, limit: usize) -> Result<Self> {
        let known = lease.map(load_routes).transpose()?.unwrap_or_default();
        Ok(Self { known, limit, lease: lease.cloned() })
    }

    /// Returns how many of the batch's first messages are within the limit.
    pub fn admit(&mut self, batch: &Batch) -> Result<usize> {
        let count_before = self.known.len();
        let admitted = (0..batch.len()).take_while(|&index| {
            let hash = XxHash3_64::oneshot(batch.address(index));
            self.known.contains(&hash) || self.known.len() < self.limit && self.known.insert(hash)
        });
        let admitted = admitted.count();
        if let Some(lease) = self.lease.as_ref().filter(|_| self.known.len() > count_before) {
            save_routes(lease, &self.known)?;
        }
        Ok(admitted)
    }

    pub fn excess(&self, batch: &Batch, index: usize) -> Error {
        let (table, id) = (batch.table(index), batch.envelope(index).id);
        let problem = format!(
            "values have made {} queues or topics, and a message of {table} (id {id}) would make another",
            self.limit
        );
        Error::lasting(problem).with_remedy(RAISE_LIMIT)
    }
}
