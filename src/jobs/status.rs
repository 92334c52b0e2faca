//! A managed Job's status, as Kubernetes' own controller would write it.
//!
//! The API server checks it: counters never fall, `SuccessCriteriaMet` comes before `Complete` and `FailureTarget` before
//! `Failed`, a finished Job has a start time and no active pod, and an end is final.

use k8s_openapi::api::batch::v1::{JobCondition, JobSpec, JobStatus, UncountedTerminatedPods};

use super::ManagedJob;
use super::convert::is_indexed;
use super::failures::retries_of_an_index;
use crate::api::{BatchRun, ConditionType, RunFailure, RunState, Status};
use crate::clock::{self, Millis};
use crate::run::BlockReason;
use crate::run::events::Event;
use crate::text::one_line;

/// Ours, so that `kubectl describe job` says why nothing runs. It is there only while it is true.
const BLOCKED: &str = "batchrun.dev/Blocked";

/// Kubernetes' reasons, and the last two of our own.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
enum Reason {
    BackoffLimitExceeded,
    DeadlineExceeded,
    FailedIndexes,
    MaxFailedIndexesExceeded,
    PodFailurePolicy,
    CannotBeManaged,
    RunDeleted,
}

pub struct JobFailure {
    reason: Reason,
    message: String,
}

impl JobFailure {
    pub fn refused(why: &str) -> Self {
        Self { reason: Reason::CannotBeManaged, message: why.into() }
    }

    /// Making the run again would repeat the shards that it had completed.
    pub fn run_deleted() -> Self {
        Self {
            reason: Reason::RunDeleted,
            message: "its BatchRun was deleted; create the Job anew to run it again".into(),
        }
    }

    fn of_run(spec: &JobSpec, run: &Status, failure: RunFailure) -> Self {
        let is_over_max = spec.max_failed_indexes.is_some_and(|most| run.shards.failed > most as u64);
        let reason = match failure {
            RunFailure::DeadlineExceeded => Reason::DeadlineExceeded,
            RunFailure::Aborted => Reason::PodFailurePolicy,
            RunFailure::MaxFailedAttemptsExceeded => Reason::BackoffLimitExceeded,
            _ if spec.backoff_limit_per_index.is_none() => Reason::BackoffLimitExceeded,
            _ if is_over_max => Reason::MaxFailedIndexesExceeded,
            _ => Reason::FailedIndexes,
        };
        let cause = run.failures.first().map_or_default(|failure| format!(" ({})", failure.describe()));
        let message = format!("its BatchRun failed with {failure}{cause}; `batchrun rerun` runs what is left");
        Self { reason, message }
    }
}

/// What would fail a Job's pods one after another, and only blocks a run: a command or an init container that fails.
pub fn failure_to_start(job: &ManagedJob, run: &BatchRun) -> Option<JobFailure> {
    let status = run.status.as_ref().filter(|status| !status.is_finished())?;
    let blocked = status.holds(ConditionType::Blocked);
    let message = if let Some(blocked) = blocked.filter(|blocked| blocked.reason == BlockReason::CommandNotFound.name())
    {
        blocked.message.clone()
    } else if i64::from(status.workers.init_failures) > retries_of_an_index(&job.typed_spec()).into() {
        format!("its init containers have failed {} times", status.workers.init_failures)
    } else {
        return None;
    };
    Some(JobFailure { reason: Reason::BackoffLimitExceeded, message })
}

fn holding<'a>(status: &'a JobStatus, kind: &str) -> Option<&'a JobCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind && condition.status == "True")
}

pub fn is_finished(status: &JobStatus) -> bool {
    holding(status, "Complete").is_some() || holding(status, "Failed").is_some()
}

pub fn has_started(status: &JobStatus) -> bool {
    status.start_time.is_some() || status.succeeded.is_some() || status.failed.is_some()
}

/// For a Job that has no run, and cannot have one.
pub fn refused(job: &ManagedJob, why: &str, now: Millis) -> JobStatus {
    failed(job, None, &JobFailure::refused(why), now)
}

pub fn failed(job: &ManagedJob, run: Option<&Status>, failure: &JobFailure, now: Millis) -> JobStatus {
    let spec = job.typed_spec();
    let mut status = with_counts(job, &spec, run);
    if failure.reason == Reason::BackoffLimitExceeded {
        status.failed = status.failed.max(Some(1));
    }
    end(&mut status, ["FailureTarget", "Failed"], &failure.reason.to_string(), &failure.message, now);
    status
}

