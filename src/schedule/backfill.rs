//! Running the past firings that have not succeeded: one run at a time, beside the schedule's own.

use kube::ResourceExt;

use super::reruns::with_rerun;
use super::round::{Draft, Round, ScheduleAction, Start, forget_oldest};
use super::timetable::Firing;
use super::valid::{Bound, NewRun, ValidBackfill};
use super::{ScheduleFacts, ValidSchedule};
use crate::api::names::ORIGIN_LABEL;
use crate::api::{Backfill, ScheduleStatus};
use crate::api::{BackfillEnd, BackfillRecord, DateRecord, FiringSpan, FiringState, Origin, Rerun};
use crate::clock::{self, Millis};
use crate::run::events::Event;
use crate::text::{self, count};

const REMEMBERED: usize = 100;

enum Progress {
    Waits,
    Needs(ScheduleAction),
    Ended(BackfillEnd),
}

/// A firing that has not succeeded.
struct Gap {
    firing: Firing,
    /// What status has of it, if anything.
    span: Option<FiringSpan>,
}

/// Backfills take their turns in the order in which they were first seen.
pub fn advance_all(round: &Round, draft: &mut Draft) -> Option<ScheduleAction> {
    let entries = &round.schedule.backfills;
    for entry in entries {
        if draft.status.backfills.iter().all(|record| record.id != entry.id) {
            let record = new_record(round, draft, entry);
            draft.status.backfills.push(record);
        }
    }
    let mut action = None;
    let mut has_the_turn = !round.schedule.spec().suspend;
    for index in 0..draft.status.backfills.len() {
        let mut record = draft.status.backfills[index].clone();
        if record.ended.is_some() {
            continue;
        }
        let progress = match entries.iter().find(|entry| entry.id == record.id) {
            None => Progress::Ended(BackfillEnd::Removed),
            Some(entry) if round.now >= entry.expires => Progress::Ended(BackfillEnd::Expired),
            Some(entry) if has_the_turn => advance(round, draft, entry, &mut record),
            Some(_) => Progress::Waits,
        };
        match progress {
            Progress::Waits => {}
            Progress::Needs(write) => action = Some(write),
            Progress::Ended(end) => note_end(draft, &mut record, end),
        }
        has_the_turn &= record.ended.is_some();
        draft.status.backfills[index] = record;
    }
    forget_oldest(&mut draft.status.backfills, REMEMBERED, |record| entries.iter().any(|entry| entry.id == record.id));
    action
}

/// Whether a new backfill would find a firing to run.
pub fn has_work(schedule: &ValidSchedule, status: &ScheduleStatus, entry: &Backfill, now: Millis) -> bool {
    let Ok(entry) = super::valid::backfill(entry) else { return true };
    let facts = ScheduleFacts {
        schedule,
        status,
        runs: &[],
        neighbours: &[],
        upstream_runs: &[],
        refused: &[],
        are_run_statuses_current: true,
        are_warm_workers_outdated: false,
        blocker: None,
        now,
    };
    let round = Round::new(&facts);
    let draft = super::bookmark::open(&round);
    next_gap(&round, &draft, &entry, reached(&new_record(&round, &draft, &entry))).is_some()
}

/// A backfill from the date of the schedule's first firing is meant to mend that date, and starts at that firing.
fn new_record(round: &Round, draft: &Draft, entry: &ValidBackfill) -> BackfillRecord {
    let has_fired = |date| draft.status.date_record(date).is_some_and(|record| record.fired);
    let is_from_a_fired_date = matches!(entry.from, Bound::Date(date) if has_fired(date));
    let reached = is_from_a_fired_date.then(|| clock::micro_time(round.schedule.own_start() - 1));
    BackfillRecord { id: entry.id.clone(), reached, ..BackfillRecord::default() }
}

fn note_end(draft: &mut Draft, record: &mut BackfillRecord, end: BackfillEnd) {
    record.ended = Some(end);
    let note = format!("{}: {end} after {}", record.id, count(record.count, "run"));
    let is_as_hoped = end == BackfillEnd::Done && record.count > 0;
    draft.events.push(Event { is_warning: !is_as_hoped, ..Event::normal("BackfillEnded", note) });
}

fn advance(round: &Round, draft: &mut Draft, entry: &ValidBackfill, record: &mut BackfillRecord) -> Progress {
    let rerun_id = format!("backfill-{}", text::digest(&entry.id, 4));
    // An earlier round has asked for this rerun, and could not know whether the write would be made.
    if let Some(rerun) =
        round.children.iter().rfind(|child| child.has_rerun(&rerun_id) && Some(child.time) > reached(record))
    {
        note_run(record, rerun.time, &rerun.name);
    }
    while !waits_for_its_run(round, draft, record) {
        let Some(gap) = next_gap(round, draft, entry, reached(record)) else {
            return Progress::Ended(BackfillEnd::Done);
        };
        if !gap.firing.is_certain {
            break;
        }
        if let Some(rerun) = rerun_of_kept_run(round, &gap, &rerun_id) {
            return Progress::Needs(rerun);
        }
        if let Some(write) = start_new_run(round, draft, &gap, record) {
            return Progress::Needs(write);
        }
    }
    Progress::Waits
}

fn reached(record: &BackfillRecord) -> Option<Millis> {
    record.reached.as_ref().map(|time| time.0.as_millisecond())
}

