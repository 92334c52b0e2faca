//! The one answer to whether a business date has succeeded.
//!
//! A date has succeeded when each of its firings has, and its newest trigger too. A firing follows its newest run.
//! Status keeps a [`DateRecord`] from a date's first run until then, and afterwards only the date in `succeededDates`.
//! A date in neither has had no run. So the answer needs none of the runs, which history removes.
//!
//! This file notes what happens. `spans` keeps a record in order, and `settle` draws the conclusions.

mod migration;
mod settle;
mod spans;

use jiff::civil::Date;
use kube::ResourceExt;

use super::child::Child;
use super::timetable::{Firing, Timetable};
use super::valid::ValidSchedule;
use crate::api::names::STANDS_IN_ANNOTATION;
use crate::api::{ActiveRun, DateRecord, FiringSpan, FiringState, Origin, ScheduleStatus, TriggerRecord};
use crate::clock::Millis;

#[derive(Clone, Copy)]
pub struct DateRules<'a> {
    pub schedule: &'a ValidSchedule,
    /// The schedule has run or skipped its own firings up to this instant.
    pub passed: Millis,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RunEnd {
    Succeeded,
    Failed,
}

impl RunEnd {
    /// A run that has been deleted has failed.
    pub fn of(child: Option<&Child>) -> Self {
        if child.is_some_and(Child::has_succeeded) { Self::Succeeded } else { Self::Failed }
    }
}

