//! Time windows on a zone's calendar.

use std::sync::LazyLock;

use jiff::civil::{Date, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp};
use serde::{Deserialize, Serialize};

use super::MAX_SHARDS;

/// Uses the bundled rules and never the image's, because the operator and every worker must cut at the same instants.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);
    let zone = ZONES.get(name).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| format!("{name:?} is not a time zone; write an IANA name such as Asia/Shanghai or UTC"))
}

pub fn rfc3339(instant: Timestamp, zone: &TimeZone) -> String {
    // The offset is cut to whole minutes. RFC 3339 allows no seconds in it, and some zones had them until 1972.
    let offset = Offset::from_seconds(zone.to_offset(instant).seconds() / 60 * 60).unwrap_or(Offset::UTC);
    instant.display_with_offset(offset).to_string()
}

/// `2027-01-04`, or `2027-01-04T00:00:00Z`, which is what Kustomize makes of an unquoted date.
pub fn date(text: &str) -> Result<Date, String> {
    let plain = text.trim_suffix("T00:00:00Z");
    Date::strptime("%Y-%m-%d", plain).map_err(|_| format!("{text:?} is not a date; write it like \"2027-01-04\""))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Length {
    Minutes(i64),
    Days(i64),
    Months(i64),
}

impl Length {
    fn parse(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let number = number.parse::<i32>().map(i64::from);
        match (number, unit) {
            (Ok(n), "min") => Ok(Self::Minutes(n)),
            (Ok(n), "h") => Ok(Self::Minutes(n * 60)),
            (Ok(n), "d") => Ok(Self::Days(n)),
            (Ok(n), "w") => Ok(Self::Days(n * 7)),
            (Ok(n), "mo") => Ok(Self::Months(n)),
            (Ok(n), "y") => Ok(Self::Months(n * 12)),
            _ => Err(format!("{text:?} is not a length; write a number and one of min, h, d, w, mo, y")),
        }
    }
}

/// What a window's bound may count from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Anchors {
    pub business_date: Option<Date>,
    pub scheduled_time: Option<Timestamp>,
    pub previous_scheduled_time: Option<Timestamp>,
}

/// Whether `bound` is a bare length in hours or minutes, which is easily taken to count from the firing.
pub fn is_bare_clock_length(bound: &str) -> bool {
    bound.starts_with(['+', '-']) && matches!(Length::parse(bound), Ok(Length::Minutes(_)))
}

/// An instant with the local time that was meant. They differ on a day whose midnight the clocks skip.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Moment {
    instant: Timestamp,
    local: DateTime,
}

impl Moment {
    fn local(local: DateTime, zone: &TimeZone) -> Option<Self> {
        Some(Self { instant: zone.to_timestamp(local).ok()?, local })
    }

    fn at(instant: Timestamp, zone: &TimeZone) -> Self {
        Self { instant, local: zone.to_datetime(instant) }
    }

    /// Minutes are elapsed time, and days and months keep the local time of day. `None` if the result is out of range.
    fn plus(self, times: i64, length: Length, zone: &TimeZone) -> Option<Self> {
        let calendar = |span: Result<Span, _>| Self::local(self.local.checked_add(span.ok()?).ok()?, zone);
        match length {
            _ if times == 0 => Some(self),
            Length::Minutes(n) => {
                let span = Span::new().try_minutes(n.checked_mul(times)?).ok()?;
                Some(Self::at(self.instant.checked_add(span).ok()?, zone))
            }
            Length::Days(n) => calendar(Span::new().try_days(n.checked_mul(times)?)),
            Length::Months(n) => calendar(Span::new().try_months(n.checked_mul(times)?)),
        }
    }

