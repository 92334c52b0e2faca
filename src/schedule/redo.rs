//! Running a date again as new runs, here and in the schedules downstream.
//!
//! Taking a redo up marks the date's firings as outdated, so the date has no longer succeeded and what depends on it
//! waits. Each then gets a new run, one at a time. A schedule downstream learns of the redo from the status of the one
//! that has the entry, and does the same.

use std::collections::BTreeSet;

use jiff::civil::Date;
use kube::ResourceExt;

use super::child::Child;
use super::round::{Draft, Round, ScheduleAction, Start, forget_oldest};
use super::timetable::Firing;
use super::valid::{NewRun, ValidRedo, own_params, set_own_params};
use crate::api::names::{REDO_ANNOTATION, STANDS_IN_ANNOTATION};
use crate::api::{BatchRun, BatchSchedule, FiringSpan, FiringState, Origin, RedoEnd, RedoRecord, ScheduleStatus};
use crate::clock::{self, Millis};
use crate::run::events::Event;
use crate::text::{self, count};

const REMEMBERED: usize = 20;

/// Marks what new redos make outdated. It comes before any run is started in the round.
pub fn take_up(round: &Round, draft: &mut Draft) {
    for entry in &round.schedule.redos {
        if !draft.status.redos.iter().any(|record| is_record_of(round, record, entry)) {
            begin(round, draft, new_record(round, entry));
        }
    }
    for theirs in from_upstream(round) {
        let is_wanted = !matches!(theirs.ended, Some(RedoEnd::Removed | RedoEnd::Refused));
        if is_wanted && !draft.status.redos.iter().any(|record| record.is_same(theirs)) {
            begin(round, draft, RedoRecord { count: 0, run: None, ended: None, ..theirs.clone() });
        }
    }
    // One that could be taken up again must be remembered.
    forget_oldest(&mut draft.status.redos, REMEMBERED, |record| {
        let is_listed = round.schedule.redos.iter().any(|entry| is_record_of(round, record, entry));
        record.ended.is_none() || is_listed || from_upstream(round).any(|theirs| theirs.is_same(record))
    });
}

fn is_record_of(round: &Round, record: &RedoRecord, entry: &ValidRedo) -> bool {
    record.schedule == round.schedule.name && record.id == entry.spec.id
}

fn new_record(round: &Round, entry: &ValidRedo) -> RedoRecord {
    let name = &round.schedule.name;
    let goes_downstream = entry.spec.downstream == Some(true);
    RedoRecord {
        id: entry.spec.id.clone(),
        schedule: name.clone(),
        business_date: entry.date,
        time: clock::api_time(round.now),
        expires_at: clock::api_time(entry.expires),
        by: entry.spec.by.as_ref().map(|by| text::one_line(by, 200)),
        reason: entry.spec.reason.clone(),
        downstream: if goes_downstream { downstream_of(name, round.facts.neighbours) } else { Vec::new() },
        count: 0,
        run: None,
        ended: None,
        message: None,
    }
}

/// The schedules that depend on `name`, directly or through others.
pub fn downstream_of(name: &str, schedules: &[&BatchSchedule]) -> Vec<String> {
    let mut reached = BTreeSet::from([name.to_owned()]);
    let mut newest = vec![name.to_owned()];
    while let Some(upstream) = newest.pop() {
        let depends =
            |schedule: &BatchSchedule| schedule.spec.depends_on.iter().flatten().any(|it| it.schedule == upstream);
        for dependant in schedules.iter().filter(|schedule| depends(schedule)).map(|schedule| schedule.name_any()) {
            if reached.insert(dependant.clone()) {
                newest.push(dependant);
            }
        }
    }
    reached.into_iter().filter(|other| other != name).collect()
}

/// The redos of other schedules that reach this one, and have not expired.
fn from_upstream<'a>(round: &'a Round) -> impl Iterator<Item = &'a RedoRecord> {
    let own_records = round.facts.neighbours.iter().flat_map(|other| {
        let records = other.status.iter().flat_map(|status| &status.redos);
        records.filter(|record| other.metadata.name.as_ref() == Some(&record.schedule))
    });
    own_records.filter(|record| {
        let existed_then = round.schedule.created <= record.time.0.as_millisecond();
        record.downstream.contains(&round.schedule.name) && existed_then && !has_expired(record, round.now)
    })
}

