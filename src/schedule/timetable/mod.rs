//! A schedule's firings: its rule, on its zone's clock, on the days that its calendar allows.

pub mod calendar;
pub mod cron;
mod cron_fields;
mod date_list;

use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use calendar::Calendar;
use cron::{Cron, HORIZON_DAYS};

use crate::api::Timing;
use crate::clock::{self, Millis, SECOND};
use crate::run::spec_error::{SpecError, optional};
use crate::shards::windows::{rfc3339, time_zone};

const DAY: Millis = 86_400 * SECOND;
/// About ten years. The bound keeps date arithmetic in range.
const MAX_OFFSET_DAYS: i64 = 3660;

#[derive(Clone, Debug)]
pub enum Recurrence {
    Cron(Box<Cron>),
    Every(Millis),
    Delay(Millis),
    /// A template, which runs only when it is triggered.
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firing {
    pub time: Millis,
    pub business_date: Date,
    /// False if the calendar does not reach far enough to tell whether it fires.
    pub is_certain: bool,
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub recurrence: Recurrence,
    pub zone: TimeZone,
    /// A firing's business date is its local date plus this.
    offset_days: i64,
    /// Only a backfill goes back before this. `every` counts from here.
    pub start: Millis,
    pub calendar: Arc<Calendar>,
}

fn period(text: &str) -> Result<Millis, String> {
    let length = clock::parse_duration(text)?;
    if length < SECOND {
        return Err("the shortest is 1s".into());
    }
    Ok(length)
}

impl Timetable {
    pub fn new(timing: &Timing, created: Millis, calendar: Arc<Calendar>) -> Result<Self, SpecError> {
        let cron = optional("cron", &timing.cron, Cron::parse)?.map(Box::new).map(Recurrence::Cron);
        let every = optional("every", &timing.every, period)?.map(Recurrence::Every);
        let delay = optional("delay", &timing.delay, period)?.map(Recurrence::Delay);
        let start_at = optional("startAt", &timing.start_at, clock::parse_time)?;
        let after_delay =
            optional("initialDelay", &timing.initial_delay, clock::parse_duration)?.map(|wait| created + wait);
        Ok(Self {
            recurrence: cron.or(every).or(delay).unwrap_or(Recurrence::Never),
            zone: optional("timeZone", &timing.time_zone, time_zone)?.unwrap_or(TimeZone::UTC),
            offset_days: timing.business_date_offset.clamp(-MAX_OFFSET_DAYS, MAX_OFFSET_DAYS),
            start: start_at.max(after_delay).unwrap_or(created),
            calendar,
        })
    }

    /// Whether it can fire more than once in a minute.
    pub fn is_frequent(&self) -> bool {
        match &self.recurrence {
            Recurrence::Cron(cron) => cron.fires_within_a_minute(),
            Recurrence::Every(period) | Recurrence::Delay(period) => *period < 60 * SECOND,
            Recurrence::Never => false,
        }
    }

    pub fn is_holiday(&self, date: Date) -> bool {
        self.calendar.fires_on(date) == Some(false)
    }

    pub fn is_template(&self) -> bool {
        matches!(self.recurrence, Recurrence::Never)
    }

    pub fn is_delay(&self) -> bool {
        matches!(self.recurrence, Recurrence::Delay(_))
    }

    pub fn fires_several_times_a_date(&self) -> bool {
        match &self.recurrence {
            Recurrence::Cron(cron) => cron.fires_within_a_day(),
            Recurrence::Every(period) | Recurrence::Delay(period) => *period < DAY,
            Recurrence::Never => false,
        }
    }

    /// In RFC 3339, with the zone's offset.
    pub fn show(&self, time: Millis) -> String {
        rfc3339(clock::timestamp(time), &self.zone)
    }

    pub fn business_date_at(&self, time: Millis) -> Date {
        self.zone.to_datetime(clock::timestamp(time)).date().saturating_add(self.offset_days.days())
    }

    /// A firing at an instant that need not be one of the rule's.
    pub fn firing_at(&self, time: Millis) -> Firing {
        Firing { time, business_date: self.business_date_at(time), is_certain: true }
    }

    /// When the day begins whose firings have this business date.
    pub fn day_start(&self, business_date: Date) -> Option<Millis> {
        let day = business_date.checked_sub(self.offset_days.days()).ok()?;
        Some(self.zone.to_timestamp(day.into()).ok()?.as_millisecond())
    }

