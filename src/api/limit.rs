//! A BatchLimit, as users write and read it. The comments here become the CRD's descriptions and `docs/reference.md`.

// Clippy takes printer columns of the same type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What all the runs that name this limit may do together. Every field is optional, and can be edited.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "batchrun.dev", version = "v1alpha1", kind = "BatchLimit", shortname = "bl", namespaced)]
#[kube(category = "all")]
#[kube(status = "LimitStatus", doc = "A limit that BatchRuns share, such as what one database can bear.")]
#[kube(
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Max", type_ = "integer", json_path = ".spec.maxRunning"),
    printcolumn(name = "Rate", type_ = "string", json_path = ".spec.rate"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingRuns"),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BatchLimitSpec {
    /// Most attempts at once, hooks included. With 0 none starts.
    pub max_running: Option<i64>,
    /// Most starts, such as `5/s`, `30/min` or `100/h`.
    pub rate: Option<String>,
    /// Hours in which nothing starts. What is running goes on.
    pub closed: Option<Vec<ClosedHours>>,
    /// The IANA zone of `closed`, such as `Europe/London`. Required with it.
    pub time_zone: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClosedHours {
    /// `"HH:MM"`.
    pub from: String,
    /// `"HH:MM"`, up to `"24:00"`. One that is earlier than `from` is on the next day.
    pub until: String,
    /// The days on which it begins, such as `[Mon, Tue]`. Every day by default.
    pub days: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitStatus {
    /// The `metadata.generation` that this status is about.
    pub observed_generation: i64,
    /// Attempts that are running under this limit.
    pub running: u64,
    /// Runs that have work and no attempt running.
    pub waiting_runs: u64,
    /// The first 50 of the runs that use it or wait for it, highest priority first.
    pub runs: Vec<LimitUser>,
    /// When the present closed hours end.
    pub closed_until: Option<Time>,
    /// `Ready` and `Stalled`.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LimitUser {
    /// The BatchRun.
    pub name: String,
    /// Its `spec.priority`.
    pub priority: i32,
    /// Its attempts that are running.
    pub running: u64,
    /// Its shards that could start now, but for room.
    pub waiting: u64,
}
