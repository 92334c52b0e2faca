//! Sets of shard IDs, written as a Kubernetes Job writes its indexes: `1,3-5,7`.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use rangemap::RangeSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type ShardId = u64;

/// Costs time and memory by its number of ranges, not of IDs.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct IdSet(RangeSet<ShardId>);

impl IdSet {
    pub fn len(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: ShardId) -> bool {
        self.0.contains(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = ShardId> + '_ {
        self.0.iter().cloned().flatten()
    }

    pub fn ranges(&self) -> impl Iterator<Item = &Range<ShardId>> {
        self.0.iter()
    }

    pub fn insert(&mut self, id: ShardId) {
        self.insert_range(id..id.saturating_add(1));
    }

    pub fn insert_range(&mut self, range: Range<ShardId>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn remove(&mut self, other: &Self) {
        for range in other.ranges() {
            self.0.remove(range.clone());
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove(other);
        rest
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0).collect())
    }

    /// The `count` lowest IDs.
    pub fn lowest(&self, mut count: u64) -> Self {
        let mut lowest = Self::default();
        for range in self.ranges() {
            if count == 0 {
                break;
            }
            let taken = count.min(range.end - range.start);
            lowest.insert_range(range.start..range.start + taken);
            count -= taken;
        }
        lowest
    }

    /// The lowest IDs that fit in `count` ranges.
    pub fn first_ranges(&self, count: usize) -> Self {
        Self(self.0.iter().take(count).cloned().collect())
    }

    /// For a message: the first few ranges, and `…` if there are more.
    pub fn abridged(&self) -> String {
        const SHOWN: usize = 6;
        // With no space, 17,142 would read as one number.
        let shown = self.first_ranges(SHOWN).to_string().replace(',', ", ");
        format!("{shown}{}", if self.0.len() > SHOWN { ", …" } else { "" })
    }
}

impl From<Range<ShardId>> for IdSet {
    fn from(range: Range<ShardId>) -> Self {
        let mut set = Self::default();
        set.insert_range(range);
        set
    }
}

impl FromIterator<ShardId> for IdSet {
    fn from_iter<I: IntoIterator<Item = ShardId>>(ids: I) -> Self {
        let mut set = Self::default();
        for id in ids {
            set.insert(id);
        }
        set
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            let first = range.start;
            let last = range.end - 1;
            match last - first {
                0 => write!(f, "{comma}{first}")?,
                1 => write!(f, "{comma}{first},{last}")?,
                _ => write!(f, "{comma}{first}-{last}")?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

impl FromStr for IdSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut set = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let refuse = |why: &str| format!("{:?} {why}; write IDs like \"1,3-5,7\"", crate::text::one_line(part, 40));
            // An ID fits an i64, so `last + 1` below cannot overflow.
            let id = |text: &str| text.trim().parse::<i64>().ok().and_then(|id| u64::try_from(id).ok());
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = id(first).zip(id(last)).ok_or_else(|| refuse("is not a shard ID or a range"))?;
            if first > last {
                return Err(refuse("runs backwards"));
            }
            set.insert_range(first..last + 1);
        }
        Ok(set)
    }
}

impl Serialize for IdSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for IdSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for IdSet {
    fn schema_name() -> Cow<'static, str> {
        "IdSet".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}
