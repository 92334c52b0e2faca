//! The order of a run: `before`, `discover`, the shards, then `after` or `onFailure`. Each stage is a queue of its own.

use super::{RunInput, ValidRun, requests};
use crate::api::ConditionType;
use crate::api::RunState;
use crate::api::{HookOutcome, RunFailure, Stage, Status};
use crate::clock::{self, Millis, SECOND};
use crate::queue::data::FailureCounters;
use crate::queue::layout::Tree;
use crate::shards::IdSet;
use crate::text;

/// The time that `onFailure` has even when the deadline has passed, unless `shardTimeout` allows it more.
pub const ON_FAILURE_GRACE: Millis = 60 * SECOND;

/// For a run with no queue: acts on new requests, then finishes the run or returns the stage to build.
pub fn advance(input: RunInput, status: &mut Status, now: Millis) -> Option<Stage> {
    let run = input.run;
    requests::handle(run, status, &run.work.unfinished(status), now);
    if status.is_finished() || input.observed.held.is_some() {
        return None;
    }
    if status.queue.failure.is_none() {
        match next_stage(run, status) {
            Ok(Some(_)) if is_past_deadline(run, status, now) => {
                status.queue.failure = Some(RunFailure::DeadlineExceeded)
            }
            Ok(Some(stage)) => return Some(stage),
            Ok(None) => {}
            Err(failure) => status.queue.failure = Some(failure),
        }
    }
    if status.queue.failure.is_some() && is_due(run, status, Stage::OnFailure) {
        return Some(Stage::OnFailure);
    }
    let end = clock::api_time(now);
    status.start_time.get_or_insert(end.clone());
    status.completion_time = Some(end);
    status.duration = status.worked_seconds().map(|seconds| text::length(seconds * clock::SECOND));
    None
}

/// `None` if the run has succeeded.
fn next_stage(run: &ValidRun, status: &Status) -> Result<Option<Stage>, RunFailure> {
    if status.hooks.values().any(|outcome| *outcome == HookOutcome::Failed) {
        return Err(RunFailure::HookFailed);
    }
    let has_begun = !status.completed_shards.is_empty() || !status.failed_shards.is_empty();
    if !has_begun && is_due(run, status, Stage::Before) {
        return Ok(Some(Stage::Before));
    }
    if is_due(run, status, Stage::Discover) {
        return Ok(Some(Stage::Discover));
    }
    let failed = status.failed_shards.len();
    let has_work_left = !run.work.unfinished(status).is_empty() || run.work.may_get_more_items(status);
    if let Some(failure) = early_failure(run, status).filter(|_| has_work_left || failed > 0) {
        Err(failure)
    } else if has_work_left && failed > run.policy.settings.max_failed {
        Err(RunFailure::MaxFailedShardsExceeded)
    } else if has_work_left {
        Ok(Some(Stage::Shards))
    } else if failed > tolerated_failures(run, status) {
        Err(RunFailure::ShardsFailed)
    } else {
        Ok(is_due(run, status, Stage::After).then_some(Stage::After))
    }
}

pub fn tolerated_failures(run: &ValidRun, status: &Status) -> u64 {
    run.policy.tolerance.among(run.work.selected(status).len()).min(run.policy.settings.max_failed)
}

/// A failure for which running shards are stopped, as a Job's pods would be.
pub fn early_failure(run: &ValidRun, status: &Status) -> Option<RunFailure> {
    if status.queue.aborted {
        return Some(RunFailure::Aborted);
    }
    let most = run.policy.settings.max_failed_attempts?;
    (status.failed_attempts > most).then_some(RunFailure::MaxFailedAttemptsExceeded)
}

/// Whether the run has this hook, and it has yet to end.
fn is_due(run: &ValidRun, status: &Status, stage: Stage) -> bool {
    run.hook(stage).is_some() && stage.hook().is_some_and(|hook| !status.hooks.contains_key(hook))
}

/// As in a Job, `deadline` does not count while the run is suspended, and starts afresh when it is resumed.
pub fn keep_time(input: RunInput, status: &mut Status, now: Millis) {
    if status.is_finished() || status.start_time.is_none() {
        return;
    }
    if input.is_suspended() || is_paused(input.run, status) {
        status.queue.since = None;
    } else if status.queue.since.is_none() {
        let suspended =
            status.holds(ConditionType::Suspended).map(|condition| condition.last_transition_time.0.as_second());
        status.waited_seconds += suspended.map_or(0, |since| (now / clock::SECOND - since).max(0));
        status.queue.since = Some(clock::micro_time(now));
    }
}

/// Whether the shards that `pauseAfter` lets start have all ended, and others are left.
pub fn is_paused(run: &ValidRun, status: &Status) -> bool {
    let settings = &run.policy.settings;
    if settings.pause_at.is_none() || status.state() != RunState::Running(Stage::Shards) {
        return false;
    }
    run.work.unfinished(status).iter().next().is_some_and(|lowest| settings.is_held_back(lowest))
}

fn is_past_deadline(run: &ValidRun, status: &Status, now: Millis) -> bool {
    match (&status.queue.since, run.policy.deadline) {
        (Some(since), Some(length)) => now >= since.0.as_millisecond() + length,
        _ => false,
    }
}

/// Whether the current stage has run out of time.
pub fn is_overdue(run: &ValidRun, status: &Status, now: Millis) -> bool {
    let grace = run.policy.settings.shard_timeout.unwrap_or_default().max(ON_FAILURE_GRACE);
    let is_in_grace = status.queue.stage == Stage::OnFailure && queue_age(status, now) < grace;
    is_past_deadline(run, status, now) && !is_in_grace
}

pub fn queue_age(status: &Status, now: Millis) -> Millis {
    // Version 0.1.0 did not record when a queue was built.
    let built = status.queue.build_time.as_ref().or(status.start_time.as_ref());
    built.map_or(0, |time| now - time.0.as_millisecond())
}

/// What the current stage's queue must hold. A hook is shard 0 of its queue.
pub fn work(run: &ValidRun, status: &Status) -> IdSet {
    match status.queue.stage.hook() {
        None => run.work.unfinished(status),
        Some(hook) if status.hooks.contains_key(hook) => IdSet::default(),
        Some(_) => IdSet::from(0..1),
    }
}

/// The failures in status that the current stage's queue counts.
pub fn failed(status: &Status) -> u64 {
    match status.queue.stage.hook() {
        None => status.failed_shards.len(),
        Some(hook) => u64::from(status.hooks.get(hook) == Some(&HookOutcome::Failed)),
    }
}

/// What the current stage's queue starts with.
pub fn counters(run: &ValidRun, status: &Status) -> FailureCounters {
    let has_budget = status.queue.stage == Stage::Shards && run.policy.settings.max_failed_attempts.is_some();
    let failures = if has_budget { status.failed_attempts } else { 0 };
    FailureCounters { failed: failed(status), failures, ..FailureCounters::default() }
}

/// Starts a stage in status. [`name_queue`] must follow.
pub fn begin(status: &mut Status, stage: Stage, replaces_a_lost_queue: bool, now: Millis) {
    status.start_time.get_or_insert(clock::api_time(now));
    status.queue.build_time = Some(clock::api_time(now));
    status.queue.stage = stage;
    status.queue.folded = 0;
    status.queue.rebuilt = replaces_a_lost_queue;
}

pub fn name_queue(status: &mut Status, tree: &Tree) {
    status.queue.generation = tree.generation;
    status.queue.tree = Some(tree.path());
}
