//! The fields of a cron expression. What crontab, Quartz and Spring read differently is refused.

use std::collections::BTreeSet;

use jiff::civil::{Date, Weekday};

const WEEKDAYS: &[&str] = &["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const MONTHS: &[&str] = &["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];

pub type Values = BTreeSet<i16>;

pub struct Field {
    name: &'static str,
    lowest: i16,
    highest: i16,
    /// Where `*` and `N/step` end.
    open_end: i16,
    names: &'static [&'static str],
}

pub const SECOND: Field = Field { name: "second", lowest: 0, highest: 59, open_end: 59, names: &[] };
pub const MINUTE: Field = Field { name: "minute", ..SECOND };
pub const HOUR: Field = Field { name: "hour", highest: 23, open_end: 23, ..SECOND };
pub const MONTH: Field = Field { name: "month", lowest: 1, highest: 12, open_end: 12, names: MONTHS };
pub const YEAR: Field = Field { name: "year", lowest: 1970, highest: 2199, open_end: 2199, names: &[] };
const DAY: Field = Field { name: "day of the month", lowest: 1, highest: 31, open_end: 31, names: &[] };
const DAYS_BEFORE_LAST: Field = Field { name: "number of days before the last", lowest: 0, highest: 30, ..DAY };
const WEEKDAY: Field = Field { name: "weekday", lowest: 0, highest: 6, open_end: 6, names: WEEKDAYS };
/// In crontab 7 is Sunday too, but as in a CronJob `1/2` ends on Saturday.
const CRONTAB_WEEKDAY: Field = Field { highest: 7, ..WEEKDAY };

impl Field {
    pub fn parse(&self, text: &str) -> Result<Values, String> {
        let mut values = Values::new();
        for part in text.split(',') {
            let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
            let (first, last) = match range.split_once('-') {
                _ if range == "*" => (self.lowest, self.open_end),
                Some((first, last)) => (self.value(first)?, self.value(last)?),
                None if step.is_some() => (self.value(range)?, self.open_end.max(self.value(range)?)),
                None => (self.value(range)?, self.value(range)?),
            };
            let size = self.highest - self.lowest + 1;
            let step = step
                .map_or(Some(1), number)
                .filter(|step| (1..=size).contains(step))
                .ok_or(format!("in {part:?} the step must be 1 to {size}; for a longer period use spec.every"))?;
            if first <= last {
                values.extend((first..=last).step_by(step as usize));
            } else if step == 1 && self.name != YEAR.name {
                values.extend((first..=self.highest).chain(self.lowest..=last));
            } else {
                return Err(format!("{part:?} runs backwards; list its values"));
            }
        }
        Ok(values)
    }

    fn value(&self, text: &str) -> Result<i16, String> {
        let named = self.names.iter().position(|name| *name == text).map(|index| self.lowest + index as i16);
        let value = named.or(number(text)).filter(|value| (self.lowest..=self.highest).contains(value));
        let or_name = self.names.first().map_or_default(|name| format!(", or a name such as {name}"));
        value.ok_or(format!("{text:?} is no {}; write {} to {}{or_name}", self.name, self.lowest, self.highest))
    }
}

fn number(text: &str) -> Option<i16> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

/// What the field for the day of the month, or that for the weekday, asks of a date.
#[derive(Clone, Debug)]
pub enum DayRule {
    Days(Values),
    Weekdays(Values),
    /// `L` and `L-3`.
    BeforeLast(i8),
    /// `15W`.
    WeekdayNear(i8),
    /// `LW` and `L-5W`.
    WeekdayNearBeforeLast(i8),
    /// `FRI#3`, or `FRIL` as -1.
    Nth(i8, Weekday),
}

impl DayRule {
    /// Any of the rules will do. None asks nothing.
    pub fn of_month(text: &str, is_quartz: bool) -> Result<Vec<Self>, String> {
        match text {
            "*" | "?" => Ok(Vec::new()),
            _ if !is_quartz && text.contains(['L', 'W']) => {
                Err(format!("{text:?} is Quartz's; put a field for the seconds in front"))
            }
            _ => text.split(',').map(Self::of_month_part).collect(),
        }
    }

    fn of_month_part(part: &str) -> Result<Self, String> {
        let day = part.trim_suffix('W');
        let days_before_last = match day.strip_prefix("L-") {
            Some(days) => Some(DAYS_BEFORE_LAST.value(days)? as i8),
            None => (day == "L").then_some(0),
        };
        Ok(match (days_before_last, part.ends_with('W')) {
            (Some(days), true) => Self::WeekdayNearBeforeLast(days),
            (Some(days), false) => Self::BeforeLast(days),
            (None, true) => Self::WeekdayNear(DAY.value(day)? as i8),
            (None, false) => Self::Days(DAY.parse(day)?),
        })
    }

    pub fn of_week(text: &str, is_quartz: bool) -> Result<Option<Self>, String> {
        let named = |name: &str| {
            let index = WEEKDAYS.iter().position(|known| *known == name)?;
            Weekday::from_sunday_zero_offset(index as i8).ok()
        };
        let nth =
            text.split_once('#').and_then(|(day, nth)| Some((number(nth).filter(|n| (1..=5).contains(n))? as i8, day)));
        let nth = nth.or(text.strip_suffix('L').map(|day| (-1, day))).and_then(|(nth, day)| Some((nth, named(day)?)));
        let rule = match (text, nth) {
            ("*" | "?", _) => return Ok(None),
            _ if !is_quartz && text.contains(['L', '#']) => {
                return Err(format!("{text:?} is Quartz's; put a field for the seconds in front"));
            }
            _ if !is_quartz => Self::Weekdays(CRONTAB_WEEKDAY.parse(text)?.iter().map(|day| day % 7).collect()),
            (_, Some((nth, weekday))) => Self::Nth(nth, weekday),
            _ if text.contains(|c: char| c.is_ascii_digit() || "L#*".contains(c)) => {
                return Err(format!(
                    "{text:?}: with 6 or 7 fields write weekdays by name, as in MON-FRI, FRI#3 or FRIL, since Quartz and \
                     Spring number them differently"
                ));
            }
            _ => Self::Weekdays(WEEKDAY.parse(text)?),
        };
        Ok(Some(rule))
    }

    pub fn matches(&self, date: Date) -> bool {
        let last = date.days_in_month();
        match *self {
            Self::Days(ref days) => days.contains(&date.day().into()),
            Self::Weekdays(ref days) => days.contains(&date.weekday().to_sunday_zero_offset().into()),
            Self::BeforeLast(days) => date.day() == last - days,
            Self::Nth(nth, weekday) => date.nth_weekday_of_month(nth, weekday).is_ok_and(|found| found == date),
            Self::WeekdayNear(day) => weekday_near(date, day) == Some(date.day()),
            Self::WeekdayNearBeforeLast(days) => weekday_near(date, last - days) == Some(date.day()),
        }
    }
}

/// The day from Monday to Friday that is nearest to `day` in the month of `date`. It never leaves the month.
fn weekday_near(date: Date, day: i8) -> Option<i8> {
    let shift = match date.with().day(day).build().ok()?.weekday() {
        Weekday::Saturday if day == 1 => 2,
        Weekday::Saturday => -1,
        Weekday::Sunday if day == date.days_in_month() => -2,
        Weekday::Sunday => 1,
        _ => 0,
    };
    Some(day + shift)
}