fn note_run(record: &mut BackfillRecord, time: Millis, name: &str) {
    record.reached = Some(clock::micro_time(time));
    record.count += 1;
    record.run = Some(name.into());
}

fn waits_for_its_run(round: &Round, draft: &Draft, record: &BackfillRecord) -> bool {
    let Some(latest) = record.run.as_ref().and_then(|name| round.child(name)) else { return false };
    let has_failed = latest.has_failed() && super::reruns::still_counts(&draft.status, latest);
    latest.ended().is_none() || (has_failed && round.schedule.spec().require_success)
}

/// A failed run that is still kept is taken up where it stopped.
fn rerun_of_kept_run(round: &Round, gap: &Gap, rerun_id: &str) -> Option<ScheduleAction> {
    let name = gap.span.as_ref().and_then(|span| span.run.clone()).unwrap_or(round.schedule.run_name(gap.firing.time));
    let kept = round.child(&name).filter(|child| child.has_failed() && child.time == gap.firing.time)?;
    let mut run = with_rerun(round, kept, Rerun { id: rerun_id.into(), shards: None, by: None });
    if kept.origin == Origin::Firing {
        // It is labelled as a backfill's, so that `concurrencyPolicy` does not make tonight's firing wait for it.
        run.labels_mut().insert(ORIGIN_LABEL.into(), Origin::Backfill.to_string());
    }
    Some(ScheduleAction::Update(run))
}

/// Returns the write that must come first. Without one, `record` has moved past the gap.
fn start_new_run(round: &Round, draft: &mut Draft, gap: &Gap, record: &mut BackfillRecord) -> Option<ScheduleAction> {
    let firing = gap.firing;
    let previous = gap.span.as_ref().filter(|span| span.first == firing.time).and_then(|span| span.previous);
    // The firing's own name may belong to a run that succeeded before a later one failed.
    for name in [round.schedule.run_name(firing.time), round.schedule.marked_run_name(firing.time, 'b')] {
        match round.start(draft, &NewRun { name: name.clone(), firing, previous, origin: Origin::Backfill }) {
            Start::Needs(write) => return Some(write),
            Start::Confirmed => {
                note_run(record, firing.time, &name);
                return None;
            }
            Start::NameTaken => {}
        }
    }
    let note =
        format!("NameTaken: the backfill {} did not run {}", record.id, round.schedule.timetable.show(firing.time));
    draft.events.push(Event::warning("FiringsSkipped", note));
    record.reached = Some(clock::micro_time(firing.time));
    None
}

fn next_gap(round: &Round, draft: &Draft, entry: &ValidBackfill, reached: Option<Millis>) -> Option<Gap> {
    let before_from = entry.from.instant(&round.schedule.timetable)? - 1;
    let after = reached.unwrap_or(before_from).max(before_from);
    let recorded = draft.status.date_records().iter().filter_map(|record| recorded_gap(round, draft, record, after));
    let unrecorded = next_without_a_run(round, draft, entry, after).map(|firing| Gap { firing, span: None });
    recorded.chain(unrecorded).filter(|gap| !entry.until.is_reached_by(&gap.firing)).min_by_key(|gap| gap.firing.time)
}

/// The record's first firing after `after` that has failed or was not run.
fn recorded_gap(round: &Round, draft: &Draft, record: &DateRecord, after: Millis) -> Option<Gap> {
    let is_gap = |span: &FiringSpan| match span.state {
        FiringState::Failed | FiringState::Missed => true,
        // A redo that was given up leaves the rest to a backfill.
        FiringState::Outdated => draft.status.redos.iter().all(|redo| redo.ended.is_some()),
        FiringState::Skipped => !(record.has_had_a_run() && is_covered_later(draft, span)),
        FiringState::Succeeded | FiringState::Unfinished => false,
    };
    let span = record.firings.iter().find(|span| span.last > after && is_gap(span))?;
    let time = match round.schedule.timetable.next_even_before_start(after) {
        _ if span.first > after => span.first,
        Some(firing) => firing.time.min(span.last),
        None => span.last,
    };
    Some(Gap {
        firing: Firing { time, business_date: record.business_date, is_certain: true },
        span: Some(span.clone()),
    })
}

/// A later firing's run covers those that were skipped before it, so they must not run beside it.
fn is_covered_later(draft: &Draft, skipped: &FiringSpan) -> bool {
    let spans = draft.status.date_records().iter().flat_map(|record| &record.firings);
    let mut later = spans.filter(|span| span.first > skipped.last);
    later.any(|span| span.previous.is_some_and(|previous| previous < skipped.first))
}

/// The timetable's first firing after `after` that has never had a run.
fn next_without_a_run(round: &Round, draft: &Draft, entry: &ValidBackfill, mut after: Millis) -> Option<Firing> {
    let timetable = &round.schedule.timetable;
    loop {
        let first = timetable.next_even_before_start(after)?;
        if first.time > draft.passed || entry.until.is_reached_by(&first) {
            return None;
        }
        let date = first.business_date;
        let on_that_date = match draft.status.date_record(date) {
            Some(record) => round.dates(draft).next_without_a_run(record, after),
            None if draft.status.succeeded_dates.contains(date) => None,
            None => Some(first),
        };
        if let Some(firing) = on_that_date {
            // What the schedule has yet to reach, it fires itself.
            return (firing.time <= draft.passed).then_some(firing);
        }
        after = first.time.max(timetable.day_start(date.tomorrow().ok()?)? - 1);
    }
}
