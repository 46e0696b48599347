//! Names a transaction alike on every node of a Galera cluster, where GTIDs, offsets and commit times differ.
//!
//! A replicated commit has the cluster's own number in its Xid event. DDL has no Xid, and not even the same text on each
//! node, so it is known by the sessions that have logged anything since the last such commit.

use serde::{Deserialize, Serialize};

/// Stands for a cluster's UUID.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClusterId(u32);

impl ClusterId {
    pub fn of(uuid: &str) -> Self {
        Self(crc32fast::hash(uuid.as_bytes()))
    }
}

/// The place after a transaction. It is in the checkpoint, so how it is made is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterPlace {
    /// That of the last commit with an Xid. A write that stays on its node has an unrelated number.
    pub seqno: u64,
    pub digest: u32,
}

impl ClusterPlace {
    /// Before a log's very first transaction.
    pub fn start(cluster: ClusterId) -> Self {
        Self { seqno: 0, digest: cluster.0 }
    }

    /// `server_id` is that of the node on which the transaction first ran.
    pub fn after_commit(cluster: ClusterId, seqno: u64, server_id: u32) -> Self {
        Self { seqno, digest: extended(cluster.0, [server_id, seqno as u32]) }
    }

    /// For a transaction with no Xid that follows this place.
    pub fn after_statement(self, server_id: u32, thread_id: u32) -> Self {
        Self { digest: extended(self.digest, [server_id, thread_id]), ..self }
    }
}

fn extended(digest: u32, numbers: [u32; 2]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(digest);
    hasher.update(numbers.map(u32::to_le_bytes).as_flattened());
    hasher.finalize()
}
