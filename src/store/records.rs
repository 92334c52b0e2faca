//! What segments hold. Released formats must stay readable: add fields with defaults only.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::api::{Failure, Failures, RequestRecord, Stage, Status, Totals, is_default};
use crate::clock::Millis;
use crate::run::ValidRun;
use crate::shards::{IdSet, ShardId, Split};

pub const MAX_RESULT_BYTES: usize = 64 << 10;

/// What the attempts of one worker in one queue have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    pub run: String,
    /// Empty in a queue that version 0.1.0 built.
    pub uid: String,
    pub business_date: Option<String>,
    pub stage: Stage,
    pub worker: String,
    pub node: String,
    pub image: String,
    pub params: BTreeMap<String, String>,
}

/// One line of a segment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Group<T> {
    pub source: Source,
    pub rows: Vec<T>,
}

/// How an attempt ended, as its worker saw it. A later state sorts higher.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
pub enum Ending {
    /// Its end is not recorded: it is running, or its pod died.
    #[default]
    Started,
    Completed,
    Failed,
    /// It was stopped from outside, at no charge.
    Interrupted,
}

/// An attempt that lasts is recorded twice: once it has started, and when it ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AttemptRecord {
    pub shard: ShardId,
    pub attempt: u32,
    /// It tells the attempts of a shard apart, and puts them in order.
    pub token: u64,
    pub ending: Ending,
    pub start: Millis,
    pub end: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub item: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Totals,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Box<Failure>>,
    #[serde(skip_serializing_if = "is_default")]
    pub result: Option<String>,
}

/// Whole lines of an attempt's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputRecord {
    pub shard: ShardId,
    pub attempt: u32,
    pub token: u64,
    /// From 0 in each attempt.
    pub part: u32,
    pub text: String,
}

/// The operator's copy of what status says, for when the run has been deleted. The latest one holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunRecord {
    pub run: String,
    pub uid: String,
    pub created: Millis,
    pub recorded: Millis,
    pub is_finished: bool,
    pub business_date: Option<String>,
    pub split: Option<Split>,
    pub shards: IdSet,
    pub completed: IdSet,
    pub failed: IdSet,
    pub skipped: IdSet,
    pub failures: Failures,
    pub reruns: Vec<RequestRecord>,
    pub skips: Vec<RequestRecord>,
    /// Who asked for this run to repeat another's work, and why.
    #[serde(default)]
    pub redo: Option<String>,
    /// How long it worked, if it has ended.
    #[serde(default)]
    pub took: Option<Millis>,
}

impl RunRecord {
    pub fn new(run: &ValidRun, created: Millis, status: &Status, now: Millis) -> Self {
        Self {
            run: run.name.clone(),
            uid: run.uid.clone(),
            created,
            recorded: now,
            is_finished: status.is_finished(),
            business_date: run.work.business_date.map(|date| date.to_string()),
            split: Some(run.work.split(status)),
            shards: run.work.selected(status),
            completed: status.completed_shards.clone(),
            failed: status.failed_shards.clone(),
            skipped: status.skipped_shards.clone(),
            failures: status.failures.clone(),
            reruns: status.reruns.clone(),
            redo: run.redo.clone(),
            took: status.worked_seconds().map(|seconds| seconds * crate::clock::SECOND),
            skips: status.skips.clone(),
        }
    }

    pub fn owns(&self, source: &Source) -> bool {
        source.run == self.run && (source.uid == self.uid || source.uid.is_empty())
    }
}
