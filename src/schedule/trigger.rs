//! A run that a person asks for, and the firing that it stands in for.

use jiff::civil::Date;
use kube::ResourceExt;
use std::collections::BTreeMap;

use super::bookmark;
use super::dates::DateRules;
use super::timetable::Firing;
use super::valid::set_own_params;
use super::valid::{NewRun, ValidSchedule};
use crate::api::names::STANDS_IN_ANNOTATION;
use crate::api::{BatchRun, Origin, ScheduleStatus};
use crate::clock::{Millis, SECOND};

#[derive(Clone, Debug, Default)]
pub struct Trigger {
    /// That of `scheduled_time`, or else of a firing now, by default.
    pub business_date: Option<Date>,
    /// The firing to stand in for. It is needed only where the date has several.
    pub scheduled_time: Option<Millis>,
    /// These are added to the template's, or replace them.
    pub params: BTreeMap<String, String>,
}

impl Trigger {
    /// A run that stands in for a firing gets that firing's times, and so its windows. Any other gets the present.
    /// An error says why there can be no such run.
    pub fn run(self, schedule: &ValidSchedule, status: &ScheduleStatus, now: Millis) -> Result<BatchRun, String> {
        if let Some(key) = schedule.missing_param(&self.params) {
            return Err(format!("it requires the param {key}; give it with --param {key}=VALUE"));
        }
        let dates = DateRules { schedule, passed: bookmark::passed(status, now) };
        let named = self.scheduled_time.map(|time| self.named_firing(dates, status, time)).transpose()?;
        let today = schedule.timetable.business_date_at(now);
        let business_date = named.map(|firing| firing.business_date).or(self.business_date).unwrap_or(today);
        let record = dates.record(&mut status.clone(), business_date).clone();
        let stands_in_for = self.scheduled_time.or(dates.only_firing(&record));

        let second = now - now.rem_euclid(SECOND);
        let firing = Firing { time: stands_in_for.unwrap_or(second), business_date, is_certain: true };
        let previous =
            record.firings.iter().find(|span| Some(span.first) == stands_in_for).and_then(|span| span.previous);
        let name = schedule.marked_run_name(second, 't');
        let mut run = schedule.run(&NewRun { name, firing, previous, origin: Origin::Trigger });
        if stands_in_for.is_some() {
            run.annotations_mut().insert(STANDS_IN_ANNOTATION.into(), "true".into());
        }
        set_own_params(&mut run, self.params);
        Ok(run)
    }

    fn named_firing(&self, dates: DateRules, status: &ScheduleStatus, time: Millis) -> Result<Firing, String> {
        let timetable = &dates.schedule.timetable;
        let shown = timetable.show(time);
        // The timing may have been edited since the firing.
        let recorded = status.date_records().iter().find(|record| record.firings.iter().any(|span| span.first == time));
        let firing = match (recorded, timetable.next_even_before_start(time - 1)) {
            (Some(record), _) => Firing { time, business_date: record.business_date, is_certain: true },
            (None, Some(firing)) if firing.time == time => firing,
            (None, _) => {
                let hint = timetable
                    .previous(time)
                    .map(|previous| format!("; the one before is {}", timetable.show(previous)));
                return Err(format!("there is no firing at {shown}{}", hint.unwrap_or_default()));
            }
        };
        if time > dates.passed {
            return Err(format!("the firing at {shown} is yet to come"));
        }
        match self.business_date {
            Some(date) if date != firing.business_date => {
                Err(format!("the firing at {shown} is for {}; leave the business date out", firing.business_date))
            }
            _ => Ok(firing),
        }
    }
}
