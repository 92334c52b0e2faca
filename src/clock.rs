//! Time as plain numbers, so that decisions can take `now` as an argument.

use std::time::Duration;

use jiff::civil::Weekday;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use tokio::time::Instant;

/// Milliseconds: a length of time, or an instant counted from the Unix epoch.
pub type Millis = i64;

pub const SECOND: Millis = 1000;

pub fn duration(length: Millis) -> Duration {
    Duration::from_millis(length.max(0) as u64)
}

pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or_default()
}

/// Whole seconds, as the API server keeps them, so that a status read back equals the one written.
pub fn api_time(at: Millis) -> Time {
    Time(api_timestamp(at - at.rem_euclid(SECOND)))
}

pub fn wall() -> Millis {
    Timestamp::now().as_millisecond()
}

pub fn micro_time(at: Millis) -> MicroTime {
    MicroTime(api_timestamp(at))
}

/// Kubernetes' types hold the timestamp of an older jiff than ours.
fn api_timestamp(at: Millis) -> k8s_openapi::jiff::Timestamp {
    k8s_openapi::jiff::Timestamp::from_millisecond(at).unwrap_or_default()
}

pub fn parse_duration(text: &str) -> Result<Millis, String> {
    let parsed = text.parse::<SignedDuration>().ok().and_then(|length| u64::try_from(length.as_millis()).ok());
    let fitting = parsed.filter(|millis| *millis < 1 << 42);
    fitting.map(|millis| millis as Millis).ok_or(format!("{text:?} is not a duration; write it like 90s, 15m or 1h30m"))
}

pub fn parse_time(text: &str) -> Result<Millis, String> {
    let parsed = text.parse::<Timestamp>().map(Timestamp::as_millisecond);
    parsed.map_err(|_| format!("{text:?} is not a time; write it like \"2027-01-04T06:00:00+08:00\""))
}

/// The wall clock at start, carried on by the monotonic one: setting the system time cannot stretch a lease.
#[derive(Clone, Copy)]
pub struct Clock {
    wall: Millis,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { wall: wall(), started: Instant::now() }
    }

    pub fn now(&self) -> Millis {
        self.wall + self.started.elapsed().as_millis() as Millis
    }

    pub async fn sleep_until(&self, at: Millis) {
        tokio::time::sleep_until(self.started + duration(at - self.wall)).await;
    }
}

pub fn parse_weekday(text: &str) -> Result<Weekday, String> {
    const NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let mut days = Weekday::Monday.cycle_forward().zip(NAMES);
    let named = days.find(|(_, name)| text.len() >= 3 && name.starts_with(&text.to_lowercase()));
    named.map(|(day, _)| day).ok_or(format!("{text:?} is no weekday; write it like Sat"))
}
