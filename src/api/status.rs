//! What the operator reports. Status is also the backup from which a queue is built.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ConditionType, Failure, Failures, conditions, is_default};
use crate::shards::Items;
use crate::shards::listing::StoredList;
use crate::shards::{IdSet, ShardId};

/// How far the run has come.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The `metadata.generation` that this status answers; -1 until the operator has seen the run.
    pub observed_generation: i64,
    /// The run's state in one word.
    pub phase: Phase,
    /// Completed shards out of all.
    pub progress: String,
    /// Shards by state.
    pub shards: Counts,
    /// Exactly the shards that completed, such as `0-16,18-127`.
    #[serde(skip_serializing_if = "is_default")]
    pub completed_shards: IdSet,
    /// Exactly the shards that ran out of attempts and have not been rerun or skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_shards: IdSet,
    /// Exactly the shards that were skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_shards: IdSet,
    /// What `shards.discover` listed, up to 10,000 items and 256 KiB. Shard 0 is the first. For
    /// `shards.range.discover`, the bounds.
    #[schemars(with = "Option<Vec<String>>")]
    pub discovered_items: Option<Items>,
    /// A longer list, or one in batches, which is in the store.
    pub stored_list: Option<StoredList>,
    /// Failed shards and hooks, grouped by cause.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Failures,
    /// The shards, or the hook, that have failed an attempt and have another to come.
    pub retrying: Option<Retrying>,
    /// How many attempts of shards have been charged as failures, since the start or the latest rerun.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_attempts: u64,
    /// The sums of what completed shards reported.
    #[serde(skip_serializing_if = "is_default")]
    pub totals: BTreeMap<String, i64>,
    /// Totals that are left out because they overflowed or were not integers; `*` when there were over 32 names.
    #[serde(skip_serializing_if = "is_default")]
    pub inexact_totals: Vec<String>,
    /// The 16 attempts that have been running longest.
    #[serde(skip_serializing_if = "is_default")]
    pub running: Vec<RunningShard>,
    /// The 5 completed shards that took longest.
    #[serde(skip_serializing_if = "is_default")]
    pub slowest: Vec<SlowShard>,
    /// The reruns that have been acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub reruns: Vec<RequestRecord>,
    /// The skips that have been acted on.
    #[serde(skip_serializing_if = "is_default")]
    pub skips: Vec<RequestRecord>,
    /// `Succeeded` or `Failed` for each hook that has ended, and for `discover`.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: BTreeMap<String, HookOutcome>,
    /// Progress over time, as up to 32 pairs of seconds since the start and shards that had ended: `0:0 2:40 4:90`.
    #[serde(skip_serializing_if = "is_default")]
    pub timeline: String,
    /// The worker pods.
    pub workers: WorkerCounts,
    /// What was read of the task's image, if the template has no `command`.
    pub image: Option<PinnedImage>,
    /// The operator's bookmark in ZooKeeper, and an open queue's ways in.
    pub queue: QueueStatus,
    /// When the first queue was built.
    pub start_time: Option<Time>,
    /// When the run succeeded or failed.
    pub completion_time: Option<Time>,
    /// From the start to the end, such as `12m 5s`.
    pub duration: Option<String>,
    /// How long it has waited for a person: suspended, or failed until its rerun. `duration` leaves this out.
    #[serde(skip_serializing_if = "is_default")]
    pub waited_seconds: i64,
    /// When the last shard will end at the pace so far.
    pub estimated_completion_time: Option<Time>,
    /// `Complete`, `Failed`, `Finished`, `Ready`, `Reconciling`, `Stalled`, `Blocked`, `Suspended`, `Late`, and for an
    /// open queue `ItemsLost` and `InvalidNodes`.
    pub conditions: Vec<Condition>,
}

/// Where a run stands. It is derived from status, and not stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunState {
    /// It has had no queue yet: it is new, held, suspended or invalid.
    NotStarted,
    Running(Stage),
    /// It has failed, and `onFailure` has yet to end.
    Failing(RunFailure),
    Succeeded,
    Failed(RunFailure),
}

impl Status {
    pub fn state(&self) -> RunState {
        match (self.is_finished(), self.queue.failure) {
            (true, None) => RunState::Succeeded,
            (true, Some(failure)) => RunState::Failed(failure),
            (false, Some(failure)) => RunState::Failing(failure),
            (false, None) if self.start_time.is_none() => RunState::NotStarted,
            (false, None) => RunState::Running(self.queue.stage),
        }
    }

    /// How many shards `discover` has listed, once it has.
    pub fn listed_count(&self) -> Option<u64> {
        let in_status = self.discovered_items.as_ref().map(Items::count);
        in_status.or(self.stored_list.as_ref().map(|list| list.shards))
    }

    /// Its `discover` has failed. That cannot be edited, and no shard has run.
    pub fn has_failed_to_list(&self) -> bool {
        Stage::Discover.hook().and_then(|hook| self.hooks.get(hook)) == Some(&HookOutcome::Failed)
    }

    /// From its start to its end, less the waits for a person. `None` until it has ended.
    pub fn worked_seconds(&self) -> Option<i64> {
        let whole = self.completion_time.as_ref()?.0.as_second() - self.start_time.as_ref()?.0.as_second();
        Some((whole - self.waited_seconds).max(0))
    }

