//! A schedule's past and coming business dates.

use std::collections::BTreeMap;

use jiff::civil::Date;

use crate::api::{BatchRun, ConditionType, DateRecord, FiringState, ScheduleStatus};
use crate::clock::Millis;
use crate::schedule::timetable::{Firing, Recurrence};
use crate::schedule::{Child, ValidSchedule, still_counts};

/// A date shows the first of these that applies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum DateOutcome {
    Failed,
    Blocked,
    Held,
    Running,
    Succeeded,
    Skipped,
    Scheduled,
    /// The calendar leaves it out.
    Holiday,
}

impl DateOutcome {
    pub const ALL: [Self; 8] = [
        Self::Succeeded,
        Self::Failed,
        Self::Running,
        Self::Held,
        Self::Blocked,
        Self::Skipped,
        Self::Scheduled,
        Self::Holiday,
    ];

    pub fn of(child: &Child) -> Self {
        match child.ended() {
            Some(_) if child.has_succeeded() => Self::Succeeded,
            Some(_) => Self::Failed,
            None if child.link.held.is_some() => Self::Held,
            None if child.status().is_some_and(|status| status.holds(ConditionType::Blocked).is_some()) => {
                Self::Blocked
            }
            None => Self::Running,
        }
    }
}

pub struct ScheduleView<'a> {
    pub schedule: &'a ValidSchedule,
    pub status: &'a ScheduleStatus,
    /// The latest first.
    pub runs: Vec<Child<'a>>,
    pub now: Millis,
}

impl<'a> ScheduleView<'a> {
    pub fn new(
        schedule: &'a ValidSchedule,
        status: &'a ScheduleStatus,
        runs: impl Iterator<Item = &'a BatchRun>,
        now: Millis,
    ) -> Self {
        let mut runs: Vec<_> = runs.filter_map(|run| Child::of(run, &schedule.uid)).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.time));
        Self { schedule, status, runs, now }
    }

    /// With `delay` only the next firing is known, and only between runs.
    pub fn next_firings(&self, count: usize) -> Vec<Firing> {
        let timetable = &self.schedule.timetable;
        if self.schedule.spec().suspend {
            return Vec::new();
        }
        if let Recurrence::Delay(_) = timetable.recurrence {
            let Some(next) = &self.status.next_schedule_time else { return Vec::new() };
            return timetable.next(next.0.as_millisecond() - 1).into_iter().collect();
        }
        let firings = std::iter::successors(timetable.next(self.now), |firing| timetable.next(firing.time));
        firings.take_while(|firing| firing.is_certain).take(count).collect()
    }

    /// The outcome of each of `dates` that has one, with a run that shows it.
    pub fn calendar(&self, dates: impl Iterator<Item = Date>) -> BTreeMap<Date, (DateOutcome, Option<&str>)> {
        dates.filter_map(|date| Some((date, self.outcome(date)?))).collect()
    }

    fn outcome(&self, date: Date) -> Option<(DateOutcome, Option<&str>)> {
        let runs = || self.runs.iter().filter(move |run| run.business_date == date);
        if self.status.succeeded_dates.contains(date) {
            return Some((DateOutcome::Succeeded, runs().find(|run| run.has_succeeded()).map(|run| &*run.name)));
        }
        let unsucceeded = runs().filter(|run| !run.has_succeeded() && still_counts(self.status, run));
        let by_runs = unsucceeded.map(|run| (DateOutcome::of(run), Some(&*run.name)));
        let by_status = self.outcome_by_status(date).map(|outcome| (outcome, None));
        by_runs.chain(by_status).min_by_key(|(outcome, _)| *outcome)
    }

    /// What status alone tells of a date that has not succeeded, since its runs may be gone.
    fn outcome_by_status(&self, date: Date) -> Option<DateOutcome> {
        let timetable = &self.schedule.timetable;
        let record = self.status.date_record(date);
        let has = |state| record.is_some_and(|record| record.has(state));
        let is_yet_to_fire = !self.schedule.spec().suspend
            && timetable.next_on(date, self.now.max(timetable.start) - 1).is_some_and(|it| it.is_certain);
        let is_listed_as_skipped = |firing: Firing| {
            let second = crate::clock::api_time(firing.time);
            self.status.skipped.iter().any(|stretch| (&stretch.first..=&stretch.last).contains(&&second))
        };
        let is_under_way = has(FiringState::Succeeded) && record.is_some_and(|record| record.fired);
        if has(FiringState::Failed) {
            Some(DateOutcome::Failed)
        } else if has(FiringState::Outdated) {
            Some(DateOutcome::Held)
        } else if is_yet_to_fire && is_under_way {
            Some(DateOutcome::Running)
        } else if is_yet_to_fire {
            Some(DateOutcome::Scheduled)
        } else if record.is_some() || timetable.first_on(date).is_some_and(is_listed_as_skipped) {
            Some(DateOutcome::Skipped)
        } else {
            timetable.is_holiday(date).then_some(DateOutcome::Holiday)
        }
    }

    /// The dates that have had a run and have not succeeded, the latest first, each with what it lacks.
    pub fn open_dates(&self) -> Vec<(Date, String)> {
        let records = self.status.date_records().iter().rev();
        let open = records.filter(|record| !self.status.succeeded_dates.contains(record.business_date));
        open.map(|record| (record.business_date, self.lacking(record))).collect()
    }

    fn lacking(&self, record: &DateRecord) -> String {
        let show = |time| self.schedule.timetable.show(time);

        if let Some(trigger) = record.trigger.as_ref().filter(|trigger| trigger.state != FiringState::Succeeded) {
            return format!("{} {}", trigger.run, trigger.state.phrase());
        }
        let spans: Vec<_> = record.firings.iter().filter(|span| span.state != FiringState::Succeeded).collect();
        let failed = spans.iter().find(|span| span.state == FiringState::Failed);
        match failed.or(spans.first()) {
            Some(span) => {
                let has_others = spans.len() > 1 || span.first < span.last;
                let others = if has_others { ", and others have not succeeded either" } else { "" };
                format!("the firing of {} {}{others}", show(span.first), span.state.phrase())
            }
            None => record.next.map_or_default(|next| format!("the firing of {} has not run", show(next))),
        }
    }
}

/// `cron 30 0 * * * in Asia/Shanghai`.
pub fn rule(timing: &crate::api::Timing) -> String {
    let rules = [("cron", &timing.cron), ("every", &timing.every), ("delay", &timing.delay)];
    let recurrence: String =
        rules.iter().filter_map(|(name, text)| Some(format!("{name} {}", text.as_ref()?))).collect();
    if recurrence.is_empty() {
        return "a template, which runs when it is triggered".into();
    }
    recurrence + &timing.time_zone.as_ref().map_or_default(|zone| format!(" in {zone}"))
}

/// The conditions that call for attention, as a title and a message.
pub fn warnings(status: &ScheduleStatus) -> Vec<(&str, &str)> {
    let mut warnings = Vec::new();
    for condition in &status.conditions {
        let title = match condition.type_.parse() {
            Ok(ConditionType::Ready)
                if !matches!(condition.reason.as_str(), "Scheduled" | "Template" | "Suspended") =>
            {
                &condition.reason
            }
            Ok(ConditionType::RunFailed | ConditionType::Late | ConditionType::CalendarExpiring)
                if condition.status == "True" =>
            {
                &condition.type_
            }
            _ => continue,
        };
        warnings.push((title.as_str(), condition.message.as_str()));
    }
    warnings
}
