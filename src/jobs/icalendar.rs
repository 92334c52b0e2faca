//! An iCalendar file of holidays as a calendar's ConfigMap.

use std::collections::BTreeMap;

use icalendar::parser::{Component, read_calendar, unfold};
use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::{Value, json};

use crate::text::one_line;

/// A longer event is more likely a season or a mistake than a closure.
const MAX_DAYS: i32 = 31;

pub fn is_icalendar(text: &str) -> bool {
    text.trim_start().starts_with("BEGIN:VCALENDAR")
}

pub struct HolidayCalendar {
    pub config_map: Value,
    /// The end of the last year that has an event, since the file does not say how far it reaches.
    pub valid_until: Date,
}

/// Every event is a holiday.
pub fn convert(text: &str, name: &str) -> Result<HolidayCalendar, String> {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let unfolded = unfold(&(lines.join("\r\n") + "\r\n"));
    let calendar =
        read_calendar(&unfolded).map_err(|_| "it is no whole iCalendar file; check that each BEGIN has its END")?;
    let mut holidays = BTreeMap::<Date, Vec<String>>::new();
    for event in calendar.components.iter().filter(|component| component.name == "VEVENT") {
        let title = one_line(property(event, "SUMMARY").unwrap_or("holiday"), 100);
        if property(event, "STATUS") == Some("CANCELLED") {
            continue;
        }
        for date in dates_of(event).map_err(|why| format!("the event {title:?} {why}"))? {
            holidays.entry(date).or_default().push(title.clone());
        }
    }
    let valid_until = holidays.keys().next_back().ok_or("it has no event")?.last_of_year();
    let lines: String = holidays.iter().map(|(date, titles)| format!("{date} # {}\n", titles.join("; "))).collect();
    let data = json!({"holidays": lines, "validUntil": valid_until});
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
    Ok(HolidayCalendar { config_map, valid_until })
}

fn property<'a>(event: &'a Component, name: &str) -> Option<&'a str> {
    event.find_prop(name).map(|property| property.val.as_str().trim())
}

fn dates_of(event: &Component) -> Result<Vec<Date>, &'static str> {
    if property(event, "RRULE").is_some() || property(event, "RDATE").is_some() {
        return Err("repeats by a rule; export the calendar with an event for each date");
    }
    let first = whole_day(property(event, "DTSTART").ok_or("has no DTSTART")?)?;
    let days = match (property(event, "DTEND"), property(event, "DURATION")) {
        // The end is the day after the last. Some publishers give the day itself.
        (Some(end), _) => (whole_day(end)? - first).get_days().max(1),
        (None, Some(length)) => days_in(length).ok_or("has a DURATION that is not in whole days")?,
        (None, None) => 1,
    };
    if days > MAX_DAYS {
        return Err("lasts over 31 days; remove it, or split it");
    }
    Ok(first.series(1.day()).take(days as usize).collect())
}

/// `20270104`, or local midnight as Outlook writes a whole day.
fn whole_day(text: &str) -> Result<Date, &'static str> {
    let day = text.trim_suffix("T000000");
    Date::strptime("%Y%m%d", day).map_err(|_| "does not last whole days; remove it, or make it an all-day event")
}

fn days_in(duration: &str) -> Option<i32> {
    let span: jiff::Span = duration.parse().ok()?;
    Some(span.get_weeks() * 7 + span.get_days()).filter(|days| *days > 0)
}
