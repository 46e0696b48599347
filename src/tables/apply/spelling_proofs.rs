//! The foreign keys on text whose children are known to spell their parents' keys as those do.

use super::tables::Link;
use crate::schema::sql::TableName;
use crate::tables::feed::{RowFlags, RowMessage};
use crate::tables::model::Tuple;

/// With more new values than this, the whole table is looked through again.
const MOST_NEW_VALUES: usize = 20_000;

#[derive(Default)]
pub(super) struct Spellings {
    pub proofs: Vec<Proof>,
    /// The keys that the cascade under way has gone by.
    pub followed: Vec<Link>,
}

/// That was found to hold for the key. Its children have been given the new values since.
pub(super) struct Proof {
    pub link: Link,
    pub columns: Vec<usize>,
    pub new_values: Vec<Vec<u8>>,
}

impl Spellings {
    pub fn forget(&mut self) {
        self.proofs.clear();
    }

    pub fn note_cascade(&mut self, link: &Link) {
        if !self.followed.contains(link) {
            self.followed.push(link.clone());
        }
    }

    /// A cascade by `link` has written to its table.
    pub fn forget_beside(&mut self, link: &Link) {
        self.proofs.retain(|proof| proof.link == *link || proof.link.child != link.child);
    }

    #[inline]
    pub fn note(&mut self, name: &TableName, row: &RowMessage) {
        self.proofs.retain_mut(|proof| {
            if let Some(after) = row.after.filter(|_| proof.link.child == *name) {
                proof.new_values.extend(Some(after.project(&proof.columns)).filter(|values| !Tuple(values).has_null()));
            }
            let leaves_orphans = proof.link.cascade.parent == *name && row.flags.has(RowFlags::NO_CASCADES);
            proof.new_values.len() <= MOST_NEW_VALUES && !leaves_orphans
        });
    }
}
