//! A BatchSchedule as users write it. The comments here become the CRD's descriptions and `docs/reference.md`.

// Clippy takes printer columns of the same type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{BatchRunSpec, Rerun, ScheduleStatus};

/// When runs are made, and from what.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "batchrun.dev", version = "v1alpha1", kind = "BatchSchedule", shortname = "bs", namespaced)]
#[kube(category = "all")]
#[kube(status = "ScheduleStatus", doc = "Makes a BatchRun at each firing.")]
#[kube(
    printcolumn(name = "Cron", type_ = "string", json_path = ".spec.cron"),
    printcolumn(name = "Every", type_ = "string", json_path = ".spec.every", priority = 1),
    printcolumn(name = "Delay", type_ = "string", json_path = ".spec.delay", priority = 1),
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.timeZone", priority = 1),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Last", type_ = "date", json_path = ".status.lastScheduleTime"),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextScheduleTime"),
    printcolumn(name = "Failed", type_ = "string", json_path = ".status.lastFailure.businessDate"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct BatchScheduleSpec {
    #[serde(flatten)]
    pub timing: Timing,
    /// Fires only when the business date is a business day.
    pub calendar: Option<CalendarSpec>,
    /// A run is held until the firings of these schedules that it needs have succeeded, for the same business date.
    pub depends_on: Option<Vec<Dependency>>,
    /// Holds a run until this schedule's previous one has succeeded.
    #[serde(default)]
    pub require_success: bool,
    /// A local time such as `"06:00"`. The next one after the firing becomes the run's `finishBy`.
    pub finish_by: Option<String>,
    /// What a firing does while an earlier run is unfinished.
    #[serde(default)]
    pub concurrency_policy: ConcurrencyPolicy,
    /// Which of the firings missed in an outage, a suspension or a wait are run. By default `All` for a `cron` whose
    /// firings are at least an hour apart, `EachDate` for another `cron`, and else `Latest`.
    pub missed_policy: Option<MissedPolicy>,
    /// Pods that stay up between runs. 1 by default when firings are under a minute apart, else 0.
    pub warm_workers: Option<i64>,
    /// Add an entry to run the past firings that have not succeeded. Each `id` is acted on once.
    pub backfills: Option<Vec<Backfill>>,
    /// Add an entry to run a date again as new runs, though it has succeeded. Each `id` is acted on once.
    pub redos: Option<Vec<Redo>>,
    /// The params that each trigger must give. Only for a template: a schedule with no `cron`, `every` or `delay`.
    pub required_params: Option<Vec<String>>,
    /// Add an entry to rerun a run's failed shards on the current `runTemplate`, with the run's own `params`. Each `id` is acted on once.
    pub reruns: Option<Vec<ScheduleRerun>>,
    /// How many finished runs are kept.
    #[serde(default)]
    pub history: History,
    /// Starts no further run. Those under way go on.
    #[serde(default)]
    pub suspend: bool,
    /// What each run is made from.
    pub run_template: RunTemplate,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timing {
    /// 5 fields as in crontab, or 6 or 7 as in Quartz. Give exactly one of `cron`, `every` and `delay`.
    pub cron: Option<String>,
    /// The time from one firing to the next, 1s or more.
    pub every: Option<String>,
    /// The time from the end of one run to the next firing, 1s or more.
    pub delay: Option<String>,
    /// An RFC 3339 time before which nothing fires.
    pub start_at: Option<String>,
    /// Nothing fires until this long after the schedule was created.
    pub initial_delay: Option<String>,
    /// An IANA name, such as `Asia/Shanghai`. UTC by default.
    pub time_zone: Option<String>,
    /// Calendar days from the firing's local date to its business date.
    #[serde(default)]
    pub business_date_offset: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CalendarSpec {
    /// Names of weekdays. `[Sat, Sun]` by default.
    pub weekend: Option<Vec<String>>,
    /// Dates that are no business days.
    pub holidays: Option<Vec<String>>,
    /// Weekend dates that are business days.
    pub workdays: Option<Vec<String>>,
    /// Fires on every business day, or on the first or last of each month.
    #[serde(default)]
    pub days: Days,
    /// The last date that the calendar knows. Later firings are held until it is extended.
    pub valid_until: Option<String>,
    /// A ConfigMap with any of the keys `weekend`, `holidays`, `workdays` and `validUntil`.
    pub config_map_ref: Option<ConfigMapRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapRef {
    /// In the schedule's namespace.
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Days {
    #[default]
    All,
    FirstOfMonth,
    LastOfMonth,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// A BatchSchedule in the same namespace.
    pub schedule: String,
    /// With `Latest`, only its newest firing that is due must have succeeded.
    pub firings: Option<AwaitedFirings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum AwaitedFirings {
    All,
    Latest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ConcurrencyPolicy {
    #[default]
    Wait,
    Forbid,
    Allow,
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum MissedPolicy {
    All,
    EachDate,
    Latest,
    Skip,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backfill {
    /// Any name that no earlier backfill had.
    pub id: String,
    /// The first business date, or an RFC 3339 time.
    pub from: String,
    /// The day after the last business date, or an RFC 3339 time before which the firings lie.
    pub until: String,
    /// An RFC 3339 time after which it starts no run, so that a schedule rebuilt from Git does not replay it.
    pub expires_at: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Redo {
    /// Any name that no earlier redo had.
    pub id: String,
    /// The date to run again, with the current template.
    pub business_date: String,
    /// Also redoes the date in every schedule that depends on this one, each after its own dependencies.
    pub downstream: Option<bool>,
    /// Why, for the record.
    pub reason: Option<String>,
    /// An RFC 3339 time after which it starts no run, so that a schedule rebuilt from Git does not replay it.
    pub expires_at: String,
    /// Who asked. The command line sets it, and only your own user name is admitted. Leave it out in Git.
    pub by: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleRerun {
    #[serde(flatten)]
    pub rerun: Rerun,
    /// Finds the runs of this date that have not succeeded.
    pub business_date: Option<String>,
    /// Finds the run by its name.
    pub run: Option<String>,
    /// Changes these of the run's params. It keeps the others.
    pub params: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct History {
    /// 0 to 1,000. `status.succeededDates` outlives the runs.
    pub succeeded: i64,
    /// 0 to 1,000. A failed run can be rerun only while it is kept.
    pub failed: i64,
}

impl Default for History {
    fn default() -> Self {
        Self { succeeded: 3, failed: 100 }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunTemplate {
    /// Copied to each run.
    pub metadata: Option<RunMetadata>,
    /// A BatchRun's spec, without its dates, `finishBy`, `reruns` and `skips`.
    pub spec: BatchRunSpec,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunMetadata {
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}
