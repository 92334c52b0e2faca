//! What a schedule's status keeps of a business date that has yet to succeed. `schedule::dates` has the rules.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ScheduleStatus, is_default};
use crate::clock::Millis;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DateRecord {
    #[schemars(with = "String")]
    pub business_date: Date,
    /// Its firings that have had a run or were skipped, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub firings: Vec<FiringSpan>,
    /// The first firing that the date needs and that has had no run.
    #[serde(default, with = "instant::optional")]
    #[schemars(with = "Option<String>")]
    pub next: Option<Millis>,
    /// Its newest triggered run, unless that stands in for a firing.
    pub trigger: Option<TriggerRecord>,
    /// The schedule has fired on this date itself, as opposed to backfilling it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fired: bool,
    /// The schedule has since succeeded on a later date, so `RunFailed` no longer shows this one's failures.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overtaken: bool,
}

/// One firing, or several in a row that are in the same state.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FiringSpan {
    #[serde(with = "instant")]
    #[schemars(with = "String")]
    pub first: Millis,
    #[serde(with = "instant")]
    #[schemars(with = "String")]
    pub last: Millis,
    pub state: FiringState,
    /// The newest run of a single firing, until it has succeeded.
    pub run: Option<String>,
    /// That run's `previousScheduledTime`, which a run that stands in for it gets too.
    #[serde(default, with = "instant::optional")]
    #[schemars(with = "Option<String>")]
    pub previous: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum FiringState {
    Unfinished,
    Succeeded,
    Failed,
    Skipped,
    Missed,
    Outdated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerRecord {
    pub run: String,
    pub state: FiringState,
}

impl FiringState {
    /// What to say after the name of a firing or a run.
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Unfinished => "has not ended",
            Self::Succeeded => "has succeeded",
            Self::Failed => "has failed",
            Self::Outdated => "is to be redone",
            Self::Skipped | Self::Missed => "was skipped",
        }
    }
}

impl FiringSpan {
    /// Of firings that have no run to name.
    pub fn new(first: Millis, last: Millis, state: FiringState) -> Self {
        Self { first, last, state, run: None, previous: None }
    }

    pub fn contains(&self, time: Millis) -> bool {
        (self.first..=self.last).contains(&time)
    }
}

impl DateRecord {
    pub fn new(business_date: Date) -> Self {
        Self { business_date, firings: Vec::new(), next: None, trigger: None, fired: false, overtaken: false }
    }

    pub fn span_at(&self, time: Millis) -> Option<&FiringSpan> {
        self.firings.iter().find(|span| span.contains(time))
    }

    pub fn has_had_a_run(&self) -> bool {
        self.firings.iter().any(|span| !matches!(span.state, FiringState::Skipped | FiringState::Missed))
    }

    /// Whether any firing, or the trigger, is in `state`.
    pub fn has(&self, state: FiringState) -> bool {
        self.firings.iter().any(|span| span.state == state) || self.trigger.as_ref().is_some_and(|it| it.state == state)
    }
}

impl ScheduleStatus {
    pub fn date_records(&self) -> &[DateRecord] {
        self.dates.as_deref().unwrap_or_default()
    }

    pub fn date_record(&self, date: Date) -> Option<&DateRecord> {
        self.date_records().iter().find(|record| record.business_date == date)
    }
}

/// An instant as RFC 3339.
mod instant {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::clock::{Millis, timestamp};

    pub fn serialize<S: Serializer>(at: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
        timestamp(*at).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Millis, D::Error> {
        Timestamp::deserialize(deserializer).map(Timestamp::as_millisecond)
    }

    pub mod optional {
        use super::*;

        pub fn serialize<S: Serializer>(at: &Option<Millis>, serializer: S) -> Result<S::Ok, S::Error> {
            at.map(timestamp).serialize(serializer)
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Millis>, D::Error> {
            Ok(Option::<Timestamp>::deserialize(deserializer)?.map(Timestamp::as_millisecond))
        }
    }
}
