//! What the znodes hold, as JSON. Released formats must stay readable: add fields with defaults only.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Results;
use super::allowance::{Allowance, Usage};
use super::credit::Credit;
use super::layout::PendingRetry;
use crate::api::{Failure, MAX_FAILED_OR_RETRYING, OnEviction, RequestRecord, Stage, is_default};
use crate::clock::Millis;
use crate::shards::assignment::Assignment;
use crate::shards::listing::ListSettings;
use crate::shards::{IdSet, ShardId, Split};

pub const FORMAT: u32 = 1;

/// What never changes in a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub name: String,
    pub namespace: String,
    pub stage: Stage,
    pub split: Split,
    pub business_date: Option<String>,
    pub previous_business_date: Option<String>,
    pub scheduled_time: Option<String>,
    pub previous_scheduled_time: Option<String>,
    /// The run's totals and its failed shards, which the hooks are told.
    pub totals: BTreeMap<String, i64>,
    pub failed_shards: IdSet,
    #[serde(default, skip_serializing_if = "is_default")]
    pub list: ListSettings,
    /// The run's, for the store.
    #[serde(default)]
    pub uid: String,
    /// In a hook's queue. Their results do not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped_shards: IdSet,
    /// Those of the run's dependencies, as JSON by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstream_totals: Option<String>,
    /// These shards start first, in this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Vec<ShardId>,
}

/// The total that counts a run's results. It tells `after` how many to wait for.
pub const RESULTS_TOTAL: &str = "storedResults";

impl Plan {
    pub fn result_count(&self) -> u64 {
        self.totals.get(RESULTS_TOTAL).map_or(0, |count| count.unsigned_abs())
    }
}

/// What the operator tells the workers. Every step checks this node's version, so a change holds from the instant it
/// is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Control {
    /// The `metadata.generation` that this was made from.
    pub spec_generation: i64,
    pub mode: Mode,
    /// Only pods of this template revision may start shards.
    pub revision: String,
    /// Pods that start no more, so that they can be removed.
    pub retired: BTreeSet<String>,
    /// Fixed shares wait a while for this many workers.
    pub expected_workers: u32,
    /// The pod that is to run every shard, if it turns up.
    pub chosen: Option<String>,
    /// What to run, in a hook's queue.
    pub hook: Option<Vec<String>>,
    pub settings: Settings,
    /// Pods that the kubelet has lately stopped, by name. An attempt that was running there may be the cause.
    #[serde(default, skip_serializing_if = "is_default")]
    pub killed_pods: BTreeMap<String, PodKill>,
    /// When the kubelet will kill each pod that was deleted with less than its own grace period.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_deadlines: BTreeMap<String, Millis>,
    /// An attempt is stopped if one of these names its shard, and was not yet here when the attempt started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarts: Vec<Restart>,
    /// Set if the run names limits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allowance: Option<Allowance>,
    /// From `workers.rate`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_rate: Option<Credit>,
}

impl Control {
    /// Whether starts are counted, for a limit or a rate.
    pub fn is_metered(&self) -> bool {
        self.allowance.is_some() || self.own_rate.is_some()
    }

    /// Each start is paid from all of these.
    pub fn credits(&self) -> impl Iterator<Item = &Credit> {
        self.allowance.iter().flat_map(|allowance| allowance.credits.values()).chain(&self.own_rate)
    }

    /// Whether an attempt of `shard` that started under `earlier` is to be stopped and queued again.
    pub fn restarts_since(&self, earlier: &Self, shard: ShardId) -> bool {
        self.restarts.iter().any(|restart| restart.shards.contains(shard) && !earlier.restarts.contains(restart))
    }
}

/// A request of `batchrun restart`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restart {
    pub id: String,
    pub shards: IdSet,
}

/// Why the kubelet stopped a pod or its task container, when nobody had asked for that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodKill {
    pub failure: Failure,
    /// The pod passed a limit of its own. Otherwise its node or a sidecar may be at fault.
    pub is_own_fault: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// Built, but status may not name it yet.
    Unopened,
    Open,
    /// Running attempts go on, and no other starts.
    Paused,
    /// Running attempts are stopped.
    Stopped,
    /// Its last batch is sealed. The mode never changes again.
    Ended,
}

impl Mode {
    pub fn is_live(self) -> bool {
        !matches!(self, Self::Unopened | Self::Ended)
    }
}