fn has_expired(record: &RedoRecord, now: Millis) -> bool {
    now >= record.expires_at.0.as_millisecond()
}

fn begin(round: &Round, draft: &mut Draft, mut record: RedoRecord) {
    record.message = refusal(round, &record);
    if has_expired(&record, round.now) {
        note_end(draft, &mut record, RedoEnd::Expired);
    } else if record.message.is_some() {
        note_end(draft, &mut record, RedoEnd::Refused);
    } else {
        mark_outdated(round, draft, record.business_date);
    }
    draft.status.redos.push(record);
}

fn refusal(round: &Round, record: &RedoRecord) -> Option<String> {
    if round.schedule.timetable.is_delay() {
        return Some("a delay has no firings to repeat; use batchrun trigger".into());
    }
    let earlier = newest_run(round, record.business_date, None)?;
    let missing = round.schedule.missing_param(&own_params(earlier.run))?;
    Some(format!("its run had no param {missing}, which is now required; use batchrun trigger"))
}

fn mark_outdated(round: &Round, draft: &mut Draft, date: Date) {
    if draft.status.date_record(date).is_none() && !draft.status.succeeded_dates.contains(date) {
        return;
    }
    draft.status.totals.retain(|totals| totals.business_date != date);
    // A run that is still held has read nothing yet, so it will do.
    let is_held = |run: &str| round.child(run).is_some_and(|child| child.link.held.is_some());
    let record = round.dates(draft).record(&mut draft.status, date);
    for span in &mut record.firings {
        let has_run = !matches!(span.state, FiringState::Skipped | FiringState::Missed);
        if has_run && !span.run.as_deref().is_some_and(is_held) {
            *span = FiringSpan { state: FiringState::Outdated, run: None, ..span.clone() };
        }
    }
    if let Some(trigger) = record.trigger.as_mut().filter(|trigger| !is_held(&trigger.run)) {
        trigger.state = FiringState::Outdated;
        trigger.run.clear();
    }
}

/// Redos of different dates go on side by side. Those of one date take turns.
pub fn advance_all(round: &Round, draft: &mut Draft) -> Option<ScheduleAction> {
    let mut action = None;
    let mut busy_dates = BTreeSet::new();
    for index in 0..draft.status.redos.len() {
        let mut record = draft.status.redos[index].clone();
        if record.ended.is_some() {
            continue;
        }
        if is_removed(round, &record) {
            note_end(draft, &mut record, RedoEnd::Removed);
        } else if has_expired(&record, round.now) {
            note_end(draft, &mut record, RedoEnd::Expired);
        } else if !round.schedule.spec().suspend && !busy_dates.contains(&record.business_date) {
            action = action.or(advance(round, draft, &mut record));
        }
        if record.ended.is_none() {
            busy_dates.insert(record.business_date);
        }
        draft.status.redos[index] = record;
    }
    action
}

fn is_removed(round: &Round, record: &RedoRecord) -> bool {
    if record.schedule == round.schedule.name {
        return !round.schedule.redos.iter().any(|entry| is_record_of(round, record, entry));
    }
    let is_unlisted = |origin: &BatchSchedule| origin.spec.redos.iter().flatten().all(|entry| entry.id != record.id);
    let was_stopped = |theirs: &RedoRecord| theirs.is_same(record) && theirs.ended == Some(RedoEnd::Removed);
    round.neighbour(&record.schedule).is_some_and(is_unlisted) || from_upstream(round).any(was_stopped)
}

fn note_end(draft: &mut Draft, record: &mut RedoRecord, end: RedoEnd) {
    record.ended = Some(end);

    let why = record.message.as_ref().map_or_default(|message| format!(": {message}"));
    let note = format!("{}: {end} after {}{why}", record.id, count(record.count, "run"));
    draft.events.push(Event { is_warning: end != RedoEnd::Done, ..Event::normal("RedoEnded", note) });
}

