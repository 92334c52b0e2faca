//! Failures and totals, which stay bounded however many are merged.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Status;
use crate::shards::IdSet;
use crate::text::one_line;

pub const SIDECAR_MEND: &str = "a pod runs many shards, so its sidecars must keep running; remove what stops this one";

/// Why an attempt failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
pub enum FailureReason {
    ExitCode,
    Signal,
    Timeout,
    IdleTimeout,
    OutOfMemory,
    Evicted,
    ProbeFailed,
    WorkerLost,
    StartError,
    HttpStatus,
    HttpError,
    InvalidList,
    ItemLost,
    ResultTooLarge,
    /// Stands for all further causes once status lists many, and for any that a later version adds.
    #[default]
    #[serde(other)]
    Other,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// `ExitCode`, `Signal`, `Timeout`, `IdleTimeout`, `OutOfMemory`, `Evicted`, `ProbeFailed`, `WorkerLost`,
    /// `StartError`, `HttpStatus`, `HttpError`, `InvalidList`, `ItemLost`, `ResultTooLarge` or `Other`.
    #[schemars(with = "String")]
    pub reason: FailureReason,
    /// As Kubernetes reports it, so 128 plus the number of a signal.
    pub exit_code: Option<i32>,
    /// The number of the signal that ended the task.
    pub signal: Option<i32>,
    /// The task's own `message=`, else what the worker knows.
    pub message: Option<String>,
    /// The shards that failed so. A very long list keeps its lowest IDs.
    #[serde(default, skip_serializing_if = "IdSet::is_empty")]
    pub shards: IdSet,
    /// How many shards failed so, where `shards` lists only some of them.
    pub count: Option<u64>,
    /// The hook that failed so.
    pub hook: Option<String>,
    /// One pod where it happened.
    pub worker: Option<String>,
    /// Another container of that pod that had exited, which is the likely cause.
    pub exited_sidecar: Option<String>,
}

impl Failure {
    pub fn new(reason: FailureReason, message: impl Into<Option<String>>) -> Self {
        Self { reason, message: message.into(), ..Self::default() }
    }

    /// `limit` is the container's memory limit, such as `64Mi`.
    pub fn out_of_memory(limit: Option<&str>) -> Self {
        let message = match limit {
            Some(limit) => {
                format!("killed at the container's memory limit of {limit}; raise it or lower workers.slots")
            }
            None => "killed when its node ran out of memory; raise the container's memory request".into(),
        };
        Self::new(FailureReason::OutOfMemory, message)
    }

    /// How many shards failed so, listed or not.
    pub fn shard_count(&self) -> u64 {
        self.count.unwrap_or(self.shards.len())
    }

    /// With its texts cut to what status has room for. A worker may have written anything.
    pub fn bounded(self) -> Self {
        Self {
            message: self.message.map(|message| one_line(&message, 512)),
            worker: self.worker.map(|worker| one_line(&worker, 63)),
            exited_sidecar: self.exited_sidecar.map(|name| one_line(&name, 63)),
            ..self
        }
    }

    fn has_cause_of(&self, other: &Self) -> bool {
        // Lost workers stay apart, because Kubernetes may yet say what killed each.
        let is_other_worker = self.reason == FailureReason::WorkerLost && self.worker != other.worker;
        self.cause() == other.cause() && !is_other_worker
    }

