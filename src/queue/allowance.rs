//! What a queue may start under its limits, and what it has used. Pure.
//!
//! The operator puts an [`Allowance`] in control. Workers keep the [`Usage`] beside the failure counters, in the same
//! transaction as each start and end. So a limit holds with no operator.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::credit::Credit;
use super::data::Control;
use crate::api::is_default;
use crate::clock::Millis;

/// With a namespace, the name of the znode that records its allowances. No pool's name has a colon.
pub const LEDGER_PREFIX: &str = "limits:";

/// What a run asks of its limits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub limits: Vec<String>,
    pub priority: i32,
    pub max_pods: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub terms: Terms,
    /// Most attempts at once. `None` if no limit says.
    pub running: Option<u64>,
    /// For each limit that has a rate, by its name.
    pub credits: BTreeMap<String, Credit>,
    /// The next closed hours, in order. Nothing starts from the first on, until the operator has taken it away.
    pub closed: Vec<Range<Millis>>,
    /// `None` until the limits have first been shared out.
    pub outlook: Option<Outlook>,
}

/// What a run can expect to be given, once it has the pods to use it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    pub running: Option<u64>,
    pub starts_a_second: Option<u64>,
    pub wait: Option<Wait>,
}

/// Why a run can start nothing. Each names the limit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    Missing(String),
    Invalid(String),
    /// Its `maxRunning` is 0.
    Stopped(String),
    Closed {
        limit: String,
        until: Millis,
    },
    /// Other runs have all of it.
    Taken(String),
}

impl Allowance {
    /// One under which nothing starts.
    pub fn nothing(terms: Terms) -> Self {
        Self { terms, running: Some(0), credits: BTreeMap::new(), closed: Vec::new(), outlook: None }
    }

    /// Whether it gives up anything that `earlier` had.
    pub fn is_below(&self, earlier: &Self) -> bool {
        let is_slower =
            |(name, credit): (&String, &Credit)| earlier.credits.get(name).is_some_and(|it| credit.rate < it.rate);
        self.running < earlier.running || self.credits.iter().any(is_slower)
    }

    /// When `work` milliseconds of open hours from `start` will have passed.
    pub fn end_of_work(&self, start: Millis, work: Millis) -> Millis {
        let mut end = start + work;
        for closed in self.closed.iter().filter(|closed| closed.end > start) {
            if closed.start <= end {
                end += closed.end - closed.start.max(start);
            }
        }
        end
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Attempts that started under a `maxRunning` and have not ended.
    pub running: u64,
    pub starts: u64,
    pub last_start: Millis,
    /// By the key of each credit.
    #[serde(skip_serializing_if = "is_default")]
    pub spent: BTreeMap<String, u64>,
}

impl Usage {
    fn spent_of(&self, credit: &Credit) -> u64 {
        self.spent.get(&credit.key).copied().unwrap_or(0)
    }

    /// How many attempts may start now.
    pub fn room(&self, control: &Control, now: Millis) -> u64 {
        let by_rate =
            control.credits().map(|credit| credit.starts_left(self.spent_of(credit), now)).min().unwrap_or(u64::MAX);
        let Some(allowance) = &control.allowance else { return by_rate };
        if allowance.closed.first().is_some_and(|closed| now >= closed.start) {
            return 0;
        }
        let by_count = allowance.running.map_or(u64::MAX, |most| most.saturating_sub(self.running));
        by_rate.min(by_count)
    }

    /// When `credit` next allows a start. `None` if it earns nothing.
    pub fn next_start(&self, credit: &Credit, now: Millis) -> Option<Millis> {
        credit.next_start(self.spent_of(credit), now)
    }

    /// When every rate will allow a start, if one is waited for.
    pub fn next_credit(&self, control: &Control, now: Millis) -> Option<Millis> {
        let latest = control.credits().filter_map(|credit| self.next_start(credit, now)).max();
        latest.filter(|time| *time > now)
    }

    /// Returns whether the attempt is counted in `running`. A queue with no limit and no rate records nothing, so that
    /// its workers need not take turns.
    pub fn note_start(&mut self, control: &Control, now: Millis) -> bool {
        if !control.is_metered() {
            return false;
        }
        self.spent =
            control.credits().map(|credit| (credit.key.clone(), credit.spend(self.spent_of(credit), now))).collect();
        self.starts = self.starts.wrapping_add(1);
        self.last_start = now;
        let is_counted = control.allowance.as_ref().is_some_and(|allowance| allowance.running.is_some());
        self.running = self.running.saturating_add(is_counted.into());
        is_counted
    }
}
