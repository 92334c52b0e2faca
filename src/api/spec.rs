//! What users write. The comments here become the CRD's descriptions and `docs/reference.md`.

// Clippy takes printer columns of the same type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Lenient, Status};
use crate::shards::Items;
use crate::shards::assignment::Assignment;
use crate::shards::listing::ListFormat;

/// Most shards that may be failed or waiting for a retry at once. It is what keeps status small.
pub const MAX_FAILED_OR_RETRYING: u64 = 10_000;
pub const MAX_SLOTS: u32 = 128;

/// How a batch job is split, what runs each shard, and what to do about failures.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "batchrun.dev", version = "v1alpha1", kind = "BatchRun", shortname = "br", namespaced)]
#[kube(category = "all", selectable = ".status.phase")]
#[kube(status = "Status", doc = "A batch job, split into shards that worker pods take from a queue.")]
#[kube(scale(
    spec_replicas_path = ".spec.workers.max",
    status_replicas_path = ".status.workers.replicas",
    label_selector_path = ".status.workers.selector"
))]
#[kube(
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.shards.running"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.shards.failed"),
    printcolumn(name = "Workers", type_ = "integer", json_path = ".status.workers.ready"),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Date", type_ = "string", json_path = ".spec.businessDate", priority = 1),
    printcolumn(name = "Duration", type_ = "string", json_path = ".status.duration", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BatchRunSpec {
    /// How the work is split: exactly one of `buckets`, `range`, `windows`, `items`, `discover` and `queue`.
    /// Immutable.
    #[serde(default)]
    pub shards: Shards,
    /// `YYYY-MM-DD`, handed to every attempt. Immutable.
    pub business_date: Option<String>,
    /// `YYYY-MM-DD`, handed to every attempt. Immutable.
    pub previous_business_date: Option<String>,
    /// An RFC 3339 time, handed to every attempt. Immutable.
    pub scheduled_time: Option<String>,
    /// The RFC 3339 time of the firing before `scheduledTime` that was not skipped. Immutable.
    pub previous_scheduled_time: Option<String>,
    /// Strings for the task, 32 KiB in all. An edit reaches attempts that start later.
    pub params: Option<BTreeMap<String, String>>,
    /// Runs in this namespace that must succeed before this one starts. Tasks get their totals.
    pub depends_on: Option<Vec<RunDependency>>,
    /// The workers' pod template. With no `command`, the task is the image's own. An edit replaces the pods, and
    /// completed shards stay completed.
    #[schemars(with = "PodTemplateSpec")]
    pub template: Lenient<PodTemplateSpec>,
    /// The container that runs the task. Required when the template has several.
    pub task_container: Option<String>,
    /// How many shards run at once, and where.
    #[serde(default)]
    pub workers: Workers,
    /// Up to 8 BatchLimits in this namespace. An attempt starts only when each has room. A missing one holds the run.
    pub limits: Option<Vec<String>>,
    /// Under a limit, a higher one goes first and equals share evenly. 0 by default.
    pub priority: Option<i32>,
    /// Only so many of the lowest shards may start. Then the run is `Suspended` until this is raised or removed.
    pub pause_after: Option<i64>,
    /// With `LongestFirst`, the shards that took longest in an earlier run start first, so that none of them starts last.
    /// By default, and where the store has no such run, shards start in the order of their IDs.
    pub order: Option<Order>,
    /// The run or schedule whose times `order` goes by. The run's own schedule by default.
    pub order_from: Option<String>,
    /// Makes the command a long-lived server, and each attempt a request to it.
    pub http: Option<Http>,
    /// Also passes ElasticJob's sharding context to the task.
    pub elastic_job: Option<ElasticJob>,
    /// What happens when an attempt fails.
    #[serde(default)]
    pub retry: Retry,
    /// The longest that one attempt may take, such as `15m`.
    pub shard_timeout: Option<String>,
    /// Ends an attempt that has neither printed nor reported for this long.
    pub idle_timeout: Option<String>,
    /// The longest that the run may take from its start, its latest rerun or the end of its latest suspension. Then
    /// tasks are stopped and the run fails; unfinished shards stay pending.
    pub deadline: Option<String>,
    /// An RFC 3339 time. Stops nothing: sets the condition `Late`.
    pub finish_by: Option<String>,
    /// When more shards than this have failed, no other starts and the run fails. Shards that wait for a retry count
    /// too when it comes to starting new ones. 9,999 is the default and the most.
    pub max_failed_shards: Option<i64>,
    /// A count, or a share of the shards such as `"0.5%"`. With no more failed shards than this, `hooks.after` runs and
    /// the run succeeds. They can still be rerun.
    pub tolerated_failures: Option<IntOrString>,
    /// When more attempts than this have failed, over all shards, tasks are stopped and the run fails. It is a Job's
    /// `backoffLimit`.
    pub max_failed_attempts: Option<i64>,
    /// Deletes the run this long after it has ended, unless Argo CD or Flux tracks it.
    pub ttl_seconds_after_finished: Option<i64>,
    /// Commands that run on one worker, claimed and retried like a shard.
    pub hooks: Option<Hooks>,
    /// Add an entry to run failed shards again. Each `id` is acted on once.
    pub reruns: Option<Vec<Rerun>>,
    /// Add an entry to give up on failed or pending shards, so that the run can succeed. Each `id` is acted on once.
    pub skips: Option<Vec<Skip>>,
    /// Running shards finish, no other starts, and the pods go.
    #[serde(default)]
    pub suspend: bool,
    /// An open queue takes no more items, and the run ends when it has drained. Final.
    #[serde(default)]
    pub closed: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shards {
    /// This many shards, 1 to 10,000,000. The task gets its number.
    pub buckets: Option<i64>,
    /// Half-open ranges of 64-bit integers.
    pub range: Option<Range>,
    /// Half-open windows of time.
    pub windows: Option<Windows>,
    /// A shard for each string, 256 KiB in all.
    #[schemars(with = "Option<Vec<String>>")]
    pub items: Option<Items>,
    /// A command that prints the items, one a line: up to 10,000,000 and 1 GiB. It runs once, after `hooks.before`.
    pub discover: Option<Vec<String>>,
    /// What `discover` prints; `Lines` by default. A row's fields are in `BATCHRUN_FIELD_<name>`.
    pub format: Option<ListFormat>,
    /// Gives each shard so many of the items that `discover` prints, in the file `BATCHRUN_ITEM_FILE`.
    pub batch_size: Option<i64>,
    /// Makes the run an open queue, which producers put items into.
    pub queue: Option<QueueSpec>,
    /// A long list that `batchrun run --items` puts in the store. Only that command sets it.
    pub uploaded: Option<crate::shards::listing::StoredList>,
    /// Runs just these shards of the split, such as `"3,17-20"`.
    pub only: Option<String>,
}

impl Default for Shards {
    fn default() -> Self {
        Self {
            buckets: Some(1),
            range: None,
            windows: None,
            items: None,
            discover: None,
            format: None,
            batch_size: None,
            queue: None,
            uploaded: None,
            only: None,
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueSpec {
    /// A Secret with the producers' `token`. By default the operator makes `NAME-producer`.
    pub producer_secret_name: Option<String>,
    /// Most items that may be waiting or running, 1 to 50,000.
    pub max_backlog: i64,
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self { producer_secret_name: None, max_backlog: 10_000 }
    }
}

impl QueueSpec {
    pub fn secret_name(&self, run: &str) -> String {
        self.producer_secret_name.clone().unwrap_or_else(|| format!("{run}-producer"))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The first number.
    pub from: Option<i64>,
    /// One past the last number.
    pub until: Option<i64>,
    /// In place of `from` and `until`: a command that prints them, as `FROM UNTIL`. It runs once, after `hooks.before`.
    pub discover: Option<Vec<String>>,
    /// Numbers in a shard. The last shard may have fewer.
    pub step: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Windows {
    /// A date, a local time or an RFC 3339 time; or `scheduledTime`, `previousScheduledTime` or `businessDate`, with an
    /// optional length as in `scheduledTime-2h`. A bare length (`-90d`) counts from the start of `businessDate`.
    pub from: String,
    /// Written like `from`. The last window is clipped here.
    pub until: String,
    /// A number and one of `min`, `h`, `d`, `w`, `mo`, `y`. Days and longer follow the zone's calendar.
    pub every: String,
    /// An IANA name, such as `Asia/Shanghai`. Required, but in a schedule, whose own is the default.
    pub time_zone: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    /// Most pods, 0 to 1,000. `kubectl scale` sets it.
    pub max: i64,
    /// Shards at once in one pod, 1 to 128, or `auto` for one per CPU that the container may use.
    pub slots: IntOrString,
    /// With `Pull` a free slot takes the next shard. `Average`, `Odevity` and `Rotate` give each worker a fixed share,
    /// as ElasticJob does. The others give a whole run to one of a schedule's warm workers.
    pub assignment: Assignment,
    /// When a pod is stopped, its tasks may `Finish` within the grace period, which is the default. With `Signal` they
    /// get SIGTERM at once, as in a Job.
    pub on_eviction: Option<OnEviction>,
    /// Most starts of this run's shards, retries included, such as `5/s`, `30/min` or `100/h`.
    pub rate: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnEviction {
    #[default]
    Finish,
    Signal,
}

impl Default for Workers {
    fn default() -> Self {
        Self { max: 4, slots: IntOrString::Int(1), assignment: Assignment::Pull, on_eviction: None, rate: None }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Http {
    /// Where the server listens on loopback. It is also in `BATCHRUN_HTTP_PORT`.
    pub port: i64,
    /// Where attempts are posted. `/` by default.
    pub path: Option<String>,
    /// The server is ready when a GET here answers 2xx. Without it, when the port is open.
    pub readiness_path: Option<String>,
    /// A server that is not ready after this long is restarted. `5m` by default.
    pub startup_timeout: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElasticJob {
    /// The name of the schedule by default, else of the run.
    pub job_name: Option<String>,
    /// Becomes `jobParameter`.
    pub job_parameter: Option<String>,
    /// Each shard's `shardingParameter`, written `0=NFM,1=NFMF`.
    pub item_parameters: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    /// Attempts for each shard, the first included.
    pub max_attempts: i64,
    /// The wait before the second attempt. It doubles each time, with jitter, and holds no slot.
    pub backoff: String,
    /// The longest wait.
    pub max_backoff: String,
    /// Exit codes that fail a shard with no further attempt.
    pub fatal_exit_codes: Vec<i32>,
    /// Exit codes that fail the shard, stop all other tasks, and fail the run.
    pub abort_exit_codes: Option<Vec<i32>>,
    /// Exit codes after which the shard is retried with no attempt charged.
    pub ignored_exit_codes: Option<Vec<i32>>,
    /// Retries a shard that ran out of memory in a larger pod of its own, with no attempt charged.
    pub on_out_of_memory: Option<OnOutOfMemory>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnOutOfMemory {
    /// Each such retry multiplies the task container's memory limit and request by this, 1.1 to 16. 2 by default.
    pub factor: Option<f64>,
    /// The highest limit, such as `16Gi`. Running out of that is charged.
    pub max: String,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            backoff: "10s".into(),
            max_backoff: "5m".into(),
            fatal_exit_codes: Vec::new(),
            abort_exit_codes: None,
            ignored_exit_codes: None,
            on_out_of_memory: None,
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    /// Must succeed before any shard starts.
    pub before: Option<Vec<String>>,
    /// Runs when no shard is pending or failed beyond `toleratedFailures`, gets the totals, and must succeed for the run to.
    pub after: Option<Vec<String>>,
    /// Runs each time the run fails, and gets the failed IDs.
    pub on_failure: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rerun {
    /// Any name that no earlier rerun had, such as a ticket's.
    pub id: String,
    /// `failed`, which is the default, or IDs such as `"17,42"`.
    pub shards: Option<String>,
    /// Who asked. The command line sets it, and only your own user name is admitted. Leave it out in Git.
    pub by: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skip {
    /// Any name that no earlier skip had.
    pub id: String,
    /// IDs such as `"17,42"`, or `failed`.
    pub shards: String,
    /// Why, for the record.
    pub reason: Option<String>,
    /// Who asked. The command line sets it, and only your own user name is admitted. Leave it out in Git.
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunDependency {
    /// The name of a BatchRun.
    pub run: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Order {
    Id,
    LongestFirst,
}