fn advance(round: &Round, draft: &mut Draft, record: &mut RedoRecord) -> Option<ScheduleAction> {
    let date = record.business_date;
    let is_in_the_way =
        |child: &Child| child.business_date == date && (child.link.held.is_none() || child.origin == Origin::Redo);
    let outdated = next_outdated(&draft.status, date);
    let is_own_run_unfinished = draft.status.active.iter().any(|run| Some(&run.name) == record.run.as_ref());
    if is_own_run_unfinished || (outdated.is_some() && round.active(&draft.status).any(is_in_the_way)) {
        return None;
    }
    let Some(outdated) = outdated else {
        note_end(draft, record, RedoEnd::Done);
        return None;
    };

    let earlier = newest_run(round, date, outdated.firing);
    let params = earlier.map_or_default(|earlier| own_params(earlier.run));
    if let Some(missing) = round.schedule.missing_param(&params) {
        record.message = Some(format!("its run is gone, and with it the param {missing}; use batchrun trigger"));
        note_end(draft, record, RedoEnd::Refused);
        return None;
    }
    let time = outdated.firing.or(earlier.map(|earlier| earlier.time)).unwrap_or(record.time.0.as_millisecond());
    let mark = text::digest(format!("{} {} {} {}", record.schedule, record.id, record.time.0, record.count), 3);
    let new = NewRun {
        name: format!("{}-{}r{mark}", round.schedule.name, date.strftime("%Y%m%d")),
        firing: Firing { time, business_date: date, is_certain: true },
        previous: outdated.previous.or(earlier.and_then(Child::previous_time)),
        origin: Origin::Redo,
    };
    let complete = |run: &mut BatchRun| {
        set_own_params(run, params);
        run.annotations_mut().insert(REDO_ANNOTATION.into(), describe(record));
        if outdated.firing.is_some() {
            run.annotations_mut().insert(STANDS_IN_ANNOTATION.into(), "true".into());
        }
    };
    match round.start_with(draft, &new, complete) {
        Start::Needs(write) => return Some(write),
        Start::Confirmed => record.run = Some(new.name),
        // The next name has another mark.
        Start::NameTaken => {}
    }
    record.count += 1;
    None
}

/// What is next to be run again.
struct Outdated {
    /// `None` for a trigger that stood in for no firing.
    firing: Option<Millis>,
    previous: Option<Millis>,
}

fn next_outdated(status: &ScheduleStatus, date: Date) -> Option<Outdated> {
    let record = status.date_record(date)?;
    if let Some(span) = record.firings.iter().find(|span| span.state == FiringState::Outdated) {
        return Some(Outdated { firing: Some(span.first), previous: span.previous });
    }
    record.has(FiringState::Outdated).then_some(Outdated { firing: None, previous: None })
}

/// The newest run that is kept of this firing, or with `None` of the date.
fn newest_run<'a>(round: &'a Round, date: Date, firing: Option<Millis>) -> Option<&'a Child<'a>> {
    let started = round.children.iter().filter(|child| child.business_date == date && !child.link.is_unconfirmed());
    started.filter(|child| firing.is_none_or(|time| child.time == time)).max_by_key(|child| child.created())
}

fn describe(record: &RedoRecord) -> String {
    let by = record.by.as_ref().map_or_default(|by| format!(" by {by}"));
    let reason = record.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
    format!("redo {} of {}{by}{reason}", record.id, record.schedule)
}

/// Whether a redo of `date` that this schedule knows has yet to reach `dependency`, whose success is then outdated.
pub fn is_on_its_way_to(round: &Round, status: &ScheduleStatus, dependency: &BatchSchedule, date: Date) -> bool {
    let theirs = || dependency.status.iter().flat_map(|status| &status.redos);
    let name = dependency.name_any();
    let is_live = |record: &&RedoRecord| {
        record.business_date == date && record.ended != Some(RedoEnd::Removed) && !has_expired(record, round.now)
    };
    let existed_then =
        |record: &RedoRecord| dependency.creation_timestamp().is_none_or(|created| created <= record.time);
    status.redos.iter().filter(is_live).any(|record| {
        record.downstream.contains(&name) && existed_then(record) && !theirs().any(|it| it.is_same(record))
    })
}
