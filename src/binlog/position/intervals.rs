//! A set of numbers, kept as ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The ranges are in order, not empty, and neither overlap nor touch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Intervals(Vec<Range<u64>>);

impl Intervals {
    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|known| known.end < range.start);
        let end = self.0.partition_point(|known| known.start <= range.end);
        if first == end {
            return self.0.insert(first, range);
        }
        self.0[first] = range.start.min(self.0[first].start)..range.end.max(self.0[end - 1].end);
        self.0.drain(first + 1..end);
    }

    /// The range that holds this number.
    fn around(&self, number: u64) -> Option<&Range<u64>> {
        self.0.get(self.0.partition_point(|known| known.end <= number)).filter(|known| known.start <= number)
    }

    pub fn contains(&self, number: u64) -> bool {
        self.around(number).is_some()
    }

    /// The least number of `other` that is not in this set.
    pub fn first_missing(&self, other: &Self) -> Option<u64> {
        other.ranges().find_map(|wanted| match self.around(wanted.start) {
            None => Some(wanted.start),
            Some(known) => (known.end < wanted.end).then_some(known.end),
        })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn intervals_agree_with_a_plain_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sample = || {
            let mut intervals = Intervals::default();
            let mut plain = BTreeSet::new();
            for _ in 0..random.u8(..8) {
                let start = random.u64(..30);
                let range = start..start + random.u64(..6);
                plain.extend(range.clone());
                intervals.insert(range);
            }
            (intervals, plain)
        };
        for _ in 0..2000 {
            let (ours, plain) = sample();
            let (other, other_plain) = sample();
            assert!(ours.0.windows(2).all(|pair| pair[0].end < pair[1].start));
            assert!((0..40).all(|number| ours.contains(number) == plain.contains(&number)));
            assert_eq!(ours.first_missing(&other), other_plain.difference(&plain).next().copied());
        }
    }
}
