//! What the operator reports of a schedule. It is also the record of what has fired.

use jiff::civil::Date;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::BTreeMap;

use super::{DateRecord, DateSet, Timing, is_default};

/// What has fired, and what is next.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// The `metadata.generation` that this status answers; -1 until the operator has seen the schedule.
    pub observed_generation: i64,
    /// The unfinished runs, held ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub active: Vec<ActiveRun>,
    /// How many firings have made a run.
    pub fired: u64,
    /// The latest of them.
    pub last_schedule_time: Option<Time>,
    /// The first firing that has been neither run nor skipped. It is in the past while firings wait.
    pub next_schedule_time: Option<Time>,
    /// When a run last succeeded.
    pub last_successful_time: Option<Time>,
    /// A run that failed or was deleted, until it is mended or the schedule first succeeds on a later date.
    pub last_failure: Option<LastFailure>,
    /// The business dates that have succeeded: the latest 1,000 ranges, as `2027-01-04..2027-01-08`.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded_dates: DateSet,
    /// The business dates that have had a run and have yet to succeed, each with the state of its firings.
    pub dates: Option<Vec<DateRecord>>,
    /// The latest 10 stretches of firings that were not run.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Vec<SkippedFirings>,
    /// The latest 100 backfills.
    #[serde(skip_serializing_if = "is_default")]
    pub backfills: Vec<BackfillRecord>,
    /// The latest 20 redos: its own, and those that came down from a dependency.
    #[serde(skip_serializing_if = "is_default")]
    pub redos: Vec<RedoRecord>,
    /// The totals of its latest dates, for the schedules that depend on it.
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Vec<DateTotals>,
    /// The latest 200 reruns.
    #[serde(skip_serializing_if = "is_default")]
    pub reruns: Vec<ScheduleRerunRecord>,
    /// The operator's place in the timetable.
    pub bookmark: Bookmark,
    /// `Ready`, `Reconciling`, `Stalled`, `Suspended`, `RunFailed`, `Late` and `CalendarExpiring`.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveRun {
    pub name: String,
    pub uid: String,
    pub business_date: String,
    /// What made it.
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
pub enum Origin {
    Firing,
    Backfill,
    Trigger,
    Redo,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RedoRecord {
    pub id: String,
    /// The schedule in whose spec the entry is.
    pub schedule: String,
    #[schemars(with = "String")]
    pub business_date: Date,
    /// When that schedule took it up.
    pub time: Time,
    pub expires_at: Time,
    pub by: Option<String>,
    pub reason: Option<String>,
    /// The other schedules that redo the date for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub downstream: Vec<String>,
    /// Runs made so far.
    #[serde(default)]
    pub count: u64,
    /// The latest of them.
    pub run: Option<String>,
    pub ended: Option<RedoEnd>,
    /// Why it was refused.
    pub message: Option<String>,
}

impl RedoRecord {
    /// Whether both are of one entry. Each schedule that it reaches has a record of its own.
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.schedule, &self.id, &self.time) == (&other.schedule, &other.id, &other.time)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum RedoEnd {
    Done,
    Expired,
    Removed,
    Refused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DateTotals {
    #[schemars(with = "String")]
    pub business_date: Date,
    /// Those of each firing's newest successful run, by its time. A trigger's are under `trigger`.
    pub runs: BTreeMap<String, BTreeMap<String, i64>>,
    /// Some of the date's runs are not here, so the sum is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastFailure {
    pub run: String,
    pub business_date: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SkippedFirings {
    pub first: Time,
    pub last: Time,
    /// The policy that skipped them, or another cause.
    #[schemars(with = "String")]
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum SkipReason {
    // Values of `missedPolicy` and `concurrencyPolicy`.
    EachDate,
    Latest,
    Skip,
    Forbid,
    Replace,
    /// A run that is not the schedule's has the firing's name.
    NameTaken,
    /// An edit moved the date's firing into the past.
    Edited,
    TooManyEdits,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BackfillRecord {
    pub id: String,
    /// How many runs it has started.
    pub count: u64,
    /// The latest of them.
    pub run: Option<String>,
    /// The latest firing that it has dealt with.
    pub reached: Option<MicroTime>,
    /// `Done`, `Expired` or `Removed`, once it starts no more runs.
    #[schemars(with = "Option<String>")]
    pub ended: Option<BackfillEnd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum BackfillEnd {
    Done,
    Expired,
    Removed,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScheduleRerunRecord {
    pub id: String,
    /// How many runs it was passed on to.
    pub count: u64,
    pub time: Time,
    /// Why it was rejected.
    pub message: Option<String>,
    /// The entry is malformed, so it was not passed on. It will be once it is mended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejected: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Bookmark {
    /// Nothing at or before this instant fires.
    pub passed: Option<MicroTime>,
    /// The latest firing that was not skipped, which is the next run's `previousScheduledTime`.
    pub last_fired: Option<MicroTime>,
    /// The business date of `nextScheduleTime`.
    #[schemars(with = "Option<String>")]
    pub next_date: Option<jiff::civil::Date>,
    /// When a firing's run last ended. `delay` counts from here.
    pub last_end: Option<MicroTime>,
    /// The current timing, after any earlier ones that still have firings waiting.
    pub eras: Vec<TimingPeriod>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimingPeriod {
    pub timing: Timing,
    /// When it was edited.
    pub until: Option<MicroTime>,
}