    /// The rule's first instant after `after` and its business date, whatever the calendar says. A delay may fire at
    /// any instant.
    fn instant_after(&self, after: Millis) -> Option<(Millis, Date)> {
        let time = match &self.recurrence {
            Recurrence::Cron(cron) => {
                let (time, date) = cron.next(clock::timestamp(after), &self.zone)?;
                return Some((time.as_millisecond(), date.saturating_add(self.offset_days.days())));
            }
            Recurrence::Every(period) => {
                let whole_periods = (after - self.start).div_euclid(*period);
                self.start + (whole_periods + 1) * period
            }
            Recurrence::Delay(_) => after + 1,
            Recurrence::Never => return None,
        };
        let is_in_range = jiff::Timestamp::from_millisecond(time).is_ok();
        is_in_range.then(|| (time, self.business_date_at(time)))
    }

    /// The first firing that is later than `after`, and not before the schedule's start.
    pub fn next(&self, after: Millis) -> Option<Firing> {
        self.next_even_before_start(after.max(self.start - 1))
    }

    pub fn next_even_before_start(&self, after: Millis) -> Option<Firing> {
        let (mut time, mut business_date) = self.instant_after(after)?;
        let horizon = time + HORIZON_DAYS as Millis * DAY;
        while time <= horizon {
            let verdict = self.calendar.fires_on(business_date);
            if verdict != Some(false) {
                return Some(Firing { time, business_date, is_certain: verdict.is_some() });
            }
            // The calendar rules out this date, so the rest of its instants are passed over.
            let end_of_day = self.day_start(business_date.tomorrow().ok()?)? - 1;
            (time, business_date) = self.instant_after(time.max(end_of_day))?;
        }
        None
    }

    /// The last of the firings from `first` to `until` for which `holds` is true. It must be true of `first`, and stay
    /// false once it is false. It is a binary search over time, so it takes some forty steps, however many firings
    /// there are.
    pub fn last(&self, first: Firing, until: Millis, holds: impl Fn(&Firing) -> bool) -> Firing {
        let mut last = first;
        let mut latest = until;
        while last.time < latest {
            let middle = last.time.midpoint(latest);
            match self.next_even_before_start(middle) {
                Some(firing) if firing.time <= latest && firing.is_certain && holds(&firing) => last = firing,
                _ => latest = middle,
            }
        }
        last
    }

    /// The first firing of `date` that is later than `after`, whether or not the schedule had started by then.
    pub fn next_on(&self, date: Date, after: Millis) -> Option<Firing> {
        let mut firing = self.next_even_before_start(after.max(self.day_start(date)? - 1))?;
        // Where the clocks skip the end of a day, that day's last firing is at the start of the next.
        while firing.business_date < date {
            firing = self.next_even_before_start(firing.time)?;
        }
        (firing.business_date == date).then_some(firing)
    }

    pub fn first_on(&self, date: Date) -> Option<Firing> {
        self.next_on(date, Millis::MIN)
    }

    /// The instant of the last firing before `time`. For a delay, it is as if that run had taken no time.
    pub fn previous(&self, time: Millis) -> Option<Millis> {
        if let Recurrence::Delay(delay) = self.recurrence {
            return Some(time - delay);
        }
        let date = self.business_date_at(time);
        let earlier_that_day = self.first_on(date).filter(|first| first.time < time);
        let first = earlier_that_day.or_else(|| self.first_on(self.previous_date(date)?))?;
        let previous = self.last(first, time - 1, |_| true).time;
        (previous < time).then_some(previous)
    }

    /// The latest earlier business date that has a firing, so that the days between two runs belong to one of them.
    pub fn previous_date(&self, business_date: Date) -> Option<Date> {
        let has_instant = |date: Date| match &self.recurrence {
            Recurrence::Cron(cron) => cron.fires_on(date.saturating_sub(self.offset_days.days())),
            Recurrence::Never => true,
            Recurrence::Every(_) | Recurrence::Delay(_) => {
                let first = self.day_start(date).and_then(|day_start| self.instant_after(day_start - 1));
                first.is_some_and(|(_, its_date)| its_date == date)
            }
        };
        let earlier = std::iter::successors(Some(business_date), |date| date.yesterday().ok()).skip(1);
        earlier.take(HORIZON_DAYS).find(|date| self.calendar.fires_on(*date) == Some(true) && has_instant(*date))
    }
}
