//! `order: LongestFirst`: which shards start ahead of their turn. Pure.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::clock::Millis;
use crate::shards::{ShardId, Split};

/// Each shard that starts out of turn leaves a gap in the ranges of IDs that the queue and status keep.
pub const MAX_AHEAD: usize = 2048;
/// A shorter shard makes no run late, and is quicker to take in a block.
const SHORTEST: Millis = 20;

/// How long a shard of an earlier run took.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timed {
    pub length: Millis,
    pub shard: ShardId,
    pub item: Option<String>,
}

/// The longest of those that were added.
#[derive(Clone, Debug, Default)]
pub struct Longest(BinaryHeap<Reverse<Timed>>);

impl Longest {
    pub fn add(&mut self, timed: Timed) {
        if timed.length < SHORTEST {
            return;
        }
        self.0.push(Reverse(timed));
        if self.0.len() > MAX_AHEAD {
            self.0.pop();
        }
    }

    /// Their IDs in `split`, longest first. An item is found by its text, since a list shifts from run to run.
    pub fn ids_in(&self, split: &Split) -> Vec<ShardId> {
        let by_item: Option<HashMap<&str, ShardId>> = match split {
            Split::Items(items) if !self.0.is_empty() => Some(items.iter().zip(0..).collect()),
            _ => None,
        };
        let id_of = |Reverse(timed): Reverse<Timed>| match (&by_item, timed.item) {
            (Some(by_item), Some(item)) => by_item.get(item.as_str()).copied(),
            _ => Some(timed.shard).filter(|shard| *shard < split.count()),
        };
        let mut seen = HashSet::new();
        self.0.clone().into_sorted_vec().into_iter().filter_map(id_of).filter(|shard| seen.insert(*shard)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longest(times: impl IntoIterator<Item = (Millis, &'static str)>) -> Longest {
        let mut longest = Longest::default();
        for (shard, (length, item)) in (0..).zip(times) {
            longest.add(Timed { length, shard, item: Some(item.into()) });
        }
        longest
    }

    #[test]
    fn shards_are_found_by_their_id_and_items_by_their_text() {
        let longest = longest([(100, "a"), (900, "b"), (1, "c"), (500, "gone")]);
        assert_eq!(longest.ids_in(&Split::Buckets(3)), [1, 0]);
        assert_eq!(longest.ids_in(&Split::Items(["new", "c", "a", "b"].into_iter().collect())), [3, 2]);
    }

    #[test]
    fn only_the_longest_of_many_are_kept() {
        let ids = longest((0..10_000).map(|length| (length, ""))).ids_in(&Split::Buckets(10_000));
        assert_eq!((ids.len(), ids[0], ids[MAX_AHEAD - 1]), (MAX_AHEAD, 9999, 7952));
    }
}