/// `run` is the status of the Job's run, once that has one.
pub fn following(job: &ManagedJob, run: Option<&Status>, now: Millis) -> JobStatus {
    let spec = job.typed_spec();
    let mut status = with_counts(job, &spec, run);
    match run.map(|run| (run, run.state())) {
        Some((run, RunState::Failed(failure))) => {
            return failed(job, Some(run), &JobFailure::of_run(&spec, run, failure), now);
        }
        Some((_, RunState::Succeeded)) => {
            let message = "Reached expected number of succeeded pods";
            end(&mut status, ["SuccessCriteriaMet", "Complete"], "CompletionsReached", message, now);
            status.completion_time = Some(clock::api_time(now)).max(status.start_time.clone());
        }
        _ => note_activity(&mut status, &spec, run, now),
    }
    status
}

/// A counter that is 0 is left out.
fn counter(count: u64) -> Option<i32> {
    (count > 0).then(|| count.try_into().unwrap_or(i32::MAX))
}

fn with_counts(job: &ManagedJob, spec: &JobSpec, run: Option<&Status>) -> JobStatus {
    let mut status = job.status.clone();
    status.active = None;
    status.ready = Some(0);
    status.terminating = Some(0);
    status.uncounted_terminated_pods = Some(UncountedTerminatedPods::default());
    let Some(run) = run else { return status };
    // Under `OnFailure` a container is restarted within its pod, and a Job counts only pods.
    let restarts_in_place =
        spec.template.spec.as_ref().is_some_and(|pod| pod.restart_policy.as_deref() == Some("OnFailure"));
    let failed = if restarts_in_place { run.shards.failed } else { run.failed_attempts };
    status.failed = status.failed.max(counter(failed));
    status.succeeded = status.succeeded.max(counter(run.shards.completed));
    if is_indexed(spec) && !run.completed_shards.is_empty() {
        status.completed_indexes = Some(run.completed_shards.to_string());
    }
    if spec.backoff_limit_per_index.is_some() {
        status.failed_indexes = Some(run.failed_shards.to_string());
    }
    status
}

fn note_activity(status: &mut JobStatus, spec: &JobSpec, run: Option<&Status>, now: Millis) {
    if spec.suspend == Some(true) {
        // The API server lets the start time change only while the Job is suspended, and a resume starts afresh.
        status.start_time = None;
        set(status, "Suspended", true, "JobSuspended", "Job suspended", now);
        return remove(status, BLOCKED);
    }
    if holding(status, "Suspended").is_some() {
        set(status, "Suspended", false, "JobResumed", "Job resumed", now);
    }
    status.start_time.get_or_insert(clock::api_time(now));
    let Some(run) = run else { return };
    let active = u64::from(run.workers.replicas).max(run.shards.running);
    status.active = counter(active);
    status.ready = counter(run.shards.running).or(Some(0));
    match run.holds(ConditionType::Blocked) {
        Some(blocked) => set(status, BLOCKED, true, &blocked.reason, &blocked.message, now),
        None => remove(status, BLOCKED),
    }
}

fn end(status: &mut JobStatus, conditions: [&str; 2], reason: &str, message: &str, now: Millis) {
    status.start_time.get_or_insert(clock::api_time(now));
    remove(status, BLOCKED);
    for kind in conditions {
        set(status, kind, true, reason, message, now);
    }
}

fn remove(status: &mut JobStatus, kind: &str) {
    if let Some(conditions) = &mut status.conditions {
        conditions.retain(|condition| condition.type_ != kind);
    }
}

fn set(status: &mut JobStatus, kind: &str, holds: bool, reason: &str, message: &str, now: Millis) {
    let truth = if holds { "True" } else { "False" };
    let conditions = status.conditions.get_or_insert_default();
    let old = conditions.iter().position(|old| old.type_ == kind);
    let since = old
        .map(|index| &conditions[index])
        .filter(|old| old.status == truth)
        .and_then(|old| old.last_transition_time.clone());
    let time = since.or(Some(clock::api_time(now)));
    let condition = JobCondition {
        type_: kind.into(),
        status: truth.into(),
        reason: Some(reason.into()),
        message: Some(one_line(message, 1000)),
        last_probe_time: time.clone(),
        last_transition_time: time,
    };
    match old {
        Some(index) => conditions[index] = condition,
        None => conditions.push(condition),
    }
}

/// One for each end, suspension or block that is new.
pub fn events(old: &JobStatus, new: &JobStatus) -> Vec<Event> {
    let mut events = Vec::new();
    for (kind, is_warning) in [("Complete", false), ("Suspended", false), ("Failed", true), (BLOCKED, true)] {
        let Some(condition) = holding(new, kind) else { continue };
        if holding(old, kind).is_none_or(|known| known.reason != condition.reason) {
            let reason = condition.reason.clone().unwrap_or_default();
            events.push(Event { is_warning, reason, note: condition.message.clone().unwrap_or_default() });
        }
    }
    events
}
