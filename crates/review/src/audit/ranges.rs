//! A compact set of leaf indices.

use std::collections::BTreeMap;
use std::ops::Range;

/// A set of leaf indices. It stays small, since they come nearly in order.
#[derive(Debug, Default)]
pub(super) struct Ranges {
    /// The end of each range, by its start. No two of them touch.
    ends: BTreeMap<u64, u64>,
}

impl Ranges {
    pub fn contains(&self, index: u64) -> bool {
        self.ends.range(..=index).next_back().is_some_and(|(_, end)| index < *end)
    }

    /// Adds `index`, and says whether it is new.
    pub fn insert(&mut self, index: u64) -> bool {
        let Some(next) = index.checked_add(1).filter(|_| !self.contains(index)) else {
            return false;
        };
        let end = self.ends.remove(&next).unwrap_or(next);
        match self.ends.range_mut(..index).next_back().filter(|(_, end)| **end == index) {
            Some((_, earlier)) => *earlier = end,
            None => _ = self.ends.insert(index, end),
        }
        true
    }

    /// The parts of `span` that are not in the set.
    pub fn gaps(&self, span: &Range<u64>) -> Vec<Range<u64>> {
        let starts = [span.start].into_iter().chain(self.ends.values().copied());
        let ends = self.ends.keys().copied().chain([span.end]);
        let truncate = |(start, end): (u64, u64)| start.max(span.start)..end.min(span.end);
        starts.zip(ends).map(truncate).filter(|gap| !gap.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gaps_are_what_was_not_inserted_in_whatever_order() {
        let mut ranges = Ranges::default();
        for index in [7, 3, 5, 4, 1, 12, 8] {
            assert!(ranges.insert(index));
        }
        assert!(!ranges.insert(4) && !ranges.insert(u64::MAX));
        assert_eq!(ranges.gaps(&(0..11)), [0..1, 2..3, 6..7, 9..11]);
        assert_eq!(ranges.gaps(&(4..14)), [6..7, 9..12, 13..14]);
        assert_eq!(ranges.gaps(&(3..6)), []);
    }
}
