//! The most that each queue of a namespace may be using of its limits. Pure.
//!
//! It is one znode, rewritten with every change of an allowance. So of two operators that would give the same room
//! away, one is refused. It also remembers a queue that has vanished, whose tasks may still be running.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::valid::SpecVersion;
use crate::clock::Millis;
use crate::queue::allowance::Allowance;
use crate::queue::credit::Rate;
use crate::queue::data::Mode;
use crate::queue::layout::Tree;
use crate::queue::snapshot::Snapshot;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub holds: Vec<Hold>,
    pub limits: BTreeMap<String, LimitRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitRecord {
    /// The latest spec that was acted on. An operator that knows only an earlier one does nothing.
    pub version: SpecVersion,
    /// Nothing is given out before this, since an earlier ledger was lost.
    pub shut_until: Millis,
    /// Since when no queue has had any of its rate.
    pub quiet_since: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId {
    pub pool: String,
    pub tree: String,
}

impl QueueId {
    pub fn tree(&self) -> Option<Tree> {
        Tree::parse(&self.tree)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub queue: QueueId,
    /// The run's UID.
    pub run: String,
    pub limits: Vec<String>,
    pub running: u64,
    pub rates: BTreeMap<String, Rate>,
    pub vanished: Option<Millis>,
}

impl Hold {
    /// `None` for a queue that is under no limit, or has ended.
    pub fn of(id: &QueueId, run: &str, queue: &Snapshot) -> Option<Self> {
        let allowance = queue.control.allowance.as_ref().filter(|_| queue.control.mode != Mode::Ended)?;
        let mut hold = Self {
            queue: id.clone(),
            run: run.into(),
            limits: allowance.terms.limits.clone(),
            running: queue.running(),
            rates: BTreeMap::new(),
            vanished: None,
        };
        hold.cover(allowance, queue);
        Some(hold)
    }

    /// Grows to all that `allowance` lets the queue do.
    pub fn cover(&mut self, allowance: &Allowance, queue: &Snapshot) {
        self.running = self.running.max(allowance.running.unwrap_or(0) + uncounted(queue));
        for (limit, credit) in &allowance.credits {
            let held = self.rates.entry(limit.clone()).or_default();
            *held = credit.rate.max(*held);
        }
    }

    pub fn rate(&self, limit: &str) -> Rate {
        self.rates.get(limit).copied().unwrap_or_default()
    }
}

/// Attempts that started before the run was under a `maxRunning`. Workers do not count them against its allowance.
pub fn uncounted(queue: &Snapshot) -> u64 {
    queue.running().saturating_sub(queue.counters.usage.running)
}

impl Ledger {
    /// The ledger to write along with `allowance`. A rate keeps what it has saved until a queue really has it.
    pub fn after_granting(&self, allowance: &Allowance) -> Self {
        let mut ledger = self.clone();
        for (name, record) in &mut ledger.limits {
            if allowance.credits.get(name).is_some_and(|credit| credit.rate.0 > 0) {
                record.quiet_since = None;
            }
        }
        ledger
    }
    fn others<'a>(&'a self, limit: &'a str, own: &'a QueueId) -> impl Iterator<Item = &'a Hold> {
        self.holds.iter().filter(move |hold| hold.queue != *own && hold.limits.iter().any(|name| name == limit))
    }

    pub fn running_of_others(&self, limit: &str, own: &QueueId) -> u64 {
        self.others(limit, own).map(|hold| hold.running).sum()
    }

    pub fn rate_of_others(&self, limit: &str, own: &QueueId) -> Rate {
        Rate(self.others(limit, own).map(|hold| hold.rate(limit).0).sum())
    }
}