    pub fn has_succeeded(&self) -> bool {
        self.state() == RunState::Succeeded
    }

    /// It has succeeded, and has no tolerated failure that a rerun could take up.
    pub fn is_final(&self) -> bool {
        self.has_succeeded() && self.failed_shards.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.completion_time.is_some()
    }

    /// Whether it has reached `pauseAfter`.
    pub fn is_paused(&self) -> bool {
        self.holds(ConditionType::Suspended).is_some_and(|it| it.reason == "PausedAfter")
    }

    pub fn condition(&self, kind: ConditionType) -> Option<&Condition> {
        conditions::find(&self.conditions, kind)
    }

    /// The condition, if it is true.
    pub fn holds(&self, kind: ConditionType) -> Option<&Condition> {
        conditions::holding(&self.conditions, kind)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Suspended,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    /// The split's shards, or those of `only`. The sum of the other counts.
    pub total: u64,
    pub completed: u64,
    pub failed: u64,
    pub skipped: u64,
    pub running: u64,
    /// Not started, or waiting for another attempt.
    pub pending: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunningShard {
    pub shard: ShardId,
    pub attempt: u32,
    pub worker: String,
    pub start_time: Time,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retrying {
    /// How many. They are also counted as pending or running.
    pub count: u64,
    /// The run's latest failed attempt.
    pub last_failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlowShard {
    pub shard: ShardId,
    pub milliseconds: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestRecord {
    pub id: String,
    /// How many shards it applied to.
    pub count: u64,
    pub time: Time,
    /// The user who asked, or else the field manager that wrote the entry.
    pub by: Option<String>,
    /// A skip's reason.
    pub reason: Option<String>,
    /// Which of the named shards it did not apply to, or why it was rejected.
    pub message: Option<String>,
    /// The entry is malformed, so nothing was done. It is acted on once it is mended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum HookOutcome {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerCounts {
    /// Pods asked for.
    pub replicas: u32,
    /// Workers that have joined the queue.
    pub ready: u32,
    /// Selects the pods, as in `kubectl logs -l`.
    pub selector: String,
    /// How often the init containers of the present pods have failed.
    #[serde(skip_serializing_if = "is_default")]
    pub init_failures: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PinnedImage {
    /// The revision of the template that it was read for.
    pub revision: String,
    /// The image that the pods run, with the digest that was read.
    pub image: String,
    /// What the image starts, by CPU architecture.
    pub commands: BTreeMap<String, ImageCommand>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImageCommand {
    /// Its ENTRYPOINT.
    pub entrypoint: Vec<String>,
    /// Its CMD, which the container's `args` replace.
    pub cmd: Vec<String>,
}

impl ImageCommand {
    /// The command as a template would have it. The kubelet expands `$(NAME)` in `args`, and not in an image's words.
    pub fn with_args(&self, args: &[String]) -> Vec<String> {
        let escaped = |words: &[String]| words.iter().map(|word| word.replace('$', "$$")).collect::<Vec<_>>();
        let rest = if args.is_empty() { escaped(&self.cmd) } else { args.to_vec() };
        [escaped(&self.entrypoint), rest].concat()
    }

    /// The one for this machine's CPU. Any other will do for an image that runs under emulation.
    pub fn for_this_machine(commands: &BTreeMap<String, Self>) -> Option<&Self> {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        commands.get(architecture).or(commands.values().next())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueStatus {
    /// Rises with each queue that is built. It is the high bits of the fencing token.
    pub generation: u64,
    /// The queue's znode, while there is one.
    pub tree: Option<String>,
    /// What the queue holds: a hook, or the shards.
    pub stage: Stage,
    /// The last batch of results that this status includes.
    pub folded: u64,
    /// The queue replaces one that was lost.
    #[serde(skip_serializing_if = "is_default")]
    pub rebuilt: bool,
    /// A shard has exited with one of `retry.abortExitCodes`.
    #[serde(skip_serializing_if = "is_default")]
    pub aborted: bool,
    /// When the run started, or was last rerun or resumed. `deadline` counts from here. Not set while it is suspended.
    pub since: Option<MicroTime>,
    /// When the queue was built.
    pub build_time: Option<Time>,
    /// Why the run has failed, or will have once `onFailure` has run.
    pub failure: Option<RunFailure>,
    /// Where an open queue's producers post items.
    pub url: Option<String>,
    /// The znode that its Curator producers put into.
    pub intake_path: Option<String>,
    /// How many items it has accepted.
    pub accepted: Option<u64>,
    /// It is closed, and `accepted` is final.
    #[serde(skip_serializing_if = "is_default")]
    pub closed: bool,
    /// When ZooKeeper was last found to have lost items.
    pub loss_time: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Stage {
    Before,
    Discover,
    #[default]
    Shards,
    After,
    OnFailure,
}

impl Stage {
    /// The hook's name in the spec.
    pub fn hook(self) -> Option<&'static str> {
        match self {
            Self::Before => Some("before"),
            Self::Discover => Some("discover"),
            Self::Shards => None,
            Self::After => Some("after"),
            Self::OnFailure => Some("onFailure"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum RunFailure {
    ShardsFailed,
    MaxFailedShardsExceeded,
    MaxFailedAttemptsExceeded,
    Aborted,
    DeadlineExceeded,
    HookFailed,
}
