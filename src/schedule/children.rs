//! What a schedule does to the runs that it has: releasing, refreshing and removing them.

use kube::ResourceExt;
use serde_json::json;

use super::child::Child;
use super::holds;
use super::round::{Round, ScheduleAction};
use super::valid::{own_params, set_own_params};
use crate::api::names::UPSTREAM_TOTALS_ANNOTATION;
use crate::api::names::{
    self, HELD_ANNOTATION, LOAN_ANNOTATION, STARTED_ANNOTATION, TEMPLATE_ANNOTATION, WAITS_FOR_ANNOTATION,
};
use crate::api::{BatchRun, Origin, ScheduleStatus, Status};
use crate::clock::{self, Millis, SECOND};

/// An unconfirmed run of a backfill may look stray only because our status is stale, so it is left alone this long.
const BACKFILL_STRAY_AGE: Millis = 600 * SECOND;

/// `status` must be the stored one.
pub fn upkeep<'a>(round: &'a Round, status: &'a ScheduleStatus) -> impl Iterator<Item = ScheduleAction> {
    let updates = round.active(status).filter_map(|child| {
        let run = brought_up_to_date(round, status, child);
        let has_changed = run.annotations() != child.run.annotations() || run.spec != child.run.spec;
        has_changed.then(|| ScheduleAction::Update(Box::new(run)))
    });
    let strays = round.children.iter().filter(|child| is_stray(round, status, child));
    updates.chain(strays.chain(beyond_history(round, status)).map(ScheduleAction::delete))
}

fn brought_up_to_date(round: &Round, status: &ScheduleStatus, child: &Child) -> BatchRun {
    let schedule = round.schedule;
    let mut run = child.run.clone();
    let is_outdated = run.annotations().get(TEMPLATE_ANNOTATION) != Some(&schedule.spec_digest);
    let is_finished = child.status().is_some_and(Status::is_finished);
    if is_outdated && !child.has_started_a_shard() && !is_finished {
        schedule.refresh(&mut run);
        if !child.has_made_an_attempt() {
            run.spec.params.clone_from(&schedule.spec().run_template.spec.params);
            set_own_params(&mut run, own_params(child.run));
        }
        if let Some(loan) = &child.link.loan {
            lend(round, &mut run, loan.turn);
        }
    }
    if child.link.held.is_some() {
        hold_or_release(round, status, child, &mut run);
    }
    run
}

fn hold_or_release(round: &Round, status: &ScheduleStatus, child: &Child, run: &mut BatchRun) {
    let annotations = run.annotations_mut();
    if let Some(reason) = holds::reason(round, status, child) {
        annotations.insert(HELD_ANNOTATION.into(), reason.describe(&round.schedule.timetable));
        annotations.insert(WAITS_FOR_ANNOTATION.into(), reason.subject(&round.schedule.name));
        return;
    }
    annotations.remove(HELD_ANNOTATION);
    annotations.remove(WAITS_FOR_ANNOTATION);
    if let Some(totals) = super::totals::upstream(round, child.business_date) {
        annotations.insert(UPSTREAM_TOTALS_ANNOTATION.into(), totals);
    }
    // Setting this now saves the run's own controller a write before the first task.
    annotations.insert(STARTED_ANNOTATION.into(), child.uid.clone());
    let has_usable_workers = round.schedule.warm_workers > 0 && !round.facts.are_warm_workers_outdated;
    if has_usable_workers && matches!(child.origin, Origin::Firing | Origin::Trigger) && !is_lent(round, status) {
        lend(round, run, status.fired);
    }
}

fn lend(round: &Round, run: &mut BatchRun, turn: u64) {
    run.annotations_mut().insert(LOAN_ANNOTATION.into(), json!(round.schedule.loan(turn)).to_string());
}

/// Whether a run has the warm workers.
pub fn is_lent(round: &Round, status: &ScheduleStatus) -> bool {
    // The names of its pods start with that of its Deployment.
    let deployment = names::child_name(&round.schedule.warm_placement.host);
    // A run that has moved to pods of its own may still have shards running on the warm ones.
    let may_be_on_them = |child: &Child| match child.status() {
        Some(status) if Some(status.observed_generation) == child.run.metadata.generation => {
            status.running.iter().any(|attempt| attempt.worker.starts_with(&deployment))
        }
        _ => true,
    };
    let mut borrowers = round.active(status).filter(|child| child.link.loan.is_some());
    borrowers.any(|child| child.link.lender().is_some() || may_be_on_them(child))
}

/// Whether it is a run that can never be confirmed, as one that an operator with an old status made.
fn is_stray(round: &Round, status: &ScheduleStatus, child: &Child) -> bool {
    if child.is_confirmed(&status.active) {
        return false;
    }
    if child.origin == Origin::Firing {
        return status.bookmark.passed >= Some(clock::micro_time(child.time));
    }
    let is_backfilling = status.backfills.iter().any(|record| record.ended.is_none());
    let is_redoing = status.redos.iter().any(|record| record.ended.is_none());
    !is_backfilling && !is_redoing && round.now > child.created() + BACKFILL_STRAY_AGE
}

/// Finished runs that history has no room for. Triggered runs are their makers' to remove.
fn beyond_history<'a>(round: &'a Round, status: &'a ScheduleStatus) -> impl Iterator<Item = &'a Child<'a>> {
    let spec = round.schedule.spec();
    // By instant, so that a backfill cannot push the latest nights out.
    let newest_first = || round.children.iter().rev().filter(|child| child.origin != Origin::Trigger);
    let succeeded = newest_first().filter(|child| child.has_succeeded()).skip(spec.history.succeeded as usize);
    let failed = newest_first().filter(|child| child.has_failed()).skip(spec.history.failed as usize);
    succeeded.chain(failed.filter(|child| !(spec.require_success && is_awaited(status, child))))
}

/// Whether `requireSuccess` may be holding something up until this run is rerun.
fn is_awaited(status: &ScheduleStatus, child: &Child) -> bool {
    let is_last_failure = status.last_failure.as_ref().is_some_and(|failure| failure.run == child.name);
    let mut backfills = status.backfills.iter().filter(|record| record.ended.is_none());
    is_last_failure || backfills.any(|record| record.run.as_ref() == Some(&child.name))
}
