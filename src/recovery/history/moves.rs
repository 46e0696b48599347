//! Every time that a row has given up its key. Read backwards, that shows which keys the wanted rows had before.

use std::collections::HashSet;

use bytes::Buf;

use super::key::KeyId;
use crate::base::error::Result;
use crate::recovery::undo::stack::Stack;

/// From this change of the table on, the key is that of a row which later gets the wanted one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EarlierKey {
    pub from_change: u64,
    pub key: KeyId,
}

pub struct Moves {
    /// Each record is a change's number, the key that was given up, and the one that was taken, as far as it has those.
    stack: Stack,
    /// A row has come to the wanted key from another.
    has_arrival: bool,
}

impl Moves {
    pub fn new() -> Result<Self> {
        Ok(Self { stack: Stack::new()?, has_arrival: false })
    }

    /// `to` is `None` for a delete.
    pub fn add(&mut self, change: u64, from: KeyId, to: Option<KeyId>) -> Result<()> {
        self.has_arrival |= to == Some(KeyId::WANTED);
        let to = to.map(|to| to.0.to_le_bytes());
        self.stack.push(&[&change.to_le_bytes(), &from.0.to_le_bytes(), to.as_ref().map_or(&[], |bytes| bytes)])
    }

    /// All rows are gone.
    pub fn add_emptying(&mut self, change: u64) -> Result<()> {
        self.stack.push(&[&change.to_le_bytes()])
    }

    /// The first key of each such row, the latest first.
    pub fn earlier_keys(&mut self) -> Result<Vec<EarlierKey>> {
        let mut found = Vec::new();
        if !self.has_arrival {
            return Ok(found);
        }
        // The keys that those rows have at this point of the way back.
        let mut held = HashSet::new();
        self.stack.each_newest_first(|mut record| {
            let from_change = record.get_u64_le() + 1;
            let Ok(from) = record.try_get_u64_le().map(KeyId) else {
                found.extend(held.drain().map(|key| EarlierKey { from_change, key }));
                return Ok(());
            };
            // Another row had the key until here, so the one that has it afterwards was inserted.
            if held.remove(&from) {
                found.push(EarlierKey { from_change, key: from });
            }
            let is_of_wanted_row =
                record.try_get_u64_le().map(KeyId).is_ok_and(|to| to == KeyId::WANTED || held.remove(&to));
            if is_of_wanted_row && from != KeyId::WANTED {
                held.insert(from);
            }
            Ok(())
        })?;
        found.extend(held.into_iter().map(|key| EarlierKey { from_change: 0, key }));
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each move is `from>to`, `from>` for a delete, or `>` for an emptied table. The wanted key is 0.
    fn earlier_keys(moves: &str) -> Vec<(u64, u64)> {
        let mut all = Moves::new().unwrap();
        for (change, text) in (10..).zip(moves.split(' ')) {
            let (from, to) = text.split_once('>').unwrap();
            match from.parse() {
                Ok(from) => all.add(change, KeyId(from), to.parse().ok().map(KeyId)).unwrap(),
                Err(_) => all.add_emptying(change).unwrap(),
            }
        }
        all.earlier_keys().unwrap().iter().map(|earlier| (earlier.from_change, earlier.key.0)).collect()
    }

    #[test]
    fn a_row_is_traced_to_its_first_key_and_no_further() {
        for (moves, expected) in [
            ("1>2 0>3", &[][..]),
            ("1>2 2>3 7>8 3>0", &[(0, 1)]),
            ("1>2 2> 2>0", &[(12, 2)]),
            ("1>2 2>9 2>0", &[(12, 2)]),
            ("1>2 > 2>0", &[(12, 2)]),
            ("0>1 1>0", &[]),
            ("1>0 0> 1>0", &[(11, 1), (0, 1)]),
        ] {
            assert_eq!(earlier_keys(moves), expected, "{moves}");
        }
    }
}