    fn cause(&self) -> impl PartialEq + '_ {
        (self.reason, self.exit_code, &self.message, &self.hook)
    }

    fn merge(&mut self, other: &Self) {
        let count = self.shard_count() + other.shard_count();
        let is_cut = self.count.is_some() || other.count.is_some();
        self.shards.add(&other.shards);
        self.count = is_cut.then_some(count);
    }

    /// `ExitCode 3: no rate for XAU`, or `Signal 9`.
    pub fn describe(&self) -> String {
        let number = self.signal.or(self.exit_code).map_or_default(|number| format!(" {number}"));
        let message = self.message.as_ref().map_or_default(|message| format!(": {message}"));
        let hint = self
            .exited_sidecar
            .as_ref()
            .map(|name| format!(" (likely because the container {name} had exited: {SIDECAR_MEND})"));
        format!("{}{number}{message}{}", self.reason, hint.unwrap_or_default())
    }

    /// `exited_sidecars` has a container's name by its pod's.
    pub fn note_exited_sidecar(&mut self, exited_sidecars: &BTreeMap<String, String>) {
        let exited = self.worker.as_ref().and_then(|pod| exited_sidecars.get(pod));
        if self.exited_sidecar.is_none() {
            self.exited_sidecar = exited.cloned();
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Failures(Vec<Failure>);

impl Failures {
    /// How many causes keep their message.
    const WITH_MESSAGE: usize = 16;
    /// How many causes keep their reason and exit code.
    const WITH_EXIT_CODE: usize = 24;
    /// How many ranges of shard IDs all the causes list together.
    const LISTED_RANGES: usize = 2000;

    /// Once there are many causes, a new one loses its message, and after that goes under `Other`.
    pub fn record(&mut self, failure: Failure) {
        let mut failure = failure.bounded();
        if self.is_crowded_out(&failure, Self::WITH_MESSAGE) {
            failure.message = None;
        }
        if self.is_crowded_out(&failure, Self::WITH_EXIT_CODE) {
            failure = Failure { reason: FailureReason::Other, exit_code: None, signal: None, ..failure };
        }
        match self.0.iter_mut().find(|known| known.has_cause_of(&failure)) {
            Some(known) => known.merge(&failure),
            None => self.0.push(failure),
        }
    }

    fn is_crowded_out(&self, failure: &Failure, most_causes: usize) -> bool {
        let is_new_cause = !self.0.iter().any(|known| known.has_cause_of(failure));
        failure.hook.is_none() && is_new_cause && self.0.len() >= most_causes
    }

    /// Cuts the lists of shards to what status has room for. One that is cut keeps its true count.
    pub fn shorten(&mut self) {
        let ranges_each = Self::LISTED_RANGES / self.0.len().max(1);
        for failure in &mut self.0 {
            let count = failure.shard_count();
            failure.shards = failure.shards.first_ranges(ranges_each);
            failure.count = (count > failure.shards.len()).then_some(count);
        }
    }

    /// Drops the shards that are no longer in `failed`.
    pub fn keep_shards(&mut self, failed: &IdSet) {
        let unlisted = |failure: &Failure| failure.shard_count().saturating_sub(failure.shards.len());
        let unlisted_before: Vec<u64> = self.0.iter().map(unlisted).collect();
        for failure in &mut self.0 {
            failure.shards = failure.shards.intersection(failed);
        }
        let listed: u64 = self.0.iter().map(|failure| failure.shards.len()).sum();
        let unlisted_now = failed.len().saturating_sub(listed);
        let dropped = unlisted_before.iter().sum::<u64>().saturating_sub(unlisted_now);
        // The causes of the unlisted shards that were dropped are unknown. Each count therefore falls as if they were
        // all its own, so that it never claims too much. `unexplained` counts the shards that this leaves out.
        for (failure, unlisted) in self.0.iter_mut().zip(unlisted_before) {
            let unlisted = unlisted.saturating_sub(dropped);
            failure.count = (unlisted > 0).then(|| failure.shards.len() + unlisted);
        }
        self.0.retain(|failure| failure.hook.is_some() || failure.shard_count() > 0);
    }

    /// How many of the `failed` shards no entry counts.
    pub fn unexplained(&self, failed: &IdSet) -> u64 {
        failed.len().saturating_sub(self.0.iter().map(Failure::shard_count).sum())
    }

    /// Puts the cause that Kubernetes gives for a pod's death in place of `WorkerLost`.
    pub fn explain_lost_workers(&mut self, cause_of_death: impl Fn(&str) -> Option<Failure>) {
        let cause_of = |failure: &Failure| {
            let pod = failure.worker.as_deref().filter(|_| failure.reason == FailureReason::WorkerLost)?;
            cause_of_death(pod)
        };
        let lost: Vec<Failure> = self.0.extract_if(.., |failure| cause_of(failure).is_some()).collect();
        for failure in lost {
            let cause = cause_of(&failure).unwrap_or_default();
            self.record(Failure { reason: cause.reason, message: cause.message, ..failure });
        }
    }

    pub fn note_exited_sidecars(&mut self, exited_sidecars: &BTreeMap<String, String>) {
        for failure in &mut self.0 {
            failure.note_exited_sidecar(exited_sidecars);
        }
    }

    pub fn forget_hooks(&mut self) {
        self.0.retain(|failure| failure.hook.is_none());
    }
}

impl std::ops::Deref for Failures {
    type Target = [Failure];

    fn deref(&self) -> &[Failure] {
        &self.0
    }
}

/// Named sums. `None` marks one that can no longer be exact, so that it is never shown wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Totals(BTreeMap<String, Option<i64>>);

impl Totals {
    const MAX_NAMES: usize = 32;
    /// Stands for names that were dropped. It sorts before every real name.
    const DROPPED: &str = "*";

    pub fn of(status: &Status) -> Self {
        let exact = status.totals.iter().map(|(name, sum)| (name.clone(), Some(*sum)));
        Self(exact.chain(status.inexact_totals.iter().map(|name| (name.clone(), None))).collect())
    }

    pub fn write_to(self, status: &mut Status) {
        status.totals = self.0.iter().filter_map(|(name, sum)| Some((name.clone(), (*sum)?))).collect();
        status.inexact_totals = self.0.into_iter().filter(|(_, sum)| sum.is_none()).map(|(name, _)| name).collect();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With too many names, those that sort first are kept. Every worker drops the same ones, so a sum that is kept
    /// misses no part.
    pub fn set(&mut self, name: &str, value: Option<i64>) {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        if !(1..=63).contains(&name.len()) || !name.chars().all(allowed) {
            self.0.insert(Self::DROPPED.into(), None);
            return;
        }
        self.0.insert(name.into(), value);
        let real_names = self.0.len() - usize::from(self.0.contains_key(Self::DROPPED));
        if real_names > Self::MAX_NAMES {
            self.0.pop_last();
            self.0.insert(Self::DROPPED.into(), None);
        }
    }

    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    pub fn add(&mut self, other: &Self) {
        for (name, value) in &other.0 {
            let sum = self.0.get(name).copied().unwrap_or(Some(0));
            self.set(name, sum.zip(*value).and_then(|(sum, value)| sum.checked_add(value)));
        }
    }
}