/// The part of the spec that reaches workers without replacing their pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub params: BTreeMap<String, String>,
    /// `None` is one per CPU.
    pub slots: Option<u32>,
    pub assignment: Assignment,
    /// What fixed shares hash, and ElasticJob's `jobName`.
    pub job_name: String,
    pub elastic_job: Option<ElasticJobSettings>,
    pub max_attempts: u32,
    pub backoff: Millis,
    pub max_backoff: Millis,
    pub fatal_exit_codes: Vec<i32>,
    pub shard_timeout: Option<Millis>,
    pub max_failed: u64,
    pub output_as_message: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_timeout: Option<Millis>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_eviction: OnEviction,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_exit_codes: Vec<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub abort_exit_codes: Vec<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_failed_attempts: Option<u64>,
    /// How many times a shard's memory can be raised.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memory_steps: u8,
    /// From `pauseAfter`: no shard starts from this ID on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause_at: Option<ShardId>,
}

impl Settings {
    pub fn is_held_back(&self, shard: ShardId) -> bool {
        self.pause_at.is_some_and(|bound| shard >= bound)
    }

    /// Those of `shards` that `pauseAfter` lets start.
    pub fn released(&self, shards: IdSet) -> IdSet {
        match self.pause_at {
            Some(bound) => shards.intersection(&IdSet::from(0..bound)),
            None => shards,
        }
    }
}

/// A worker with more memory than the others, which runs one shard and no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LargeWorker {
    pub shard: ShardId,
    /// How many times the memory has been raised, from 1.
    pub step: u8,
}

impl LargeWorker {
    /// The one that `retry` waits for. `None` if it is for the ordinary workers.
    pub fn for_retry(retry: &PendingRetry, settings: &Settings) -> Option<Self> {
        let step = retry.memory_step.min(settings.memory_steps);
        (step > 0).then_some(Self { shard: retry.shard, step })
    }
}

impl fmt::Display for LargeWorker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.shard, self.step)
    }
}

impl FromStr for LargeWorker {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('-');
        let parsed =
            parts.and_then(|(shard, step)| Some(Self { shard: shard.parse().ok()?, step: step.parse().ok()? }));
        parsed.ok_or("write SHARD-STEP")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ElasticJobSettings {
    pub job_parameter: String,
    pub item_parameters: BTreeMap<ShardId, String>,
}

/// Counts the shards in trouble. Every start checks its version, and idle workers watch it, so it is also rewritten
/// whenever work appears.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FailureCounters {
    pub failed: u64,
    /// Shards that have a pending retry, or are running from one.
    pub retrying: u64,
    /// Those of `retrying` that were only interrupted, and have never failed. An agent of 0.1.0 resets this to 0,
    /// which can only make the failure budget stricter.
    #[serde(skip_serializing_if = "is_default")]
    pub interrupted: u64,
    /// The latest failed attempt, so that status can say why shards are waiting.
    #[serde(skip_serializing_if = "is_default")]
    pub last_failure: Option<Failure>,
    /// Failed attempts so far.
    pub failures: u64,
    /// The highest token of an attempt that did not complete.
    pub last_token: u64,
    /// A worker has seen a later state of this queue than ZooKeeper now has.
    pub rolled_back: bool,
    /// A shard has exited with a code that ends the run.
    #[serde(skip_serializing_if = "is_default")]
    pub aborted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
}

impl FailureCounters {
    /// Whether anything may still start. Nothing may once more has failed than the run allows.
    pub fn admits_retries(&self, settings: &Settings) -> bool {
        let has_attempts_left = settings.max_failed_attempts.is_none_or(|most| self.failures <= most);
        !self.rolled_back && !self.aborted && has_attempts_left && self.failed <= settings.max_failed
    }

    /// Shards that have failed an attempt and have another to come.
    pub fn failing(&self) -> u64 {
        self.retrying.saturating_sub(self.interrupted)
    }

    /// A shard that waits for a retry may yet fail, so it counts against `maxFailedShards` here. Otherwise a broken
    /// task would touch every shard before the first had run out of attempts.
    pub fn admits_new_shards(&self, settings: &Settings) -> bool {
        let is_within_budget = self.failed.saturating_add(self.failing()) <= settings.max_failed;
        let fits_in_status = self.failed.saturating_add(self.retrying) < MAX_FAILED_OR_RETRYING;
        self.admits_retries(settings) && is_within_budget && fits_in_status
    }

    /// Counts a shard that has been given a pending retry.
    pub fn add_retry(&mut self, retry: &PendingRetry) {
        self.retrying = self.retrying.saturating_add(1);
        if retry.avoid.is_empty() {
            self.interrupted = self.interrupted.saturating_add(1);
        }
    }

    /// Undoes `add_retry`. `avoid` marks the pods where the shard has failed, so it is empty if it never has.
    pub fn remove_retry(&mut self, avoid: &[u16]) {
        self.retrying = self.retrying.saturating_sub(1);
        if avoid.is_empty() {
            self.interrupted = self.interrupted.saturating_sub(1);
        }
    }
}

