//! What the operator tells the workers: a queue's plan and its control, and what it expects of an open queue's items.

use super::scaling::Scale;
use super::{IntakeState, RunInput, ValidRun, requests, stages};
use crate::api::{Stage, Status};
use crate::clock::Millis;
use crate::queue::allowance::Allowance;
use crate::queue::credit::Credit;
use crate::queue::data::{Control, FORMAT, Mode, Plan, Settings};
use crate::queue::items::ExpectedItems;
use crate::queue::snapshot::Snapshot;

pub fn plan(input: RunInput, status: &Status) -> Plan {
    let run = input.run;
    let is_hook = status.queue.stage != Stage::Shards;
    let work = &run.work;
    let split = work.split(status);
    Plan {
        format: FORMAT,
        name: run.name.clone(),
        namespace: run.namespace.clone(),
        stage: status.queue.stage,
        order: if is_hook { Vec::new() } else { input.observed.longest.ids_in(&split) },
        split,
        business_date: work.business_date.map(|date| date.to_string()),
        previous_business_date: work.previous_business_date.map(|date| date.to_string()),
        scheduled_time: work.scheduled_time.clone(),
        previous_scheduled_time: work.previous_scheduled_time.clone(),
        totals: if is_hook { status.totals.clone() } else { Default::default() },
        uid: run.uid.clone(),
        list: work.list,
        upstream_totals: input.observed.upstream_totals.clone(),
        skipped_shards: if is_hook { status.skipped_shards.clone() } else { Default::default() },
        failed_shards: if is_hook { status.failed_shards.clone() } else { Default::default() },
    }
}

/// Control as the spec asks for it.
pub fn desired(input: RunInput, status: &Status, scale: &Scale, now: Millis) -> Control {
    let RunInput { run, placement, observed } = input;
    let awaits_skip = status.queue.stage == Stage::Shards && !requests::named_by_new_skips(run, status).is_empty();
    let mode = if observed.is_interrupted || is_cut_short(run, status, now) {
        Mode::Stopped
    } else if run.policy.suspend || awaits_skip {
        Mode::Paused
    } else {
        Mode::Open
    };
    Control {
        spec_generation: run.generation,
        mode,
        revision: placement.revision.clone(),
        retired: scale.retired.clone(),
        expected_workers: scale.expected_workers,
        chosen: scale.chosen.clone(),
        hook: run.hook(status.queue.stage).cloned(),
        settings: settings(run, status.queue.stage),
        killed_pods: observed.fleet.killed.clone(),
        pod_deadlines: observed.fleet.deadlines.clone(),
        restarts: if status.queue.stage == Stage::Shards { observed.restarts.clone() } else { Vec::new() },
        allowance: run.policy.terms.clone().map(Allowance::nothing),
        own_rate: first_credit(run, status, now),
    }
}

/// A run's first shard need not wait for its rate. In a later queue it does, since another may have just started.
fn first_credit(run: &ValidRun, status: &Status, now: Millis) -> Option<Credit> {
    let rate = run.policy.rate.filter(|_| status.queue.stage == Stage::Shards)?;
    let has_begun = status.queue.rebuilt
        || status.failed_attempts > 0
        || !status.completed_shards.is_empty()
        || !status.reruns.is_empty();
    let since = if has_begun { now } else { now - rate.time_for(rate.parts()) - 1 };
    Some(Credit::open("", now).at_rate(rate, since))
}

/// What fails a run early is about its shards. A hook has its own attempts, or `onFailure` could not run.
fn settings(run: &ValidRun, stage: Stage) -> Settings {
    let settings = run.policy.settings.clone();
    match stage {
        Stage::Shards => settings,
        _ => Settings { max_failed_attempts: None, abort_exit_codes: Vec::new(), pause_at: None, ..settings },
    }
}

/// What is to follow `current`. After a bad edit the workers go on with what they were last told to run.
pub fn next(input: RunInput, status: &Status, scale: &Scale, current: &Control, now: Millis) -> Control {
    let mut next = desired(input, status, scale, now);
    if input.observed.bad_edit.is_some() {
        let Control { revision, hook, settings, allowance, own_rate, .. } = current.clone();
        return Control { revision, hook, settings, allowance, own_rate, ..next };
    }
    // What has been granted or earned so far stays.
    if let (Some(wanted), Some(granted)) = (&mut next.allowance, &current.allowance)
        && wanted.terms.limits == granted.terms.limits
    {
        *wanted = Allowance { terms: wanted.terms.clone(), ..granted.clone() };
    }
    if let (Some(wanted), Some(earning)) = (&mut next.own_rate, &current.own_rate) {
        *wanted = earning.at_rate(wanted.rate, now);
    }
    next
}

/// The stage has run out of time, the run has failed early, or the hook is no longer in the spec.
pub fn is_cut_short(run: &ValidRun, status: &Status, now: Millis) -> bool {
    let stage = status.queue.stage;
    let is_hook_removed = stage != Stage::Shards && run.hook(stage).is_none();
    let has_failed = stage == Stage::Shards && stages::early_failure(run, status).is_some();
    is_hook_removed || has_failed || stages::is_overdue(run, status, now)
}

/// `None` for a run that has no items in ZooKeeper, or no longer.
pub fn expected_items(input: RunInput, status: &Status, queue: Option<&Snapshot>) -> Option<ExpectedItems> {
    if input.run.work.open_queue.is_none() || status.is_final() {
        return None;
    }
    let mut done = status.completed_shards.clone();
    done.add(&status.skipped_shards);
    // The queue knows sooner than status does.
    let ended_by_queue = queue.and_then(|queue| {
        let accepted = queue.item_state.as_ref()?.producer_state.next;
        Some(accepted.saturating_sub(queue.unfinished()))
    });
    let intake = input.intake_state(status);
    Some(ExpectedItems {
        namespace: input.run.namespace.clone(),
        is_final: intake == IntakeState::Closed,
        accepted: status.queue.accepted,
        is_closed: intake >= IntakeState::Closing,
        ended: ended_by_queue.unwrap_or(done.len() + status.failed_shards.len()),
        done,
    })
}