    /// `text` is the name of an anchor, a signed length, or both.
    fn relative(text: &str, zone: &TimeZone, anchors: &Anchors) -> Result<Option<Self>, String> {
        let (name, length) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
        let at = |instant: Option<Timestamp>| instant.map(|instant| Self::at(instant, zone));
        let (field, anchor) = match name {
            "scheduledTime" => (name, at(anchors.scheduled_time)),
            "previousScheduledTime" => (name, at(anchors.previous_scheduled_time)),
            "businessDate" | "" => {
                ("businessDate", anchors.business_date.and_then(|day| Self::local(day.into(), zone)))
            }
            _ => return Ok(None),
        };
        let anchor = anchor.ok_or(format!("{text:?} counts from spec.{field}; set that too"))?;
        if length.is_empty() {
            return Ok(Some(anchor));
        }
        Ok(anchor.plus(1, Length::parse(length)?, zone))
    }

    fn parse(text: &str, zone: &TimeZone, anchors: &Anchors) -> Result<Self, String> {
        let moment = if !text.starts_with(|c: char| c.is_ascii_digit()) {
            Self::relative(text, zone, anchors)?
        } else if let Ok(day) = date(text) {
            Self::local(day.into(), zone)
        } else if let Ok(instant) = text.parse() {
            Some(Self::at(instant, zone))
        } else {
            text.parse().ok().and_then(|local| Self::local(local, zone))
        };
        moment.filter(|moment| moment.local.year() >= 1).ok_or(format!(
            "{text:?} is not a time; write \"2026-01-01\", \"2026-01-01T06:00\", \"2026-01-01T06:00:00+08:00\" or -90d"
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeWindows {
    from: Moment,
    until: Timestamp,
    every: Length,
    #[serde(with = "zone_name")]
    zone: TimeZone,
    count: u64,
}

/// The field of `shards.windows` that is at fault, and the mend.
#[derive(Debug)]
pub struct WindowsError {
    pub field: &'static str,
    pub problem: String,
}

impl TimeWindows {
    pub fn new(from: &str, until: &str, every: &str, zone: &str, anchors: &Anchors) -> Result<Self, WindowsError> {
        let fault_in = |field| move |problem| WindowsError { field, problem };
        let zone = time_zone(zone).map_err(fault_in("timeZone"))?;
        // From `businessDate` until `scheduledTime-1h`, a date's first firing has nothing to do yet.
        let grows_with_each_firing = until.starts_with("scheduledTime") && !from.starts_with("scheduledTime");
        let from = Moment::parse(from, &zone, anchors).map_err(fault_in("from"))?;
        let mut until = Moment::parse(until, &zone, anchors).map_err(fault_in("until"))?.instant;
        if grows_with_each_firing {
            until = until.max(from.instant);
        }
        let every = Length::parse(every).map_err(fault_in("every"))?;
        if until < from.instant {
            return Err(WindowsError { field: "until", problem: "it is before from; swap them".into() });
        }
        let mut windows = Self { from, until, every, zone, count: 0 };
        if windows.instant(MAX_SHARDS) < until {
            let problem = "this makes more than 10,000,000 windows; make it longer".into();
            return Err(WindowsError { field: "every", problem });
        }
        windows.count = windows.find_count();
        Ok(windows)
    }

    /// Searches for the first window that would start at or after `until`. Windows differ in length, so no division
    /// gives it.
    fn find_count(&self) -> u64 {
        let mut least = 0;
        let mut most = MAX_SHARDS;
        while least < most {
            let middle = least.midpoint(most);
            if self.instant(middle) < self.until { least = middle + 1 } else { most = middle }
        }
        least
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Where window `k` starts, in RFC 3339.
    pub fn bound(&self, k: u64) -> String {
        rfc3339(self.instant(k), &self.zone)
    }

    /// Always counted from `from`, so that month ends do not drift.
    fn instant(&self, k: u64) -> Timestamp {
        self.from.plus(k as i64, self.every, &self.zone).map_or(self.until, |bound| bound.instant.min(self.until))
    }
}

mod zone_name {
    use jiff::tz::TimeZone;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(zone: &TimeZone, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(zone.iana_name().unwrap_or("UTC"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
        super::time_zone(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