/// Where workers fetch shards and leave results. All results merge here, so it stays small with no operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    pub pending: IdSet,
    pub results: Results,
    /// Completions left here so far.
    pub completions: u64,
    /// In an open queue: the items from this ID on are pending too, although no write has said so yet.
    #[serde(skip_serializing_if = "is_default")]
    pub admitted: Option<ShardId>,
}

impl Board {
    /// Makes the items up to `next` pending. Every reader does this first, so a put needs no write to the board. `next`
    /// must have been read at the same instant as the board.
    pub fn admit(&mut self, next: ShardId) {
        if let Some(admitted) = &mut self.admitted {
            self.pending.insert_range(*admitted..next);
            *admitted = next.max(*admitted);
        }
    }
}

/// What one worker holds. It outlives the worker, and only the worker rewrites it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub revision: String,
    pub slots: u32,
    pub running: Vec<Attempt>,
    /// Shards that it has reserved and not started.
    #[serde(skip_serializing_if = "is_default")]
    pub block: IdSet,
    /// Results that are recorded, and not yet on the board.
    #[serde(skip_serializing_if = "is_default")]
    pub results: Results,
    /// Its pod is being stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub draining: bool,
    /// Its HTTP server is not up, or its tasks are being stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub unready: bool,
    /// Its last attempts all failed.
    #[serde(rename = "ailing", skip_serializing_if = "is_default")]
    pub keeps_failing: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub trouble: Option<WorkerFault>,
    #[serde(skip_serializing_if = "is_default")]
    pub large: Option<LargeWorker>,
}

impl Claim {
    /// Whether control and its own state let this worker be counted on for more shards.
    pub fn is_on_duty(&self, pod: &str, control: &Control) -> bool {
        self.revision == control.revision && !control.retired.contains(pod) && !self.draining && self.trouble.is_none()
    }

    pub fn free_slots(&self) -> usize {
        let is_reserved = self.running.iter().any(|attempt| attempt.alone);
        if is_reserved { 0 } else { (self.slots as usize).saturating_sub(self.running.len()) }
    }
}

/// Why a worker cannot run anything. It is no shard's fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum WorkerFault {
    #[error("{0}")]
    CommandNotFound(String),
    #[error("{0}")]
    ServerNotReady(String),
    #[error("it waits for the store: {0}")]
    StoreUnavailable(String),
}

/// A running attempt in a claim, or the next one in a pending retry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub shard: ShardId,
    /// From 1. An attempt that is not charged is repeated under the same number.
    pub number: u32,
    /// The fencing token. It is higher than that of any earlier attempt of the shard.
    pub token: u64,
    pub started: Millis,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpoint: Option<String>,
    /// It came from a pending retry, so [`FailureCounters::retrying`] counts it.
    #[serde(skip_serializing_if = "is_default")]
    pub retried: bool,
    /// [`Usage::running`] counts it.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: bool,
    /// It may have killed a worker, so no other attempt runs beside it.
    #[serde(skip_serializing_if = "is_default")]
    pub alone: bool,
    /// The marks of the pods where the shard failed most recently.
    #[serde(skip_serializing_if = "is_default")]
    pub avoid: Vec<u16>,
    /// The latest shutdowns of pods that interrupted it. They are free unless [`Control::killed_pods`] comes to name
    /// one.
    #[serde(skip_serializing_if = "is_default")]
    pub shutdowns: Vec<Shutdown>,
    /// How often the kubelet has killed its pod for a cause that may have been the node's.
    #[serde(skip_serializing_if = "is_default")]
    pub kills: u32,
    /// How many times its memory has been raised.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_step: u8,
    /// An open queue's payload, fetched once the claim is committed.
    #[serde(skip)]
    pub item: Option<Vec<u8>>,
}

/// A pod's shutdown, as an attempt that it interrupted remembers it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shutdown {
    pub pod: String,
    /// No other attempt can have been running there.
    pub was_alone: bool,
}

/// Changes on their way from the queue into status. Status records the number, so each is folded in once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub number: u64,
    pub results: Results,
    pub requests: Vec<HandledRequest>,
    /// The queue ends with this batch.
    pub last: bool,
}

/// A rerun or skip, resolved to the shards that it moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandledRequest {
    pub kind: RequestKind,
    pub shards: IdSet,
    pub record: RequestRecord,
    /// When it gave the run a fresh start, if it did.
    pub restart: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RequestKind {
    Rerun,
    Skip,
}
