//! Outcomes that status does not have yet. Their size follows the number of ranges, not of shards.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::api::{Failures, SlowShard, Totals, is_default};
use crate::clock::Millis;
use crate::shards::listing::StoredList;
use crate::shards::{IdSet, ShardId};
use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub completed: IdSet,
    #[serde(skip_serializing_if = "IdSet::is_empty")]
    pub failed: IdSet,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub failures: Failures,
    #[serde(skip_serializing_if = "Totals::is_empty")]
    pub totals: Totals,
    pub slowest: Vec<SlowShard>,
    /// The last output of some failed shards.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<ShardId, String>,
    /// Some pods that died while running shards.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lost: BTreeSet<String>,
    /// What `discover` listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_list: Option<StoredList>,
    /// One of the failed shards exited with a code that ends the run.
    #[serde(skip_serializing_if = "is_default")]
    pub aborted: bool,
    #[serde(rename = "effort")]
    pub metrics: AttemptMetrics,
}

/// Counts of attempts, for Prometheus.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredMetrics", into = "StoredMetrics")]
pub struct AttemptMetrics {
    /// Attempts that were charged as failures.
    pub failures: u64,
    /// The time that completed attempts took.
    pub milliseconds: u64,
    /// How many completed attempts fell under each of [`Self::BOUNDS`] but no lower one, and how many under none.
    pub histogram: [u64; 9],
}

/// Every step writes the metrics, so they are stored as a short list.
type StoredMetrics = (u64, u64, [u64; 9]);

impl From<StoredMetrics> for AttemptMetrics {
    fn from((failures, milliseconds, histogram): StoredMetrics) -> Self {
        Self { failures, milliseconds, histogram }
    }
}

impl From<AttemptMetrics> for StoredMetrics {
    fn from(metrics: AttemptMetrics) -> Self {
        (metrics.failures, metrics.milliseconds, metrics.histogram)
    }
}

impl AttemptMetrics {
    pub const BOUNDS: [Millis; 8] = [10, 100, 1000, 10_000, 60_000, 300_000, 1_800_000, 7_200_000];

    pub fn count_completion(&mut self, length: Millis) {
        let mut one = Self { milliseconds: length.max(0) as u64, ..Self::default() };
        one.histogram[Self::BOUNDS.partition_point(|bound| *bound < length)] = 1;
        self.add(&one);
    }

    pub fn count_failure(&mut self) {
        self.failures = self.failures.saturating_add(1);
    }

    pub fn completions(&self) -> u64 {
        self.histogram.into_iter().fold(0, u64::saturating_add)
    }

    /// Saturates, because a worker may report any number.
    pub fn add(&mut self, other: &Self) {
        self.failures = self.failures.saturating_add(other.failures);
        self.milliseconds = self.milliseconds.saturating_add(other.milliseconds);
        for (sum, more) in self.histogram.iter_mut().zip(other.histogram) {
            *sum = sum.saturating_add(more);
        }
    }
}

impl Results {
    /// How much of the end of a failed shard's output is kept.
    pub const OUTPUT_BYTES: usize = 4096;
    /// How many outputs a whole run keeps. With their items they fill two thirds of what a Secret can hold.
    pub const OUTPUTS_KEPT: u64 = 128;
    // Results are stored in znodes, so each of their lists has a longest length.
    const OUTPUTS: usize = 16;
    const SLOWEST: usize = 5;
    const LOST: usize = 16;
    const POD_NAME_LENGTH: usize = 63;

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Merges `other` in. The limits apply to it too, since it may be anything that a worker wrote.
    pub fn add(&mut self, other: &Self) {
        self.completed.add(&other.completed);
        self.failed.add(&other.failed);
        for failure in other.failures.iter() {
            self.failures.record(failure.clone());
        }
        self.totals.add(&other.totals);
        self.metrics.add(&other.metrics);
        self.aborted |= other.aborted;
        if self.items.is_none() {
            self.items.clone_from(&other.items);
        }
        if self.stored_list.is_none() {
            self.stored_list.clone_from(&other.stored_list);
        }
        for shard in &other.slowest {
            self.note_duration(shard.clone());
        }
        for (shard, output) in &other.outputs {
            self.keep_output(*shard, output);
        }
        for pod in &other.lost {
            self.note_lost_pod(pod);
        }
    }

    /// Notes how long a shard took, and keeps it if it is among the slowest.
    pub fn note_duration(&mut self, shard: SlowShard) {
        let place = self.slowest.partition_point(|known| known.milliseconds >= shard.milliseconds);
        self.slowest.insert(place, shard);
        self.slowest.truncate(Self::SLOWEST);
    }

    pub fn keep_output(&mut self, shard: ShardId, output: &str) {
        if !output.is_empty() && self.outputs.len() < Self::OUTPUTS {
            // JSON spends six bytes on each control character, so they become spaces.
            let colourless = console::strip_ansi_codes(output);
            let plain = text::tail(&colourless, Self::OUTPUT_BYTES).replace(|c| c < ' ' && c != '\n' && c != '\t', " ");
            self.outputs.insert(shard, plain);
        }
    }

    pub fn note_lost_pod(&mut self, pod: &str) {
        if self.lost.len() < Self::LOST {
            self.lost.insert(text::one_line(pod, Self::POD_NAME_LENGTH));
        }
    }
}
