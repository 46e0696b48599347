//! Sums up a table's rows in any order and in little memory. A first reading finds the buckets of keys that differ,
//! and a second one the keys in those.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

const BUCKETS: usize = 1 << 16;
/// What a key costs in a map, beside its bytes.
const ENTRY_BYTES: u64 = 100;
/// For the keys of both sides together.
const MOST_KEY_BYTES: u64 = 48 << 20;

pub trait Digest: Send {
    /// Without a key, the row is its own.
    fn add(&mut self, key: Option<&[u8]>, row: &[u8]);
}

/// Hashes are added, so equal rows do not cancel each other out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Sum {
    pub rows: u64,
    hashes: u64,
}

impl Sum {
    fn add(&mut self, row: &[u8]) {
        self.rows += 1;
        self.hashes = self.hashes.wrapping_add(XxHash3_64::oneshot(row));
    }
}

fn bucket_of(key: &[u8]) -> usize {
    XxHash3_64::oneshot_with_seed(1, key) as usize % BUCKETS
}

pub struct Buckets {
    sums: Vec<Sum>,
    /// The memory that each one's keys would take.
    key_bytes: Vec<u64>,
}

/// The buckets to look into.
pub struct Suspects {
    is_chosen: Vec<bool>,
    /// More differ than there is memory for.
    pub has_more: bool,
}

impl Default for Buckets {
    fn default() -> Self {
        Self { sums: vec![Sum::default(); BUCKETS], key_bytes: vec![0; BUCKETS] }
    }
}

impl Digest for Buckets {
    fn add(&mut self, key: Option<&[u8]>, row: &[u8]) {
        let bucket = bucket_of(key.unwrap_or(row));
        self.sums[bucket].add(row);
        self.key_bytes[bucket] += key.unwrap_or_default().len() as u64 + ENTRY_BYTES;
    }
}

impl Buckets {
    pub fn rows(&self) -> u64 {
        self.sums.iter().map(|sum| sum.rows).sum()
    }

    /// `None` if all are equal.
    pub fn suspects(&self, other: &Self) -> Option<Suspects> {
        let mut suspects = Suspects { is_chosen: vec![false; BUCKETS], has_more: false };
        let mut bytes = 0;
        for bucket in (0..BUCKETS).filter(|&bucket| self.sums[bucket] != other.sums[bucket]) {
            if bytes > MOST_KEY_BYTES {
                suspects.has_more = true;
                break;
            }
            suspects.is_chosen[bucket] = true;
            bytes += self.key_bytes[bucket] + other.key_bytes[bucket];
        }
        (bytes > 0).then_some(suspects)
    }
}

pub struct Keys<'a> {
    suspects: &'a Suspects,
    /// A row without a key is under its hash.
    pub sums: BTreeMap<Vec<u8>, Sum>,
}

impl<'a> Keys<'a> {
    pub fn new(suspects: &'a Suspects) -> Self {
        Self { suspects, sums: BTreeMap::new() }
    }
}

impl Digest for Keys<'_> {
    fn add(&mut self, key: Option<&[u8]>, row: &[u8]) {
        if self.suspects.is_chosen[bucket_of(key.unwrap_or(row))] {
            let key = key.map_or_else(|| XxHash3_64::oneshot(row).to_le_bytes().to_vec(), <[u8]>::to_vec);
            self.sums.entry(key).or_default().add(row);
        }
    }
}
