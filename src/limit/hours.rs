//! When a limit is closed. Pure.

use std::ops::Range;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::api::{BatchLimitSpec, ClosedHours};
use crate::clock::{self, Millis};
use crate::run::spec_error::{SpecError, optional, required};
use crate::shards::windows::time_zone;

const MINUTES_IN_A_DAY: i64 = 24 * 60;
/// Closed hours repeat each week, so this always finds the next. Estimates look no further.
const DAYS_AHEAD: usize = 15;

#[derive(Clone, Debug)]
pub struct Hours {
    zone: TimeZone,
    closings: Vec<Closing>,
}

#[derive(Clone, Debug)]
struct Closing {
    /// On the clock, from the midnight of the day on which it begins.
    minutes: Range<i64>,
    /// Every day if empty.
    days: Vec<Weekday>,
}

impl Hours {
    pub fn new(spec: &BatchLimitSpec) -> Result<Self, SpecError> {
        let zone = optional("timeZone", &spec.time_zone, time_zone)?.unwrap_or(TimeZone::UTC);
        let closings = spec.closed.iter().flatten().map(Closing::new).collect::<Result<_, _>>()?;
        Ok(Self { zone, closings })
    }

    /// The closed stretches that have not ended by `now`, in order.
    pub fn closed(&self, now: Millis) -> Vec<Range<Millis>> {
        let today = Timestamp::from_millisecond(now).unwrap_or_default().to_zoned_datetime(self.zone.clone()).date();
        let days = today.saturating_sub(1.day()).series(1.day()).take(DAYS_AHEAD);
        let stretches =
            days.flat_map(|day| self.closings.iter().filter_map(move |closing| closing.on(day, &self.zone)));
        merged(stretches).into_iter().filter(|stretch| stretch.end > now).collect()
    }

    /// When it opens again, if it is closed now.
    pub fn closed_until(&self, now: Millis) -> Option<Millis> {
        self.closed(now).first().filter(|stretch| stretch.contains(&now)).map(|stretch| stretch.end)
    }
}

impl Closing {
    fn new(hours: &ClosedHours) -> Result<Self, SpecError> {
        let from = required("closed[].from", &hours.from, minute_of_day)?;
        let until = required("closed[].until", &hours.until, minute_of_day)?;
        let until = if until <= from { until + MINUTES_IN_A_DAY } else { until };
        let days = hours.days.iter().flatten().map(|day| required("closed[].days", day, clock::parse_weekday));
        Ok(Self { minutes: from..until, days: days.collect::<Result<_, _>>()? })
    }

    fn on(&self, day: Date, zone: &TimeZone) -> Option<Range<Millis>> {
        if !self.days.is_empty() && !self.days.contains(&day.weekday()) {
            return None;
        }
        let on_the_clock = |minutes: i64| {
            zone.to_ambiguous_timestamp(day.to_datetime(Time::midnight()).saturating_add(minutes.minutes()))
        };
        // Where a change of the clocks leaves a doubt, it is closed for longer.
        let start = on_the_clock(self.minutes.start).earlier().ok()?;
        let end = on_the_clock(self.minutes.end).later().ok()?;
        Some(start.as_millisecond()..end.as_millisecond())
    }
}

fn minute_of_day(text: &str) -> Result<i64, String> {
    let parts = text.split_once(':').and_then(|(hour, minute)| hour.parse::<u8>().ok().zip(minute.parse::<u8>().ok()));
    let minute = parts.map(|(hour, minute)| i64::from(hour) * 60 + i64::from(minute));
    minute
        .filter(|minute| *minute <= MINUTES_IN_A_DAY)
        .ok_or(format!("{text:?} is no time of day; write it like \"08:00\""))
}

/// In order, with those that touch made one.
pub fn merged(stretches: impl Iterator<Item = Range<Millis>>) -> Vec<Range<Millis>> {
    let set: rangemap::RangeSet<Millis> = stretches.filter(|stretch| !stretch.is_empty()).collect();
    set.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn closed(hours: serde_json::Value, now: &str) -> Vec<String> {
        let spec = serde_json::from_value(json!({"closed": hours, "timeZone": "Europe/London"})).unwrap();
        let stretches = Hours::new(&spec).unwrap().closed(clock::parse_time(now).unwrap());
        stretches
            .iter()
            .take(2)
            .map(|it| format!("{} {}", clock::timestamp(it.start), clock::timestamp(it.end)))
            .collect()
    }

    #[test]
    fn office_hours_skip_the_weekend_and_follow_summer_time() {
        let office = json!([{"from": "08:00", "until": "18:00", "days": ["Mon", "friday"]}]);
        assert_eq!(
            closed(office, "2027-03-26T12:00:00Z"),
            ["2027-03-26T08:00:00Z 2027-03-26T18:00:00Z", "2027-03-29T07:00:00Z 2027-03-29T17:00:00Z"]
        );
    }

    #[test]
    fn hours_past_midnight_belong_to_the_day_they_begin_and_join_the_next() {
        let hours = json!([{"from": "22:00", "until": "6:00", "days": ["Mon"]}, {"from": "06:00", "until": "24:00", "days": ["Tue"]}]);
        assert_eq!(closed(hours, "2027-01-05T01:00:00Z")[0], "2027-01-04T22:00:00Z 2027-01-06T00:00:00Z");
    }

    #[test]
    fn an_hour_that_comes_twice_is_closed_both_times() {
        let hours = json!([{"from": "01:15", "until": "01:45"}]);
        assert_eq!(closed(hours, "2027-10-31T00:00:00Z")[0], "2027-10-31T00:15:00Z 2027-10-31T01:45:00Z");
    }
}
