//! A rate of starts, as a token bucket in two halves: the operator says how credit is earned, and the workers record
//! what they have spent. So neither rewrites the other's znode. Pure.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::clock::Millis;

const SECONDS_IN_AN_HOUR: u64 = 3600;
/// What one start costs. A rate of one an hour earns one point each millisecond.
const START: u64 = SECONDS_IN_AN_HOUR * 1000;

/// So many starts in an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rate(pub u64);

impl Rate {
    /// A rate is shared out in equal parts, each of which may save up one start. There is a part for each start in a
    /// second, so no burst is larger than one second's worth.
    pub fn parts(self) -> u64 {
        (self.0 / SECONDS_IN_AN_HOUR).max(1)
    }

    /// The rate that so many of its parts make.
    pub fn of_parts(self, parts: u64) -> Self {
        Self(self.0 * parts / self.parts())
    }

    /// How many of its parts fit in `other`.
    pub fn parts_within(self, other: Self) -> u64 {
        // `of_parts` rounds down, by less than one start an hour.
        ((other.0 + 1) * self.parts() - 1) / self.0.max(1)
    }

    /// How long `starts` take.
    pub fn time_for(self, starts: u64) -> Millis {
        (starts.saturating_mul(START) / self.0.max(1)) as Millis
    }
}

const UNITS: [(&str, u64); 3] = [("s", SECONDS_IN_AN_HOUR), ("min", 60), ("h", 1)];

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(count, unit)| {
            let (_, in_an_hour) = UNITS.iter().find(|(name, _)| *name == unit)?;
            let count = count.parse::<u32>().ok().filter(|count| *count > 0)?;
            Some(Self(u64::from(count) * in_an_hour))
        });
        parsed.ok_or(format!("{text:?} is no rate; write it like 5/s, 30/min or 100/h"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (unit, in_an_hour) = UNITS.into_iter().find(|(_, size)| self.0.is_multiple_of(*size)).unwrap_or(UNITS[2]);
        write!(formatter, "{}/{unit}", self.0 / in_an_hour)
    }
}

/// How one queue earns starts. Its points count up from when it was opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Credit {
    /// What the workers record their spending under. A credit that is opened again has a new one.
    pub key: String,
    pub rate: Rate,
    /// Most starts that can be saved up.
    burst: u64,
    since: Millis,
    /// The points that had been earned by `since`.
    earned_before: u64,
    /// The points up to here can no longer be spent.
    expired: u64,
}

impl Credit {
    /// One that earns nothing yet.
    pub fn open(name: &str, now: Millis) -> Self {
        Self { key: format!("{name}@{now}"), ..Self::default() }
    }

    /// Earns at `rate` from `since` on. What has been saved so far stays.
    pub fn at_rate(&self, rate: Rate, since: Millis) -> Self {
        if rate == self.rate {
            return self.clone();
        }
        // Half of what may be saved up, since a task starts a varying moment after its claim.
        let burst = if rate.0 == 0 { 0 } else { (rate.parts() / 2).max(1) };
        Self {
            key: self.key.clone(),
            rate,
            burst,
            since,
            earned_before: self.earned(since),
            expired: self.used(0, since),
        }
    }

    fn earned(&self, now: Millis) -> u64 {
        let elapsed = now.saturating_sub(self.since).max(0) as u64;
        self.earned_before.saturating_add(self.rate.0.saturating_mul(elapsed))
    }

    /// The points that were spent, or were not spent in time.
    fn used(&self, spent: u64, now: Millis) -> u64 {
        let overflow = self.earned(now).saturating_sub(self.burst.saturating_mul(START));
        spent.max(self.expired).max(overflow)
    }

    pub fn starts_left(&self, spent: u64, now: Millis) -> u64 {
        self.earned(now).saturating_sub(self.used(spent, now)) / START
    }

    /// What has been spent after one more start.
    pub fn spend(&self, spent: u64, now: Millis) -> u64 {
        self.used(spent, now).saturating_add(START)
    }

    /// When there is next credit for a start. `None` if it earns nothing.
    pub fn next_start(&self, spent: u64, now: Millis) -> Option<Millis> {
        if self.rate.0 == 0 {
            return None;
        }
        let missing = self.spend(spent, now).saturating_sub(self.earned(now));
        Some(now.saturating_add_unsigned(missing.div_ceil(self.rate.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which a worker starts, if it tries each millisecond.
    fn starts(credit: &Credit, spent: &mut u64, times: std::ops::Range<Millis>) -> Vec<Millis> {
        let mut started = Vec::new();
        for now in times {
            while credit.starts_left(*spent, now) > 0 {
                *spent = credit.spend(*spent, now);
                started.push(now);
            }
        }
        started
    }

    #[test]
    fn a_rate_reads_and_prints_in_its_largest_unit() {
        assert_eq!("5/s".parse(), Ok(Rate(18_000)));
        assert_eq!("120/min".parse::<Rate>().unwrap().to_string(), "2/s");
        assert_eq!("61/h".parse::<Rate>().unwrap().to_string(), "61/h");
        for bad in ["0/s", "5", "5/m", "0.5/s", "-1/s"] {
            assert!(bad.parse::<Rate>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_long_rest_saves_no_more_than_the_burst() {
        let credit = Credit::open("db", 0).at_rate("4/s".parse().unwrap(), 0);
        let mut spent = 0;
        assert_eq!(starts(&credit, &mut spent, 60_000..60_600), [60_000, 60_000, 60_250, 60_500]);
        assert_eq!(credit.next_start(spent, 60_600), Some(60_750));
    }

    #[test]
    fn a_higher_rate_does_not_bring_back_what_expired() {
        let slow = Credit::open("db", 0).at_rate("1/s".parse().unwrap(), 0);
        let fast = slow.at_rate("100/s".parse().unwrap(), 60_000);
        assert_eq!(starts(&fast, &mut 0, 60_000..60_021), [60_000, 60_010, 60_020]);
        let stopped = fast.at_rate(Rate(0), 70_000);
        assert_eq!((stopped.starts_left(0, 80_000), stopped.next_start(0, 80_000)), (0, None));
    }
}
