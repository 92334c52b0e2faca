//! The parts of status that are for reading: counts, the phase, and what blocks the run.

use super::conditions::{Activity, RunConditions};
use super::observed::Fleet;
use super::stages;
use super::{BlockReason, Blocker, IntakeState, RunInput, requests, timeline};
use crate::api::{Failure, Phase, Retrying, RunState, RunningShard, Stage, Status};
use crate::clock::{self, Millis};
use crate::queue::allowance::Wait;
use crate::queue::data::{Mode, WorkerFault};
use crate::queue::put;
use crate::queue::snapshot::Snapshot;
use crate::text::one_line;

const RUNNING_SHOWN: usize = 16;

/// What keeps the workers from working, by the queue's account or else by the cluster's.
pub fn worker_blocker(input: RunInput, status: &Status, queue: Option<&Snapshot>) -> Option<Blocker> {
    queue.and_then(|queue| blocker_in_queue(input, status, queue)).or(input.observed.fleet.blocker.clone())
}

fn blocker_in_queue(input: RunInput, status: &Status, queue: &Snapshot) -> Option<Blocker> {
    if queue.item_state.as_ref().is_some_and(|items| put::is_clogged(items, &status.failed_shards)) {
        let message = "failed items fill the room for items over 1 KiB; rerun or skip them";
        return Some(Blocker::new(BlockReason::QueueFull, message));
    }
    match queue.wait() {
        Some(Wait::Missing(limit)) => {
            let message =
                format!("there is no BatchLimit {limit} in this namespace; create it, or remove it from spec.limits");
            return Some(Blocker::new(BlockReason::LimitMissing, message));
        }
        Some(Wait::Invalid(limit)) => {
            let message =
                format!("the BatchLimit {limit} is invalid; see why with: kubectl describe batchlimit {limit}");
            return Some(Blocker::new(BlockReason::InvalidLimit, message));
        }
        _ => {}
    }
    for (id, claim) in queue.live_claims().filter(|(_, claim)| claim.revision == queue.control.revision) {
        let Some(trouble) = &claim.trouble else { continue };
        let reason = match trouble {
            WorkerFault::CommandNotFound(_) => BlockReason::CommandNotFound,
            WorkerFault::ServerNotReady(_) => BlockReason::ServerNotReady,
            WorkerFault::StoreUnavailable(_) => BlockReason::StoreUnavailable,
        };
        return Some(Blocker::new(reason, format!("{}: {trouble}", id.pod())));
    }
    (input.run.policy.max_workers == 0).then(|| Blocker::new(BlockReason::NoWorkers, "spec.workers.max is 0; raise it"))
}

/// Notes who runs what, and what waits for a retry. With no queue, nothing does.
pub fn note_activity(status: &mut Status, queue: Option<&Snapshot>) {
    let mut running = Vec::new();
    if let Some(queue) = queue.filter(|_| status.queue.stage == Stage::Shards) {
        for (id, claim) in &queue.claims {
            running.extend(claim.running.iter().map(|attempt| (attempt, id)));
        }
    }
    running.sort_by_key(|(attempt, _)| (attempt.started, attempt.shard));
    status.shards.running = running.len() as u64;
    let shown = running.into_iter().take(RUNNING_SHOWN).map(|(attempt, id)| RunningShard {
        shard: attempt.shard,
        attempt: attempt.number,
        worker: one_line(id.pod(), 63),
        start_time: clock::api_time(attempt.started.max(0)),
    });
    status.running = shown.collect();
    status.workers.ready = queue.map_or(0, |queue| queue.live_claims().count() as u32);
    status.retrying = queue.and_then(|queue| retrying(queue, status.queue.stage));
}

fn retrying(queue: &Snapshot, stage: Stage) -> Option<Retrying> {
    let count = queue.counters.failing();
    if count == 0 {
        return None;
    }
    let last_failure = queue.counters.last_failure.clone().map(|failure| {
        let hook = stage.hook().map(String::from);
        let shards = if hook.is_some() { Default::default() } else { failure.shards.lowest(1) };
        Failure { shards, hook, count: None, ..failure.bounded() }
    });
    Some(Retrying { count, last_failure })
}