impl DateRules<'_> {
    /// The date's record, which is made if there is none.
    pub fn record<'a>(&self, status: &'a mut ScheduleStatus, date: Date) -> &'a mut DateRecord {
        let has_succeeded = status.succeeded_dates.contains(date);
        let records = status.dates.get_or_insert_default();
        let index = records.partition_point(|record| record.business_date < date);
        if records.get(index).is_none_or(|record| record.business_date != date) {
            records.insert(index, if has_succeeded { self.reopened(date) } else { DateRecord::new(date) });
        }
        &mut records[index]
    }

    /// The record of a date that had succeeded, and is now to have another run.
    fn reopened(&self, date: Date) -> DateRecord {
        let timetable = &self.schedule.timetable;
        let mut record = DateRecord::new(date);
        match timetable.first_on(date).filter(|first| first.time <= self.passed) {
            Some(first) => {
                let last = timetable.last(first, self.passed, |firing| firing.business_date == date);
                record.firings.push(FiringSpan::new(first.time, last.time, FiringState::Succeeded));
                record.fired = true;
            }
            None => record.trigger = Some(TriggerRecord { run: String::new(), state: FiringState::Succeeded }),
        }
        record
    }

    /// A run has been made, or rerun. It is now the newest of its firing, or its date's newest trigger.
    pub fn note_start(&self, status: &mut ScheduleStatus, child: &Child) {
        let record = self.record(status, child.business_date);
        let only_firing = self.only_firing(record);
        let names_its_firing = matches!(child.origin, Origin::Firing | Origin::Backfill)
            || child.run.annotations().contains_key(STANDS_IN_ANNOTATION);
        let run = child.name.clone();
        let Some(time) = (if names_its_firing { Some(child.time) } else { only_firing }) else {
            record.trigger = Some(TriggerRecord { run, state: FiringState::Unfinished });
            return;
        };
        // A trigger counts only if it was made after the date's first run.
        if record.firings.is_empty() || only_firing == Some(time) {
            record.trigger = None;
        }
        record.fired |= child.origin == Origin::Firing;
        let span = FiringSpan::new(time, time, FiringState::Unfinished);
        self.put(record, FiringSpan { run: Some(run), previous: child.previous_time(), ..span });
    }

    /// The end of a run counts only if no newer one has taken its place.
    pub fn note_end(&self, status: &mut ScheduleStatus, run: &ActiveRun, end: RunEnd) {
        let records = status.dates.get_or_insert_default();
        let date = run.business_date.parse().ok();
        let Some(index) = records.iter().position(|record| Some(record.business_date) == date) else { return };
        let record = &mut records[index];
        let is_first_success = record.firings.iter().all(|span| span.state != FiringState::Succeeded);
        let trigger = record.trigger.as_mut().filter(|trigger| trigger.run == run.name);
        let span = record.firings.iter_mut().find(|span| span.run.as_ref() == Some(&run.name));
        match (trigger, span, end) {
            (None, None, _) => {}
            (Some(trigger), _, RunEnd::Succeeded) => trigger.state = FiringState::Succeeded,
            (Some(TriggerRecord { state, .. }), _, RunEnd::Failed)
            | (_, Some(FiringSpan { state, .. }), RunEnd::Failed) => {
                *state = FiringState::Failed;
                record.overtaken = false;
            }
            (None, Some(span), RunEnd::Succeeded) => {
                let time = span.first;
                *span = FiringSpan::new(time, time, FiringState::Succeeded);
                replace_skipped(record, time, FiringState::Succeeded);
                if run.origin == Origin::Firing {
                    for earlier in &mut records[..index] {
                        cover_earlier_date(earlier, time);
                        earlier.overtaken |= is_first_success;
                    }
                }
            }
        }
    }

    /// The schedule has moved past the firings of `timetable` from `first` to `last` without running them.
    /// Dates that lie wholly between the two get no record, and so count as having had no run.
    pub fn note_not_run(
        &self,
        status: &mut ScheduleStatus,
        timetable: &Timetable,
        first: Firing,
        last: Firing,
        state: FiringState,
    ) {
        let end_of_first_date = timetable.last(first, last.time, |firing| firing.business_date == first.business_date);
        let mut parts = vec![(first, end_of_first_date)];
        if last.business_date != first.business_date {
            parts.push((timetable.first_on(last.business_date).unwrap_or(last), last));
        }
        for (from, to) in parts {
            let record = self.record(status, from.business_date);
            record.fired = true;
            self.put(record, FiringSpan::new(from.time, to.time, state));
        }
    }

    /// The date's firing, if it has just one and that has passed. Any later run for the date stands in for it.
    pub fn only_firing(&self, record: &DateRecord) -> Option<Millis> {
        let without_a_run = self.next_without_a_run(record, Millis::MIN).map(|firing| firing.time);
        match (&record.firings[..], without_a_run) {
            ([span], None) if span.first == span.last => Some(span.first),
            ([], Some(time)) if time <= self.passed && self.next_without_a_run(record, time).is_none() => Some(time),
            _ => None,
        }
    }

    /// The date's first firing after `after` that has had no run and has not been skipped: one that is yet to come, or
    /// one that the schedule never came by.
    pub fn next_without_a_run(&self, record: &DateRecord, mut after: Millis) -> Option<Firing> {
        // A delay has no firings but those that it made.
        if self.schedule.timetable.is_delay() {
            return None;
        }
        loop {
            let firing = self.schedule.timetable.next_on(record.business_date, after)?;
            // Where the schedule has followed the date itself, the record has every firing that there was. The current
            // rule may show others, if it has been edited.
            let was_followed = record.fired && (self.schedule.own_start()..=self.passed).contains(&firing.time);
            after = match record.span_at(firing.time) {
                Some(span) => span.last,
                None if was_followed || self.has_had_its_one_firing(record, firing) => self.passed,
                None => return Some(firing),
            };
        }
    }

    /// An edit of the time of day does not give a past date a second firing.
    fn has_had_its_one_firing(&self, record: &DateRecord, firing: Firing) -> bool {
        let has_had_one = matches!(&record.firings[..], [span] if span.first == span.last);
        has_had_one && firing.time <= self.passed && !self.schedule.timetable.fires_several_times_a_date()
    }
}

/// A success covers the firings that were skipped before it. But a date that has had no run at all has not succeeded,
/// and is left for a backfill.
fn cover_earlier_date(record: &mut DateRecord, success: Millis) {
    let state = if record.has_had_a_run() { FiringState::Succeeded } else { FiringState::Missed };
    replace_skipped(record, success, state);
}

fn replace_skipped(record: &mut DateRecord, before: Millis, state: FiringState) {
    for span in &mut record.firings {
        if span.state == FiringState::Skipped && span.last < before {
            span.state = state;
        }
    }
}