/// `outage` is set while the operator cannot reach ZooKeeper.
pub fn summarise(input: RunInput, status: &mut Status, queue: Option<&Snapshot>, outage: Option<Blocker>, now: Millis) {
    let RunInput { run, placement, observed } = input;
    count_shards(input, status);
    status.workers.selector = placement.selector();
    note_fleet(status, &observed.fleet);

    let is_busy = status.shards.running > 0 || queue.is_some_and(|queue| queue.running() > 0);
    let is_taking_items = queue.is_some_and(|queue| queue.item_state.is_some() && queue.control.mode.is_live());
    status.phase = phase(input, status, is_busy, is_taking_items);
    if !is_estimate_valid(input, status, now) {
        status.estimated_completion_time = None;
    }
    timeline::extend(status, now);

    let has_entrances = observed.producers.entrances.is_some() && input.intake_state(status) == IntakeState::Open;
    let activity = Activity {
        is_busy,
        is_paused: !input.is_suspended() && stages::is_paused(run, status),
        wait: queue.and_then(Snapshot::wait).cloned(),
        is_rebuilding: status.queue.rebuilt && queue.is_none_or(|queue| queue.control.mode == Mode::Unopened),
        is_serving: has_entrances && is_taking_items && status.phase == Phase::Running,
    };
    let blocker = blocker(input, status, queue, outage);
    let mut conditions = RunConditions { generation: run.generation, now, status };
    conditions.set_state(blocker.as_ref(), &activity);
    // A bad edit may have broken `finishBy` itself.
    if observed.bad_edit.is_none() || run.policy.finish_by.is_some() {
        conditions.set_lateness(run.policy.finish_by);
    }
    if run.work.open_queue.is_some() {
        conditions.set_intake(observed.producers.entrances.as_ref());
    }
}

/// Takes in what only the cluster knows.
fn note_fleet(status: &mut Status, fleet: &Fleet) {
    status.failures.explain_lost_workers(|pod| fleet.out_of_memory.get(pod).cloned());
    status.failures.note_exited_sidecars(&fleet.exited_sidecars);
    if let Some(failure) = status.retrying.as_mut().and_then(|retrying| retrying.last_failure.as_mut()) {
        failure.note_exited_sidecar(&fleet.exited_sidecars);
    }
    if !status.is_finished() {
        status.workers.init_failures = fleet.init_failures;
        status.image.clone_from(&fleet.image);
    }
}

fn count_shards(input: RunInput, status: &mut Status) {
    let total = input.run.work.selected(status).len();
    let shards = &mut status.shards;
    shards.total = total;
    shards.completed = status.completed_shards.len();
    shards.failed = status.failed_shards.len();
    shards.skipped = status.skipped_shards.len();
    shards.pending = total.saturating_sub(shards.completed + shards.failed + shards.skipped + shards.running);
    status.progress = format!("{}/{total}", shards.completed);
}

fn phase(input: RunInput, status: &Status, is_busy: bool, is_taking_items: bool) -> Phase {
    let has_had_attempts = status.shards.completed + status.shards.failed > 0 || status.retrying.is_some();
    let was_running = !matches!(status.phase, Phase::Pending | Phase::Suspended);
    match status.state() {
        RunState::Succeeded => Phase::Succeeded,
        RunState::Failed(_) => Phase::Failed,
        _ if is_busy => Phase::Running,
        _ if input.is_suspended() || stages::is_paused(input.run, status) => Phase::Suspended,
        _ if has_had_attempts || is_taking_items || was_running => Phase::Running,
        _ => Phase::Pending,
    }
}

/// An estimate that has come and gone says nothing about the end any more.
fn is_estimate_valid(input: RunInput, status: &Status, now: Millis) -> bool {
    let is_working =
        status.state() == RunState::Running(Stage::Shards) && !input.is_suspended() && status.phase != Phase::Suspended;
    let is_ahead =
        status.estimated_completion_time.as_ref().is_some_and(|end| end.0.as_millisecond() + ESTIMATE_SLACK > now);
    is_working && is_ahead && !input.run.work.may_get_more_items(status)
}

/// Most runs end a moment after their estimate, and should not spend a write on withdrawing it.
const ESTIMATE_SLACK: Millis = 5 * clock::SECOND;

/// The first of the things that block the run.
fn blocker(input: RunInput, status: &Status, queue: Option<&Snapshot>, outage: Option<Blocker>) -> Option<Blocker> {
    let observed = input.observed;
    let bad_edit = observed.bad_edit.as_ref().map(|error| Blocker::new(BlockReason::InvalidSpec, error));
    let refused_request = requests::refused(input.run, status).map(|request| {
        let mend = "a run takes 100 reruns and 50 skips; remove it, and create a new run with shards.only";
        Blocker::new(BlockReason::TooManyRequests, format!("{} was not acted on: {mend}", request.id))
    });
    match status.phase {
        // No edit, however bad, changes how a run has ended.
        Phase::Succeeded => None,
        Phase::Failed => refused_request,
        Phase::Suspended => bad_edit.or(refused_request),
        Phase::Pending | Phase::Running => bad_edit
            .or(observed.held.as_ref().map(|why| Blocker::new(BlockReason::Held, why)))
            .or(outage)
            .or(observed.producers.blocker.clone())
            .or_else(|| worker_blocker(input, status, queue))
            .or(refused_request),
    }
}
